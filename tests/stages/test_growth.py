"""The pretrained recipe with tiny local weights, as a set grows past what is embedded whole."""

import contextlib
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import ImageOps

import ststorm
from ststorm.data.batches import ImageSet
from ststorm.data.store import open_store
from ststorm.encoders.features import extract
from ststorm.encoders.plain import StagePooling
from ststorm.encoders.weights import load_network
from ststorm.evaluation.stored import open_features
from ststorm.hardware import Hardware
from ststorm.params import read_params
from ststorm.stages import compact_job, partition, retakes, target
from tests.helpers import STAGES, run_stages, scene, tiny_weights

FROZEN = {
    "model.pretrained": True,
    "ststorm.backbone_statistics": True,
    "loss.moco": 0,
    "loss.content_nce": 0,
    "loss.content_jepa": 0,
    "train.precision": "fp32",
    "stylize.bank_size": 16,
    "baselines.models": ["test_resnet", "test_resnet@64"],
}


def add(project, seeds):
    for seed in seeds:
        path = project / "data" / ("a", "b", "", "")[seed % 4] / f"{seed}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        scene(seed).save(path)


def keys_in(folder):
    return set(open_store(folder).keys)


@pytest.mark.slow
def test_only_what_is_needed_is_embedded_and_only_what_is_new_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr(partition, "SAMPLE", 40)
    monkeypatch.setattr(retakes, "MIN_TO_EXTEND", 10)
    encoded, searched = [], []
    forward, find = StagePooling.forward, retakes.find_retakes
    monkeypatch.setattr(StagePooling, "forward", lambda net, images, _: encoded.extend(images) or forward(net, images))
    monkeypatch.setattr(retakes, "find_retakes", lambda images, rows: searched.append(len(rows)) or find(images, rows))
    tiny_weights(tmp_path / "weights")
    add(tmp_path, range(120))
    ImageOps.mirror(scene(2)).save(tmp_path / "data/2 mirrored.png")
    outputs = run_stages(tmp_path, FROZEN, f"{STAGES} finetune compact transfer report") / "outputs"

    rows, splits = np.load(outputs / "partition/embedded.npy"), pd.read_parquet(outputs / "partition/splits.parquet")
    assert 60 < len(rows) < 100
    assert len(encoded) == 2 * len(rows) + splits.restyled[rows].sum()  # the baseline at 32 px shares the backbone's
    sets, images = open_features(outputs / "embed"), open_store(outputs / "images")
    for prefix, name in (("", "trained"), ("untrained_", "untrained")):
        encoder = load_network(outputs / f"pretrain/encoders/{name}.safetensors")
        direct = extract(encoder, [ImageSet(images, rows)], 32, Hardware("cpu", "fp32"))
        for branch in ("style", "content"):
            assert torch.allclose(torch.from_numpy(sets[prefix + branch][0][rows]), direct[branch], atol=1e-4)
    scores = json.loads((tmp_path / "metrics/probe.json").read_text())["label"]
    assert scores["test_resnet"] == scores["content"] == scores["untrained_content"]
    assert "test_resnet_64_style_pooled" in scores
    assert "test_resnet" in (outputs / "report.html").read_text()
    assert len(ststorm.load(tmp_path).predict(tmp_path / "data/a")) == 30

    views, first_run = keys_in(outputs / "views"), len(encoded)
    add(tmp_path, [120])
    ImageOps.mirror(scene(3)).save(tmp_path / "data/3 mirrored.png")
    run_stages(tmp_path, FROZEN)
    assert searched == [121, 2]
    assert pd.read_parquet(outputs / "partition/splits.parquet").unit.nunique() == 121
    assert 0 < len(encoded) - first_run <= 6
    assert len(keys_in(outputs / "views") - views) < len(views) / 5


@pytest.mark.slow
def test_the_compact_stage_takes_its_teachers_features_from_the_cache(tmp_path, monkeypatch):
    settings = {"preset": "cpu-pretrained", "ststorm.pairs": 16, "compact.backbone": "test_resnet", "compact.epochs": 1}
    tiny_weights(tmp_path / "weights")
    add(tmp_path, range(60))
    run_stages(tmp_path, settings)
    teacher, taught = ststorm.load(tmp_path, "cpu"), []
    monkeypatch.setattr(compact_job, "plan_lessons", lambda heads, sets, *_: taught.append(sets["style"][0][:]) or [])
    with monkeypatch.context() as patch:
        patch.setattr(StagePooling, "forward", lambda *_: pytest.fail("the backbone was run again"))
        run_stages(tmp_path, settings, "compact")
    paths = [tmp_path / "data" / name for name in pd.read_parquet(tmp_path / "outputs/ingest/manifest.parquet").path]
    embedded = teacher.saved.space("style").embed(torch.from_numpy(taught[0]))
    assert np.allclose(embedded, teacher.embed(paths, "style"), atol=0.02)


@pytest.mark.slow
def test_a_targets_baselines_need_only_what_its_stage_kept(tmp_path):
    """So a worker that lacks the target's folder can run them, at any size."""
    tiny_weights(tmp_path / "weights")
    add(tmp_path, range(60))
    add(tmp_path / "other", range(100, 200))
    settings = FROZEN | {"transfer.targets": {"other": str(tmp_path / "other/data")}}
    run_stages(tmp_path, settings)
    with contextlib.chdir(tmp_path):
        target.run(read_params(tmp_path), "other")
    shutil.rmtree(tmp_path / "other")
    run_stages(tmp_path, settings, "transfer")
    scores = json.loads((tmp_path / "outputs/transfer/headlines.json").read_text())["other"]["label"]
    assert scores["test_resnet"] == scores["content"]
    assert "test_resnet_64_style_pooled" in scores
