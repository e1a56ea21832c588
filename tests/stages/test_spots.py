"""Small defects on plates whose lighting varies far more, read by a backbone with random weights."""

import base64
import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageOps
from typer.testing import CliRunner

import ststorm
from ststorm.cli import app
from ststorm.tracking.serving import _Served
from tests.helpers import STAGES, hide, onnx_example, run_stages, tiny_weights

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("spots")]
SETTINGS = {"preset": "cpu-pretrained", "spots.size": 1000, "partition.retakes": False, "ststorm.pairs": 16}
LATER = "finetune probe compact transfer report"
CLASSES = ("good", "good", "pit", "scratch")


def plate(seed, kind="good", size=(192, 128)):
    """And where its defect is."""
    rng = np.random.default_rng(seed)
    light = Image.fromarray(rng.integers(110, 150, size=(3, 3), dtype=np.uint8)).resize(size)
    image = Image.fromarray((np.asarray(light) + rng.normal(0, 4, size[::-1])).astype(np.uint8)).convert("RGB")
    x, y = (int(rng.integers(24, side - 24)) for side in size)
    for offset in range(-6, 6):  # stripes, which a smaller copy averages away
        shade = ("black", "white")[offset // 2 % 2]
        if kind == "pit":
            ImageDraw.Draw(image).line((x + offset, y - 6, x + offset, y + 5), shade)
        if kind == "scratch":
            ImageDraw.Draw(image).line((x - 6, y + offset, x + 5, y + offset), shade)
    return image, (x, y)


def project_of(folder, plates, settings):
    for name, (seed, kind) in plates.items():
        (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        plate(seed, kind)[0].save(folder / "data" / name)
    for name in {"test_resnet", settings.get("ststorm.backbone", "test_resnet")}:
        tiny_weights(folder / "weights", name)
    return run_stages(folder, SETTINGS | settings, f"{STAGES.removesuffix('probe')} {LATER}")


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    plates = {f"{CLASSES[seed % 4]}/{seed}.png": (seed, CLASSES[seed % 4]) for seed in range(120)}
    return project_of(tmp_path_factory.mktemp("plates"), plates, {"probe.normal": "Good", "probe.catch": 0.99})


@pytest.fixture(scope="module")
def good_only(tmp_path_factory):
    """In MVTec's layout."""
    plates = {f"train/good/{seed}.png": (seed, "good") for seed in range(50)}
    plates |= {f"test/{CLASSES[seed % 4]}/{seed}.png": (seed, CLASSES[seed % 4]) for seed in range(100, 140)}
    return project_of(
        tmp_path_factory.mktemp("good"),
        plates,
        {
            "ststorm.backbone": "vit_tiny_patch16_224",
            "compact.backbone": "test_resnet",
            "compact.size": 32,
            "compact.epochs": 1,
        },
    )


def new_plates(count=24):
    kinds = [CLASSES[seed % 4] for seed in range(count)]
    return [plate(1000 + seed, kind)[0] for seed, kind in enumerate(kinds)], np.array(kinds, object)


def peak(heat):
    return np.array(np.unravel_index(heat.argmax(), heat.shape)[::-1])


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_labels_choose_spots_and_the_threshold_ships(labelled):
    verdict = json.loads((labelled / "outputs/probe/verdicts.json").read_text())["label"]
    assert (verdict["chosen"], verdict["against"]["usual"]["low"] > 0) == ("spots", True)
    model, (images, kinds) = ststorm.load(labelled), new_plates()
    table = model.predict(images)
    assert (table.label == kinds).mean() > 0.9
    assert table.label_flagged[kinds != "good"].all()
    assert table.label_flagged.equals((table.label != "good").astype("boolean"))
    assert (table.label_flagged == (table.label_score >= model.description.tasks[0].screen.threshold)).all()
    page = (labelled / "outputs/report.html").read_text()
    assert "Too few units support this threshold: it was chosen on 60, and takes at least 99" in page
    assert "Misses against false alarms" in page
    assert page.count('alt="Its heat map"') >= 6


def test_a_class_to_screen_for_must_exist(labelled, tmp_path):
    with pytest.raises(ststorm.InputError, match=r"probe.screen is 'dent', but no label says that.*good, pit, scratch"):
        run_stages(shutil.copytree(labelled, tmp_path / "copy"), SETTINGS | {"probe.screen": "dent"}, "probe")


@pytest.mark.parametrize("project", ["labelled", "good_only"])
def test_the_heat_map_peaks_on_the_defect_of_a_long_turned_picture(project, request):
    model = ststorm.load(request.getfixturevalue(project))
    for seed in range(2000, 2004):
        image, place = plate(seed, "pit", (960, 128))  # three tiles
        exif, file = Image.Exif(), io.BytesIO()
        exif[274] = 6
        image.transpose(Image.Transpose.ROTATE_90).save(file, "PNG", exif=exif)
        heat = model.explain(file.getvalue())
        assert heat.shape == (128, 960)
        assert np.abs(peak(heat) - place).max() <= 16


def test_hiding_the_hottest_region_lowers_the_class_more_than_hiding_another(labelled):
    model = ststorm.load(labelled)
    for seed in range(3000, 3006):
        image, _ = plate(seed, "scratch")
        hottest = peak(model.explain(image, "scratch"))
        other = (hottest + np.array(image.size) // 2) % image.size
        chances = model.predict([hide(image, hottest, 16), hide(image, other, 16)], probabilities=True)["label=scratch"]
        assert chances[0] < chances[1] - 0.2


def test_search_by_spots_finds_the_same_defect_where_style_finds_the_same_lighting(labelled):
    model, (images, kinds) = ststorm.load(labelled), new_plates()
    query = plate(1000, "pit")[0]  # the first plate, with a pit
    assert model.search(query, images, by="style", top=1).index[0] == 0

    def share_alike(by):
        queries = [(plate(seed, kind)[0], kind) for seed in range(1000, 1024, 4) for kind in ("pit", "scratch")]
        return np.mean([kinds[model.search(each, images, by=by, top=6).index] == kind for each, kind in queries])

    assert share_alike("spots") > 0.375 > share_alike("style")  # chance is a quarter


def test_good_examples_alone_give_a_score_a_threshold_and_an_estimate(good_only):
    images, kinds = new_plates()
    for folder in ("model", "compact"):
        model = ststorm.load(good_only / "outputs" / folder)
        table = model.predict(images)
        assert model.tasks == {"label": ["good", "unusual"]}
        assert table.label_score[kinds != "good"].min() > table.label_score[kinds == "good"].max()
        assert (table.label == np.where(kinds == "good", "good", "unusual")).mean() > 0.85
        assert table.unfamiliar[kinds != "good"].all()
    estimate = json.loads((good_only / "metrics/model.json").read_text())["label"]
    scored = json.loads(
        invoke("evaluate", good_only, good_only / "data/test", "--json", "-S", "partition.retakes=false").stdout
    )
    assert estimate["images"] == 40
    assert estimate["macro_f1"] > 0.85
    assert scored["tasks"]["label"]["accuracy"] > 0.85


@pytest.mark.parametrize("project", ["labelled", "good_only"])
def test_onnx_reads_tiles_and_flags_as_predict_and_mlflow_do(project, request, tmp_path):
    folder = request.getfixturevalue(project)
    model = ststorm.load(folder)
    printed = invoke("export", folder, "--out", tmp_path / "export", "--format", "onnx").stderr
    assert "pictures at their own size" in printed
    assert "class on 40 of 40" in printed or "class on 30 of 30" in printed
    for seed, (kind, size) in enumerate(
        [("good", (192, 128)), ("pit", (960, 500)), ("scratch", (100, 1500)), ("good", (60, 50))]
    ):
        ImageOps.flip(plate(seed, kind, size)[0]).save(tmp_path / "photo.jpg", quality=98)
        outputs, ours = onnx_example(tmp_path), model.predict(tmp_path / "photo.jpg").iloc[0]
        assert (outputs["label.flagged"][0], outputs["label.score"][0]) == (
            ours.label_flagged,
            pytest.approx(ours.label_score, abs=0.05),
        )
    request = pd.DataFrame({"image": [base64.b64encode((tmp_path / "photo.jpg").read_bytes()).decode()]})
    assert _Served(str(folder)).predict(request).label_flagged[0] == ours.label_flagged


def test_explain_writes_a_map_for_each_image_at_its_own_size(labelled, tmp_path):
    for name, seed in (("a/x.png", 1), ("b/X.jpg", 2)):
        (tmp_path / "new" / name).parent.mkdir(parents=True)
        plate(seed, "pit", (300, 100))[0].save(tmp_path / "new" / name, quality=98)
    (tmp_path / "new/broken.png").write_text("no picture")
    invoke("explain", labelled, tmp_path / "new", "--out", tmp_path / "maps", "--class", "pit")
    index = pd.read_csv(tmp_path / "maps/index.csv").dropna(subset="heat_map")
    assert list(index.heat_map) == ["x.png", "X-2.png"]
    for seed, row in enumerate(index.itertuples(), 1):
        drawn = Image.open(tmp_path / "maps" / row.heat_map)
        red, _, blue = drawn.getpixel((row.x, row.y))
        assert (drawn.size, red > blue + 50) == ((300, 100), True)
        assert np.abs(np.subtract((row.x, row.y), plate(seed, "pit", (300, 100))[1])).max() <= 16
    with pytest.raises(ststorm.InputError, match="no class 'dent'; allowed: good, pit, scratch"):
        invoke("explain", labelled, tmp_path / "new", "--out", tmp_path / "maps", "--class", "dent")
    with pytest.raises(ststorm.InputError, match="among the images"):
        invoke("explain", labelled, tmp_path / "new", "--out", tmp_path / "new/maps")
    (tmp_path / "maps/x.png").write_text("mine")
    with pytest.raises(ststorm.InputError, match="has changed"):
        invoke("explain", labelled, tmp_path / "new", "--out", tmp_path / "maps")
