import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
from PIL import Image
from safetensors.torch import save_file
from typer.testing import CliRunner

import ststorm
from ststorm.cli import app
from ststorm.data.files import walk
from ststorm.errors import InputError
from ststorm.networks.backbone import create_timm
from ststorm.params import read_yaml
from ststorm.project.init import init_project
from ststorm.project.tools import run
from ststorm.stages.runner import record_decisions
from tests.helpers import ROOT, STAGES, TINY, picture, run_stages, write_pictures


@pytest.mark.slow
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
    assert read_yaml(tmp_path / "project/data.dvc").keys() == {"outs", "meta"}  # an import would delete added files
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


@pytest.mark.slow
def test_unlabelled_images_pretrain_and_embed_and_later_additions_keep_their_splits(tmp_path, capsys):
    names, settings = [f"{'ab'[n % 2]}/{n}.png" for n in range(60)], {"method": "mae"}
    write_pictures(tmp_path / "data", names[:30])
    run_stages(tmp_path, settings | {"data.tasks": []}, f"{STAGES} finetune compact transfer report")
    assert "No labels yet" in capsys.readouterr().err
    assert json.loads((tmp_path / "metrics/probe.json").read_text()) == {}
    assert ststorm.load(tmp_path).embed(tmp_path / "data", "content").shape == (30, 2 * 96)

    def splits():
        run_stages(tmp_path, settings, "ingest partition")
        return pd.read_parquet(tmp_path / "outputs/partition/splits.parquet").set_index("sha").split

    before = splits()
    assert set(before) == {"train", "validation", "test"}
    write_pictures(tmp_path / "data", names)
    after = splits()
    assert "Decoded 30 new files" in capsys.readouterr().err
    assert after[before.index].equals(before)


@pytest.mark.slow
def test_init_copies_masks_and_settles_on_the_folders(tmp_path):
    source = write_pictures(tmp_path / "photos", ["crack/1.jpg", "free/2.jpg", "free/3.jpg"])
    for name in ("crack/1.png", "free/2.png", "free/3.png"):
        Image.new("L", (64, 48)).save(source / name)
    init_project(tmp_path / "project", source, "cpu", True, {"data.exclude": ["3.jpg"]})
    assert list(walk(tmp_path / "project/data")) == ["crack/1.jpg", "crack/1.png", "free/2.jpg", "free/2.png"]
    data = read_yaml(tmp_path / "project/params.yaml")["data"]
    assert (data["labels"], data["tasks"], data["group"]) == (None, ["label"], "auto")


@pytest.mark.slow
def test_the_first_labels_to_arrive_are_written_down_and_no_later_table_takes_over(tmp_path):
    project, source = tmp_path / "project", write_pictures(tmp_path / "photos", [f"shot{n}.png" for n in range(6)])
    init_project(project, source, "cpu", True, TINY)
    (project / "data/first.csv").write_text("image,sky,coil_id\nshot0,rain,7\nshot1,snow,8\n")
    run(project, "dvc", "repro", "ingest")
    data = read_yaml(project / "params.yaml")["data"]
    assert (data["labels"], data["tasks"], data["group"]) == (["first.csv"], ["sky"], "coil_id")
    assert json.loads(run(project, "dvc", "status", "--json", "ingest")) == {}

    (project / "data/labels.csv").write_text("image,label\nshot0,a\nshot1,b\n")
    (project / "data/first.csv").write_text("image,sky,coil_id\nshot0,rain,7\nshot1,snow,8\nshot2,fog,8\n")
    assert "Not used: labels.csv" in run(project, "dvc", "repro", "ingest")
    audit = json.loads((project / "outputs/ingest/audit.json").read_text())
    assert audit["classes"] == {"sky": {"fog": 1, "rain": 1, "snow": 1}}


def test_the_checkouts_own_params_stay_automatic(tmp_path, monkeypatch):
    monkeypatch.chdir(run_stages(tmp_path, {}, stages=""))
    record_decisions({"data.tasks": ["weather"]})
    assert read_yaml(tmp_path / "params.yaml")["data"]["tasks"] == "auto"


def test_pretrained_weights_can_come_from_a_file(tmp_path, monkeypatch):
    published, tiny = timm.create_model("test_resnet").state_dict(), {"ststorm.backbone": "test_resnet"}
    save_file(published, tmp_path / "model.safetensors")
    source, file = write_pictures(tmp_path / "photos", ["1.png"]), str(tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"cannot load .*model\.safetensors"):
        init_project(tmp_path / "project", source, "cpu", False, tiny, [f"resnet18={file}"])
    with pytest.raises(InputError, match=r"put its weights in weights/test_resnet\.safetensors"):
        create_timm("test_resnet", pretrained=True)
    init_project(tmp_path / "project", source, "cpu", False, tiny, [file])
    monkeypatch.chdir(tmp_path / "project")
    assert create_timm("test_resnet.r160_in1k", pretrained=True).bn1.weight.equal(published["bn1.weight"])
    assert create_timm("test_resnet", pretrained=True).conv1[0].weight.equal(published["conv1.0.weight"])
    assert "weights/test_resnet.safetensors\n" not in run(Path(), "git", "ls-files")


def test_pictures_in_the_styles_folder_replace_the_training_split_as_references(tmp_path):
    write_pictures(tmp_path / "data", [f"{n}.png" for n in range(30)])
    shutil.copytree(ROOT / "styles", tmp_path / "styles")
    run_stages(tmp_path, {}, "ingest retakes partition stylize")
    assert len(np.load(tmp_path / "outputs/stylize/bank.npy")) > 10
    picture(100).save(tmp_path / "styles/painting.png")
    run_stages(tmp_path, {}, "stylize")
    assert len(np.load(tmp_path / "outputs/stylize/bank.npy")) == 1
