"""Picking up new data, by hand and on the retraining branch."""

import json
import shutil

import pytest

from ststorm.errors import InputError
from ststorm.params import read_yaml
from ststorm.project.checkout import Checkout
from ststorm.project.tools import git, run
from ststorm.project.versions import next_version, pick_up, publish
from tests.helpers import commit, edit_params, picture
from tests.orchestration.toy import with_clone

pytestmark = pytest.mark.xdist_group("toy")


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.png"))


def retrain(project):
    with next_version(Checkout(project, project)) as scratch:
        changes = pick_up(scratch)
        scratch.dvc("repro")
        return publish(scratch, str(changes) if changes else None)


def test_update_adds_and_follows_moves_but_never_drops_a_file(toy):
    source, here = toy.parent / "source", Checkout(toy, toy)
    (source / "a/1.png").rename(source / "b/1.png")  # a corrected label
    (source / "b/2.png").unlink()
    picture(9).save(source / "a/3.png")
    picture(8).save(toy / "data/a/mine.png")
    with pytest.raises(InputError, match=r"would replace data/a/1\.png"):
        pick_up(here)
    run(toy, "dvc", "add", "data")
    commit(toy)
    assert str(pick_up(here)) == "1 new, 0 changed and 1 moved files"
    run(toy, "dvc", "repro")  # had data.dvc been an import, this would delete mine.png
    assert files(toy / "data") == ["a/3.png", "a/mine.png", "b/1.png", "b/2.png"]
    assert read_yaml(toy / "data.dvc")["meta"]["source"] == str(source)
    assert not pick_up(here)
    shutil.rmtree(source)
    with pytest.raises(InputError, match="is missing: mount it"):
        pick_up(here)


def test_versions_pile_up_on_their_branch_and_leave_the_users_work_alone(toy):
    clone = with_clone(toy)
    head = git(toy, "rev-parse", "HEAD")
    edit_params(toy, {"loss.jepa": 5})
    picture(3).save(toy.parent / "source/a/3.png")
    first = retrain(toy)
    (toy.parent / "source/a/3.png").unlink()  # a camera's folder drops old files
    picture(4).save(toy.parent / "source/a/4.png")
    second = retrain(clone)  # another machine carries on from the pushed version
    assert retrain(toy) == second
    assert git(toy, "rev-list", "retrained", f"^{head}").split() == [second, first]
    diff = json.loads(run(toy, "dvc", "metrics", "diff", "HEAD", "retrained", "--json"))["metrics/probe.json"]
    assert [(each["old"], each["new"]) for each in diff.values()] == [(0.12, 0.14)]
    assert (git(toy, "rev-parse", "HEAD"), git(toy, "status", "--porcelain")) == (head, "M params.yaml")
    assert files(toy / "data") == ["a/1.png", "b/2.png"]
