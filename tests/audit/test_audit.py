import json
import shutil

import pandas as pd
import pytest
from typer.testing import CliRunner

from ststorm.audit.findings import data_findings, summary
from ststorm.audit.suites import check_splits, require
from ststorm.cli import app
from ststorm.data.ingest import ingest as read_images
from ststorm.errors import InputError
from ststorm.stages import ingest
from tests.helpers import make_params, picture, write_pictures


@pytest.fixture
def messy(tmp_path):
    write_pictures(
        tmp_path,
        [f"{split}/{name}/{n}.png" for split in ("train", "test") for name in "ab" for n in range(8)]
        + ["test/c/0.png"],
    )
    picture(0).resize((128, 96)).save(tmp_path / "test/a/resized.jpg", quality=95)
    shutil.copy(tmp_path / "train/a/1.png", tmp_path / "train/b/copy.png")
    (tmp_path / "train/a/broken.jpg").write_bytes(b"broken")
    return tmp_path


def audit(*arguments):
    return CliRunner().invoke(app, ["audit", *map(str, arguments)])


def test_json_holds_every_finding(messy):
    found = json.loads(audit(messy, "--json").stdout)
    assert (found["images"], found["skipped"], found["duplicates"], found["exact_duplicates"]) == (35, 1, 2, 1)
    assert found["classes"] == {"label": {"a": 17, "b": 17, "c": 1}}
    assert found["left_out"] == ["train/a/0.png"]
    assert found["conflicting_labels"] == ["one picture, label differs: train/a/1.png is a, train/b/copy.png is b"]
    assert found["rare_classes"] == ["label: c (1)"]
    assert "label: c is not in train" in found["absent_classes"]
    assert [check["suite"] for check in found["checks"] if not check["passed"]] == ["labels", "labels"]


def test_every_file_is_used_or_left_out_with_a_reason(messy):
    for name in ("train/c/scan.dcm", "export.xml", "notes.txt", "old.xls", ".DS_Store", "test/a/0.txt", "test/a/1.txt"):
        (messy / name).parent.mkdir(exist_ok=True)
        (messy / name).write_text("<other/>")
    found = json.loads(audit(messy, "--json", "-S", "data.exclude=resized.*").stdout)
    assert found["files"] == {"used": 34, "left_out": 9}
    assert sorted(found["unused_files"].values()) == [
        [".DS_Store"],
        ["export.xml", "notes.txt"],
        ["old.xls"],
        ["test/a/0.txt", "test/a/1.txt"],
        ["test/a/resized.jpg"],
        ["train/a/broken.jpg"],
        ["train/c/scan.dcm"],
    ]


def test_the_summary_fits_a_screen(tmp_path):
    write_pictures(tmp_path, ["first.png"])
    for number in range(60):
        shutil.copy(tmp_path / "first.png", tmp_path / f"a long name for copy {number}.png")
        (tmp_path / f"budget {number}.csv").write_text("item,cost\nlens,3\n")
    rows = [f"a long name for copy {number}.png,tag{number};tag{number // 2}" for number in range(90)]
    (tmp_path / "labels.csv").write_text("\n".join(["image,labels", *rows]))
    text = summary(data_findings(read_images(tmp_path, make_params().data, tmp_path / ".cache")))
    assert "122 files: 62 used, 60 left out." in text
    assert len(text.splitlines()) <= 20
    assert len(text) < 2500


def test_too_many_unreadable_files_fail_and_are_listed(messy):
    result = audit(messy, "-S", "data.max_unreadable=0.01")
    assert "train/a/broken.jpg: not a JPEG" in result.stdout
    assert "1 of 36 files are unreadable" in str(result.exception)


def test_an_empty_manifest_fails_whatever_share_is_allowed(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"broken")
    assert str(audit(tmp_path, "-S", "data.max_unreadable=1").exception) == "no image is readable"


def test_ingest_refuses_labels_that_dvc_does_not_track():
    with pytest.raises(InputError, match="into data/"):
        ingest.run(make_params({"data.labels": "../labels.csv"}))


def test_a_folder_with_no_labels_says_so(tmp_path):
    result = audit(write_pictures(tmp_path, [f"{n}.png" for n in range(5)]))
    assert result.exit_code == 0
    assert "No labels yet" in result.stdout


@pytest.mark.parametrize("tie", ["picture", "group", "unit"])
def test_the_splits_suite_catches_a_leak(tie):
    table = pd.DataFrame({"picture": [0, 1], "group": "", "unit": ["a", "b"], "split": ["train", "test"]})
    table[tie] = "shared"
    with pytest.raises(InputError, match=f"^a {tie} lies in two splits$"):
        require(check_splits(table, table))
