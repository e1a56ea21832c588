import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from ststorm.cli import app
from ststorm.errors import InputError
from ststorm.params import read_yaml
from ststorm.project.init import init_project
from ststorm.project.tools import run
from tests.helpers import TINY, write_pictures


def test_init_writes_what_it_inferred_and_only_reads_the_data(tmp_path):
    source = write_pictures(tmp_path / "photos", [f"{n}.png" for n in range(4)])
    (tmp_path / "sheet.csv").write_text("image,patient_id,dx\n0,p,a\n1,p,b\n2,q,a\n3,q,b\n")
    arguments = [
        tmp_path / "project",
        "--data",
        source,
        "--labels",
        tmp_path / "sheet.csv",
        "--preset",
        "cpu",
        "-S",
        "train.epochs=3",
    ]
    result = CliRunner().invoke(app, ["init", *map(str, arguments)])
    assert "data.tasks: dx\n  data.group: patient_id" in result.stdout
    params = read_yaml(tmp_path / "project/params.yaml")
    assert [params["data"][key] for key in ("labels", "tasks", "group")] == [["sheet.csv"], ["dx"], "patient_id"]
    assert (params["train"]["epochs"], params["model"]["pretrained"]) == (3, True)
    assert (tmp_path / "project/data/sheet.csv").exists()
    assert len(list(source.iterdir())) == 4
    assert run(tmp_path / "project", "dvc", "config", "core.analytics").strip() == "false"


@pytest.mark.parametrize(
    ("project", "settings", "message"),
    [
        ("photos", {}, "already exists"),
        ("photos/project", {}, "inside the data folder"),
        ("project", {"train.epoch": 1}, "train.epoch is not a param"),
        ("project", {"transfer.targets.x": "nowhere"}, "nowhere is not a folder"),
    ],
)
def test_a_refused_init_leaves_nothing_behind(tmp_path, project, settings, message):
    source = write_pictures(tmp_path / "photos", ["1.png"])
    with pytest.raises(InputError, match=message):
        init_project(tmp_path / project, source, "cpu", True, settings)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["1.png", "photos"]


def test_unlabelled_images_pretrain_and_embed_and_later_additions_keep_their_splits(tmp_path):
    project, names = tmp_path / "project", [f"{'ab'[n % 2]}/{n}.png" for n in range(60)]
    source = write_pictures(tmp_path / "photos", names[:30])
    init_project(project, source, "cpu", True, TINY | {"method": "mae", "data.tasks": []})
    assert "pretrain and embed only" in run(project, "dvc", "repro")
    assert json.loads((project / "metrics/probe.json").read_text()) == {}
    assert (project / "outputs/model/encoder.safetensors").exists()

    def splits():
        log = run(project, "dvc", "repro", "partition")
        return log, pd.read_parquet(project / "outputs/partition/splits.parquet").set_index("sha").split

    params = project / "params.yaml"
    params.write_text(params.read_text().replace("tasks: []", "tasks: [label]"))
    _, before = splits()
    assert set(before) == {"train", "validation", "test"}
    write_pictures(project / "data", names)
    log, after = splits()
    assert "Decoded 30 new files" in log
    assert after[before.index].equals(before)
