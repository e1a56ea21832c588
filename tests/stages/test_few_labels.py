"""Projects that start with related shots and no labels."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import ImageOps
from typer.testing import CliRunner

import ststorm
from ststorm.cli import app
from ststorm.params import read_yaml
from tests.helpers import RETAKES, ROOT, STAGES, run_stages, scene

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("few labels")]
SETTINGS = {"method": "mae"}
LATER = "ingest partition finetune probe compact transfer report"


def write(folder, images):
    for name, image in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name)


def estimate(project):
    return json.loads((project / "metrics/model.json").read_text())


def tinted(seed):
    """Even seeds are warm, and odd ones cold."""
    return ImageOps.colorize(scene(seed).convert("L"), "black", ("orange", "skyblue")[seed % 2])


def label(project, seeds):
    for seed in seeds:
        folder = project / "data" / ("warm", "cold")[seed % 2]
        folder.mkdir(exist_ok=True)
        next((project / "data").rglob(f"{seed}.png")).rename(folder / f"{seed}.png")


def evaluate(*arguments):
    result = CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False)
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    project = tmp_path_factory.mktemp("unlabelled")
    write(project / "data", {f"{seed}.png": tinted(seed) for seed in range(100)})
    return run_stages(project, SETTINGS, STAGES)


@pytest.fixture
def project(unlabelled, tmp_path):
    return shutil.copytree(unlabelled, tmp_path / "project")


def test_retakes_under_random_names_with_random_labels_score_at_chance(tmp_path):
    rng, kinds = np.random.default_rng(0), ("darker", "shifted", "cropped", "mirrored", "tilted")
    for seed, name in enumerate(rng.permutation(list("abcd" * 12))):
        write(tmp_path / "data" / name, {f"{rng.integers(2**40):x}.png": RETAKES[kind](scene(seed)) for kind in kinds})
    tied = estimate(run_stages(tmp_path, {}))["label"]
    assert (tied["images"], tied["units"]) == (240, 48)
    assert tied["low"] < 0.25 < tied["high"]
    assert tied["macro_f1"] < 0.4
    assert estimate(run_stages(tmp_path, {"partition.retakes": False}))["label"]["macro_f1"] > 0.45


def test_labels_can_come_a_few_at_a_time_and_never_touch_what_pretraining_reads(project):
    inputs = [dep for dep in read_yaml(ROOT / "dvc.yaml")["stages"]["pretrain"]["deps"] if dep.startswith("outputs")]

    def pretraining_reads():
        found = [path for name in inputs for path in (project / name, *(project / name).glob("*"))]
        return {path: path.read_bytes() for path in found if path.is_file()}

    before = pretraining_reads()
    for count in (1, 2, 4, 30, 100):
        label(project, range(count))
        run_stages(project, SETTINGS, LATER)
        assert estimate(project).get("label", {"images": 0})["images"] == (count if count >= 4 else 0)
        assert bool(ststorm.load(project).tasks) == (count >= 2)
    assert 0.8 < estimate(project)["label"]["low"] < estimate(project)["label"]["high"]
    splits = pd.read_parquet(project / "outputs/partition/splits.parquet").split
    assert splits.value_counts().to_dict() == {"train": 70, "test": 20, "validation": 10}
    (project / "data/warm/0.png").rename(project / "data/cold/0.png")
    run_stages(project, SETTINGS, "ingest retakes partition stylize")
    assert pretraining_reads() == before


def test_evaluate_scores_new_images_and_names_those_that_the_model_saw(project, tmp_path):
    label(project, range(20))
    run_stages(project, SETTINGS, "ingest partition probe")
    model = shutil.copytree(project / "outputs/model", tmp_path / "moved")
    manifest, splits = (
        pd.read_parquet(project / f"outputs/{name}.parquet") for name in ("ingest/manifest", "partition/splits")
    )
    pretrained_on = next(path for path in manifest.path[splits.drawn == "train"] if "/" not in path)
    images = {f"{('Warm', 'Cold')[seed % 2]}/{seed}.png": tinted(seed) for seed in range(200, 220)}
    images |= {"Warm/saved again.jpg": tinted(0), "Warm/mirrored.png": ImageOps.mirror(tinted(0))}
    write(tmp_path / "new", images | {"Warm/wrong.png": tinted(301), "foggy/1.png": tinted(302)})
    shutil.copy(project / "data" / pretrained_on, tmp_path / "new/Cold/old.png")

    found = evaluate(model, tmp_path / "new", "--json")
    seen = {"labelled": ["Warm/saved again.jpg"], "unlabelled": ["Cold/old.png"], "related": ["Warm/mirrored.png"]}
    assert found["trained_on"] == seen
    own = found["tasks"]["label"]
    assert (own["images"], own["unknown_classes"], own["accuracy"]) == (22, ["foggy"], pytest.approx(20 / 22))
    assert own["macro_f1"] == pytest.approx((20 / 21 + 20 / 22 + 0) / 3)
    assert "no labelled image here is new" in evaluate(model, project / "data")
    (model / "trained_on.parquet").unlink()
    assert "does not record its training images" in evaluate(model, tmp_path / "new")
    write(tmp_path / "other", {"cat/1.png": scene(1), "dog/2.png": scene(2)})
    with pytest.raises(ststorm.InputError, match="classes of label are cold, warm; found: cat, dog"):
        evaluate(model, tmp_path / "other")
