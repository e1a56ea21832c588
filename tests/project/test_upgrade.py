"""Pins, and `ststorm upgrade`.

`released/0.4.0.tar.xz` is a project that release 0.4.0 made from 80 sample images and ran as far as `probe`: its
tracked files, model, splits and ledger.
"""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import ststorm
from ststorm.errors import InputError
from ststorm.params import PACKAGE, flatten, override, read_params, read_yaml, write_yaml
from ststorm.project import template
from ststorm.project.migration import DELETED, LINK, OLD_PARAMS, migrate
from ststorm.project.tools import git, run
from ststorm.sample import write_sample
from ststorm.stages.pins import LOCK, require_pinned
from tests.helpers import commit, edit_params


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("released") / "0.4.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / LINK).symlink_to(PACKAGE)
    git(tmp_path, "init", "-q")
    commit(tmp_path)
    return tmp_path


@pytest.fixture
def new(tmp_path):
    git(tmp_path, "init", "-q")
    template.install(tmp_path)
    return tmp_path


def contents(project, *folders):
    return {path: path.read_bytes() for name in folders for path in (project / name).rglob("*") if path.is_file()}


def edit_lock(project, changes):
    write_yaml(override(read_yaml(project / LOCK), changes), project / LOCK)


@pytest.mark.slow
def test_a_released_project_upgrades_with_its_data_splits_history_and_model(old):
    write_sample(old / "data", 80)
    run(old, "dvc", "add", "data")
    commit(old)
    with pytest.raises(InputError, match=r"nothing has been changed\. Run `ststorm upgrade`"):
        run(old, "dvc", "repro")
    assert git(old, "status", "--porcelain") == ""

    kept, head = contents(old, "data", "outputs", "metrics"), git(old, "rev-parse", "HEAD")
    splits = pd.read_parquet(old / "outputs/partition/splits.parquet").set_index("sha").split
    run(old, "ststorm", "upgrade")
    assert (contents(old, "data", "outputs", "metrics"), git(old, "rev-parse", "HEAD")) == (kept, head)
    assert not list(old.rglob("*.py"))
    assert [name for name in ("src", "flows", LINK) if (old / name).exists()] == []
    assert "??" not in git(old, "status", "--porcelain")  # an experiment would leave those out
    assert "entrypoint: ststorm.flows.retrain.retrain" in (old / "prefect.yaml").read_text()
    assert ststorm.load(old).predict(old / "data/images/scene_0000.bmp").weather.notna().all()

    run(old, "dvc", "repro", "partition")
    after = pd.read_parquet(old / "outputs/partition/splits.parquet").set_index("sha").split
    assert after[splits.index].equals(splits)


@pytest.mark.parametrize(
    "edits",
    [
        {},
        {"method": "hygdl", "hygdl.whiten": False, "hygdl.optimizer.lr": 0.5, "transfer.targets.roads": "/roads"},
        {"data.folders": None, "data.labels": [], "model.pretrained": True, "stylize.styles": "/paintings"},
    ],
)
def test_every_old_param_keeps_its_value(old, edits):
    edit_params(old, edits)
    text, before = (old / "params.yaml").read_text(), flatten(read_yaml(old / "params.yaml"))
    migrate(old)
    after = flatten(read_params(old).model_dump(mode="json"))
    changed = {key: after.get(key) for key in before if after.get(key) != before[key]}
    # `true` meant what `auto` now does, and pretrained weights never took another width.
    expected = {key: "auto" for key in before if key.endswith(("whiten", "edges")) and before[key]}
    expected |= {} if "stylize.styles" in edits else {"stylize.styles": "styles"}
    expected |= {"mae.vit.width": 96} if "model.pretrained" in edits else {}
    assert changed == expected | dict.fromkeys(DELETED)
    assert not read_params(old).is_frozen
    assert len((old / "params.yaml").read_text().splitlines()) <= 120
    assert (old / OLD_PARAMS).read_text() == text


@pytest.mark.parametrize(("tasks", "expected"), [("auto", "auto"), (["weather"], None)])
def test_a_project_that_still_waits_for_labels_will_look_for_their_groups(old, tasks, expected):
    edit_params(old, {"data.tasks": tasks, "data.group": None, "data.domain": None})
    migrate(old)
    assert (read_params(old).data.group, read_params(old).data.domain) == (expected, expected)


@pytest.mark.parametrize("name", ["src/ststorm/losses/jepa.py", "src/ststorm/mine.py", "flows/sweep.py", "dvc.yaml"])
def test_an_edited_copy_stops_the_upgrade_until_the_edit_is_put_away(old, name):
    with (old / name).open("a") as file:
        file.write("# mine\n")
    commit(old)
    with pytest.raises(InputError, match=f"would replace {name}, which you have edited. To keep the edits"):
        migrate(old)
    assert git(old, "status", "--porcelain") == ""
    (old / name).unlink()
    migrate(old)
    require_pinned(old)


def test_the_users_own_files_stay_and_a_frozen_package_is_no_edit(old):
    own = [old / name for name in ("src/.env", "sweeps/ststorm-losses.yaml")]
    for path in (*own, old / "src/dvc.yaml"):
        path.write_text("# mine\n")
    migrate(old)
    assert [path.read_text() for path in own] == ["# mine\n"] * 2


def test_a_deleted_setting_that_was_changed_stops_the_upgrade(old):
    edit_params(old, {"hygdl.views": "cached"})
    with pytest.raises(InputError, match=r"hygdl\.views is no longer a setting: set it to online"):
        migrate(old)
    assert git(old, "diff", "HEAD", "--name-only") == "params.yaml"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"versions.ststorm": "0.4.9"}, "Run `pip install PATH/TO/ststorm-0.4.9`.*`ststorm upgrade`"),
        ({"versions.torch": "2.0.0"}, "Run `pip install torch==2.0.0`"),
        ({"package": "another build"}, "pins other code.*`ststorm upgrade`"),
    ],
)
def test_a_mismatch_names_its_fix_and_an_upgrade_ends_it(new, changes, message):
    edit_lock(new, changes | {"stages.probe": "earlier"})
    with pytest.raises(InputError, match=message):
        require_pinned(new)
    assert template.upgrade(new) == ["probe"]
    require_pinned(new)


def test_an_older_install_never_downgrades_a_project(new):
    edit_lock(new, {"versions.ststorm": "99.0"})
    with pytest.raises(InputError, match=r"newer than the installed ststorm: run `pip install PATH/TO/ststorm-99\.0`"):
        template.upgrade(new)


def test_an_upgrade_takes_and_stages_a_new_file_and_leaves_edited_ones_that_it_does_not_change(new):
    lock = json.loads(json.dumps(read_yaml(new / LOCK)))
    del lock["files"]["plots/curves.json"]
    write_yaml(lock, new / LOCK)
    (new / "plots/curves.json").unlink()
    (new / "dvc.yaml").write_text("# mine\n")
    template.upgrade(new)
    assert git(new, "ls-files").split() == ["plots/curves.json", LOCK]
    assert (new / "dvc.yaml").read_text() == "# mine\n"
