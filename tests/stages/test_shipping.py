"""Whichever candidate is best becomes outputs/model, and a compact copy works wherever that does."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file, save_file

import ststorm
from ststorm.evaluation.metrics import scores
from ststorm.training import loop
from tests.helpers import STAGES, onnx_example, run_stages, scene, tiny_weights

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("shipping")]
SETTINGS = {
    "preset": "cpu-pretrained",
    "partition.retakes": False,
    "method": "moco",
    "train.epochs": 0,
    "partition.validation": 0.2,
}
COMPACT = {"compact.backbone": "test_convnext", "compact.epochs": 6, "compact.batch_size": 16}
TINTS = {"cold": "skyblue", "warm": "orange", "grey": "silver"}


def tinted(seed):
    name = list(TINTS)[seed % 3]
    return name, ImageOps.colorize(scene(seed, 48).convert("L"), "black", TINTS[name])


def score(folder):
    names, images = zip(*map(tinted, range(500, 560)), strict=True)
    return scores(np.array(names, object), ststorm.load(folder).predict(images).label.to_numpy(object))["macro_f1"]


def verdict(project):
    return json.loads((project / "outputs/probe/verdicts.json").read_text())["label"]


@pytest.fixture(scope="module")
def blind(tmp_path_factory):
    """Its backbone's first layer is all zeros, so it cannot do the task until it is trained."""
    project = tmp_path_factory.mktemp("blind")
    for seed in range(180):
        name, image = tinted(seed)
        (project / "data" / name).mkdir(parents=True, exist_ok=True)
        image.save(project / "data" / name / f"{seed}.png")
    file = tiny_weights(project / "weights")
    weights = load_file(file)
    weights["conv1.0.weight"] = torch.zeros_like(weights["conv1.0.weight"])
    weights["conv1.1.bias"] += 0.1
    save_file(weights, file)
    tiny_weights(project / "weights", "test_convnext")
    return run_stages(project, SETTINGS, STAGES)


@pytest.fixture
def project(blind, tmp_path):
    return shutil.copytree(blind, tmp_path / "project")


@pytest.fixture(scope="module")
def with_baseline(blind, tmp_path_factory):
    project = shutil.copytree(blind, tmp_path_factory.mktemp("baseline") / "project")
    return run_stages(
        project, SETTINGS | {"baselines.models": ["test_convnext@64"]}, "baselines finetune probe transfer"
    )


def test_a_frozen_baseline_that_clearly_wins_ships_at_its_own_size(blind, with_baseline):
    assert verdict(with_baseline)["chosen"].startswith("test_convnext_64")
    assert ststorm.load(with_baseline).description.image_size == 64
    assert score(blind) < 0.5 < 0.9 < score(with_baseline)


def test_a_fine_tuned_network_that_clearly_wins_ships_with_a_score_from_the_test_split(project):
    tuning = {
        "finetune.epochs": 12,
        "train.precision": "fp32",
        "finetune.batch_size": 16,
        "finetune.optimizer.lr": 0.01,
        "finetune.rates": [1e-9, 1],
    }
    run_stages(project, SETTINGS | tuning, "finetune probe compact transfer report")
    splits, found = pd.read_parquet(project / "outputs/partition/splits.parquet").split, verdict(project)
    assert (found["chosen"], found["estimate"]["images"]) == ("from_trained", (splits == "test").sum())
    assert score(project) == pytest.approx(found["estimate"]["macro_f1"], abs=0.1)
    assert score(project) > 0.9
    assert "It is the fine-tuned network" in (project / "outputs/report.html").read_text()


def test_a_fine_tuned_network_that_is_no_better_does_not_ship(with_baseline, tmp_path):
    project = shutil.copytree(with_baseline, tmp_path / "project")
    run_stages(project, SETTINGS | {"finetune.epochs": 1, "finetune.rates": [1]}, "finetune probe")
    assert verdict(project)["chosen"].startswith("test_convnext_64")


def test_the_compact_model_resumes_and_is_an_ordinary_model_with_its_own_score(
    with_baseline, tmp_path, monkeypatch, capfd
):
    project, settings = (
        shutil.copytree(with_baseline, tmp_path / "project"),
        SETTINGS | COMPACT | {"probe.screen": "warm"},
    )
    run_stages(project, settings, "probe")

    def end_after_two_epochs(state, *arguments, end_epoch=loop._end_epoch):
        if len(state.history) == 2:
            raise KeyboardInterrupt
        end_epoch(state, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(loop, "_end_epoch", end_after_two_epochs)
        run_stages(project, settings, "compact")
    run_stages(project, settings, "compact report")
    assert "Resuming from step" in capfd.readouterr().err

    folder, splits = project / "outputs/compact", pd.read_parquet(project / "outputs/partition/splits.parquet").split
    estimate = json.loads((project / "metrics/compact.json").read_text())["label"]
    assert estimate["images"] == (splits != "train").sum()  # never an image that it was trained on
    assert estimate["low"] < score(folder) > 0.9
    assert "where its teacher scores" in (project / "outputs/report.html").read_text()
    model, (name, image) = ststorm.load(folder), tinted(601)
    table = model.predict([image, Image.new("RGB", (40, 40), "magenta")])
    assert (table.label[0], table.label_flagged[0], table.unfamiliar.tolist()) == (name, True, [False, True])
    assert model.explain(image).shape == (48, 48)
    model.export_onnx(tmp_path / "export/model.onnx")
    image.save(tmp_path / "photo.jpg")
    assert onnx_example(tmp_path)["label.flagged"][0]
