"""`ststorm label`, on tables as the page, spreadsheets and labelling tools write them."""

import json
import shutil

import pytest

from ststorm import InputError
from ststorm.data.ingest import ingest
from ststorm.data.labels.given import GIVEN
from ststorm.labelling.answers import take_labels
from ststorm.params import read_params, read_yaml
from ststorm.project.checkout import Checkout
from ststorm.project.init import init_project
from ststorm.project.tools import git
from ststorm.project.versions import next_version, pick_up
from tests.helpers import commit, edit_params, picture, write_pictures

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("answers")]
NAMES = ["0.png", "1.png", "2.png", "=3.png"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("answers")
    init_project(root / "project", write_pictures(root / "source", NAMES), "cpu", True, {})
    commit(root / "project")
    return root / "project"


@pytest.fixture
def project(made, tmp_path):
    return shutil.copytree(made, tmp_path / "project")


def give(project, text, name="filled.csv", task=None, encoding="utf-8"):
    (project.parent / name).write_text(text, encoding)
    return " ".join(take_labels(project, project.parent / name, task))


def labels(project, store=None):
    data = ingest(project / "data", read_params(project).data, store or project.parent / "store")
    by_path = data.labels.set_axis(data.manifest.path)
    return {task: by_path[task][by_path[task] != ""].to_dict() for task in by_path}


def test_labels_add_up_and_later_ones_correct_earlier_ones(project):
    said = give(project, "path,label,guess,why\n0.png,Rain,,coverage\n1.png,,Rain,doubt\n'=3.png,'-ve,,random\n")
    assert "2 new labels, 0 changed" in said
    said = give(project, "path;label\r\n1.png; rain \r\n=3.png;fog\r\n9.png;fog\r\n", encoding="utf-16")
    assert "1 new labels, 1 changed" in said
    assert "=3.png, -ve to fog" in said
    assert "1 rows name no image in data/: 9.png" in said
    give(project, "path,label,skipped\n0.png,,yes\n2.png,fog,\n")
    assert labels(project) == {"label": {"0.png": "Rain", "1.png": "Rain", "2.png": "fog", "=3.png": "fog"}}


def test_a_class_typed_on_the_page_stays_one_class(project):
    give(project, "path,label,guess,why\n0.png,wet; dark,,random\n1.png,the road cannot be seen at all,,random\n")
    assert labels(project) == {"label": {"0.png": "wet; dark", "1.png": "the road cannot be seen at all"}}


def test_a_tools_own_heading_is_matched_to_the_task_by_its_classes_or_else_refused(project):
    give(project, "path,weather\n0.png,rain\n1.png,fog\n")
    export = [{"image": "/data/upload/1/0a1b2c3d-2.png", "id": 1, "choice": "fog", "annotation_id": 1, "annotator": 1}]
    give(project, json.dumps(export), "export.json")
    with pytest.raises(InputError, match=r"labels road, but this project predicts weather.*--task"):
        give(project, "path,road\n0.png,wet\n1.png,dry\n")
    edit_params(project, {"data.tasks": ["weather"]})
    assert "Added road to data.tasks" in give(project, "path,road\n0.png,wet\n1.png,dry\n", task="road")
    assert labels(project) == {
        "weather": {"0.png": "rain", "1.png": "fog", "2.png": "fog"},
        "road": {"0.png": "wet", "1.png": "dry"},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label,guess,why\n0.png,,rain,doubt\n1.png,,fog,rare\n", "holds no label yet"),
        ("path,label\n0.png,rain\n0.png,fog\n1.png,fog\n", "gives an image two labels"),
        ("path,label\n0.png,rain\ncopy.png,fog\n", "are copies of one file"),
        ("path,label\n8.png,rain\n", "names any of the images"),
    ],
)
def test_an_unclear_table_changes_nothing(project, text, message):
    shutil.copy(project / "data/0.png", project / "data/copy.png")
    with pytest.raises(InputError, match=message):
        give(project, text)
    assert not (project / "data" / GIVEN).exists()


def test_they_overrule_folders_and_follow_a_file_but_not_its_name(project):
    give(project, "path,label\n0.png,rain\n1.png,fog\n")
    (project / "data/snow").mkdir()
    (project / "data/0.png").rename(project / "data/snow/renamed.png")
    (project / "data/2.png").rename(project / "data/snow/2.png")
    picture(50).save(project / "data/1.png")
    assert labels(project) == {"label": {"snow/renamed.png": "rain", "snow/2.png": "snow"}}
    notes = " ".join(ingest(project / "data", read_params(project).data, project.parent / "store").catalog.notes)
    assert "1 labels from `ststorm label` overrule" in notes
    assert "changed or gone since `ststorm label`, such as 1.png" in notes


def test_they_are_versioned_and_survive_update_and_retraining(tmp_path):
    source, project = write_pictures(tmp_path / "source", NAMES), tmp_path / "project"
    init_project(project, source, "cpu", True, {})
    commit(project)
    give(project, "path,label\n0.png,rain\n1.png,fog\n")
    assert git(project, "status", "--porcelain") == "M data.dvc"
    assert read_yaml(project / "data.dvc")["meta"]["source"] == str(source)
    commit(project)
    (source / "0.png").rename(source / "first.png")
    picture(9).save(source / "9.png")
    here, expected = Checkout(project, project), {"label": {"first.png": "rain", "1.png": "fog"}}
    with next_version(here) as scratch:
        assert pick_up(scratch)
        assert labels(scratch.path, tmp_path / "store") == expected
    assert pick_up(here)
    assert labels(project) == expected
    init_project(tmp_path / "second", project / "data", "cpu", True, {})
    assert labels(tmp_path / "second") == expected
