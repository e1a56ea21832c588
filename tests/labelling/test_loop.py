"""From no labels to a model, under the defaults with tiny local weights."""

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
from ststorm.labelling.answers import take_labels
from ststorm.labelling.suggestions import write_suggestions
from ststorm.project.tools import git, run
from tests.helpers import run_stages, scene, tiny_weights

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("loop")]
DEFAULTS = {
    "preset": "cpu-pretrained",
    "ststorm.backbone": "vit_tiny_patch16_224",
    "data.image_size": 64,
    "train.precision": "fp32",
}
COLOURS = ("orange", "skyblue", "lime")


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    project = tmp_path_factory.mktemp("pretrained")
    (project / "data").mkdir()
    for seed in range(150):
        ImageOps.colorize(scene(seed).convert("L"), "black", COLOURS[seed % 3]).save(project / f"data/{seed}.png")
    tiny_weights(project / "weights", DEFAULTS["ststorm.backbone"])
    return run_stages(project, DEFAULTS)


@pytest.fixture
def project(pretrained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(pretrained, tmp_path / "project"))
    return tmp_path / "project"


def features(project):
    return {name: torch.from_numpy(parts[0][:150]) for name, parts in open_features(project / "outputs/embed").items()}


def test_two_rounds_of_suggestions_make_a_model_and_a_report(project):
    (project / "data.dvc").unlink()
    git(project, "init", "-q")
    run(project, "dvc", "init", "-q")
    run(project, "dvc", "add", "data")
    out, asked = project / "next.csv", []
    for count in (12, 20):  # the second round follows the first with no run between them
        write_suggestions(count, out)
        table = pd.read_csv(out, keep_default_na=False)
        assert (list(table), len(table), set(table.label)) == (["path", "label", "guess", "why"], count, {""})
        table["label"] = [COLOURS[int(path.removesuffix(".png")) % 3] for path in table.path]
        assert not asked or (table.guess == table.label).mean() > 0.9
        table.to_csv(project / "filled.csv", index=False)
        take_labels(project, project / "filled.csv", None)
        asked += table.path.tolist()
    run_stages(project, DEFAULTS, "ingest partition probe finetune compact transfer report")
    estimate = json.loads((project / "metrics/model.json").read_text())["label"]
    assert estimate["images"] == len(set(asked)) == 32
    predicted = ststorm.load(project).predict([project / f"data/{seed}.png" for seed in range(150)]).label
    assert (predicted == list(COLOURS) * 50).mean() > 0.9
    assert "Are more labels worth it?" in (project / "outputs/report.html").read_text()
    assert list(pd.read_csv(project / "outputs/suspects.csv")) == ["path", "task", "given", "proposed", "confidence"]

    out.write_text("path,label\n0.png,my work\n")
    with pytest.raises(ststorm.InputError, match="has changed since `suggest` wrote it"):
        write_suggestions(5, out)
    with pytest.raises(ststorm.InputError, match="outside data/"):
        write_suggestions(5, project / "data/next.csv")
    scene(200).save(project / "data/200.png")
    run_stages(project, DEFAULTS, "ingest")
    with pytest.raises(ststorm.InputError, match="run `dvc repro` first"):
        write_suggestions(5, project / "other.csv")


@pytest.mark.parametrize(("term", "changed"), [("jepa", "content"), ("moco", "style")])
def test_a_loss_of_zero_leaves_its_branch_as_the_twins_and_encodes_nothing_again(project, monkeypatch, term, changed):
    monkeypatch.setattr(StagePooling, "forward", None)
    run_stages(project, DEFAULTS | {f"loss.{term}": 0}, "pretrain")
    found = features(embed_again(project))
    assert {name for name in ("style", "content") if not found[name].equal(found[f"untrained_{name}"])} == {changed}


def embed_again(project, settings=DEFAULTS):
    shutil.rmtree(project / "outputs/embed")
    return run_stages(project, settings, "embed")


@pytest.mark.parametrize("extra", [{}, {"ststorm.pyramid": True, "ststorm.token_dim": 16}])
def test_the_saved_encoder_and_its_export_give_the_features_that_were_probed(project, extra):
    run_stages(project, DEFAULTS | extra, "pretrain")
    probed = features(run_stages(embed_again(project, DEFAULTS | extra), DEFAULTS | extra, "probe"))
    encoder = load_network(project / "outputs/model/encoder.safetensors")
    direct = extract(
        encoder, [ImageSet(open_store(project / "outputs/images"), np.arange(20))], 64, Hardware("cpu", "fp32")
    )
    assert direct["tokens"].shape[1] == 6
    for branch in ("style", "content"):
        assert torch.allclose(direct[branch], probed[branch][:20], atol=5e-3)
    assert (encoder.style is not None) == bool(extra)
    if not extra:
        assert ststorm.load(project).export_onnx(project / "model.onnx") < 1e-3
