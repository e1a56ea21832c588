"""`ststorm.load`, on a model that the pipeline made."""

import inspect
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import ststorm
from ststorm.evaluation.metrics import scores
from ststorm.inference.inputs import list_items, read_blocks
from ststorm.inference.model import Model
from ststorm.inference.painting import stylize
from ststorm.inference.running import CLOSE_LOGITS
from ststorm.stylizers.fourier import FourierStylizer
from tests.helpers import hide, picture

pytestmark = pytest.mark.xdist_group("probed")


@pytest.fixture(scope="module")
def model(probed):
    return ststorm.load(probed / "outputs/model")


@pytest.fixture(scope="module")
def held_out(probed):
    manifest, labels = (pd.read_parquet(probed / f"outputs/ingest/{name}.parquet") for name in ("manifest", "labels"))
    is_test = pd.read_parquet(probed / "outputs/partition/splits.parquet").split == "test"
    return labels.assign(file=[probed / "data" / path for path in manifest.path])[is_test]


def test_predicting_the_test_files_reproduces_the_pipelines_scores(probed, model, held_out, monkeypatch):
    monkeypatch.setattr("ststorm.inference.running.CLOSE_LOGITS", 0)  # the pipeline makes no call twice
    table, reported = model.predict(held_out.file), json.loads((probed / "metrics/model.json").read_text())
    assert list(table) == [
        "path",
        "weather",
        "weather_confidence",
        "object",
        "object_confidence",
        "unfamiliar",
        "error",
    ]
    for task in ("weather", "object"):
        found = scores(held_out[task].to_numpy(object), table[task].to_numpy(object))
        assert found["macro_f1"] == pytest.approx(reported[task]["macro_f1"], abs=1e-4)


def test_paths_bytes_images_arrays_and_tensors_give_the_same_features(model, held_out):
    path = held_out.file.iloc[0]
    pixels = np.array(Image.open(path))
    tensor = torch.from_numpy(pixels).permute(2, 0, 1)
    forms = [str(path), path.read_bytes(), Image.open(path), pixels, pixels / 255, tensor, tensor[None] / 255]
    assert np.allclose(model.embed(forms, "fused"), model.embed(path, "fused"), atol=0.02)


@pytest.mark.parametrize(
    ("bad", "message"),
    [(np.full((8, 8, 3), 200.0), "from 0 to 1"), (np.zeros((8, 8, 7)), "shape"), ("nowhere.png", "No such file")],
)
def test_a_bad_picture_is_an_error_in_its_row_and_raises_from_embed(model, held_out, bad, message):
    table = model.predict([bad, held_out.file.iloc[0]])
    assert message in table.error[0]
    assert (table.weather.isna().tolist(), table.error[1]) == ([True, False], "")
    with pytest.raises(ststorm.InputError, match=message):
        model.embed(bad)


def test_strange_images_are_flagged_and_ordinary_ones_are_not(model, held_out):
    noise = np.random.default_rng(0).integers(256, size=(3, 40, 40, 3), dtype=np.uint8)
    assert model.predict([noise, picture(0), Image.new("RGB", (9, 9), "magenta")]).unfamiliar.all()
    assert model.predict(held_out.file).unfamiliar.mean() < 0.1


def test_search_finds_the_query_first_and_skips_bad_files(model, held_out):
    found = model.search(held_out.file.iloc[3], ["nowhere.png", *held_out.file], by="content", top=200)
    assert (found.index[0], len(found)) == (4, len(held_out))
    assert found.similarity.is_monotonic_decreasing


def test_stylize_keeps_size_and_detail_and_takes_the_styles_colour(model):
    content = picture(0, (301, 97)).point(lambda value: 64 + value // 2)
    style = picture(1).point([*range(60, 256), *[255] * 60, *range(256), *[0] * 60, *range(196)])
    assert model.stylize(content, style).size == (301, 97)
    assert model.stylize(content, style, strength=0).tobytes() == content.tobytes()
    made = np.array(stylize(FourierStylizer(), content, style, 1))
    assert made.mean(axis=(0, 1)) == pytest.approx(np.array(style).mean(axis=(0, 1)), abs=6)
    assert np.corrcoef(made[..., 1].ravel(), np.array(content)[..., 1].ravel())[0, 1] > 0.9


def test_the_model_stands_alone_and_needs_no_mlops_tool(probed, held_out, tmp_path):
    shutil.copytree(probed / "outputs/model", tmp_path / "moved")
    code = (
        "import sys, ststorm; model = ststorm.load('moved'); model.predict(sys.argv[1]);"
        "print(model.description.data_hash, {'dvc', 'prefect', 'mlflow', 'great_expectations'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, held_out.file.iloc[0]], cwd=tmp_path, text=True)
    assert printed.endswith(".dir set()\n")


def test_using_a_model_imports_no_training_code_and_leaves_the_host_as_it_was(probed, held_out):
    code = """
import ctypes, gc, sys
from PIL import Image, PngImagePlugin
def mapped_blocks():
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "mallinfo"):
        return 1
    libc.mallinfo.restype = type("Info", (ctypes.Structure,), {"_fields_": [("fields", ctypes.c_int * 10)]})
    before, block = libc.mallinfo().fields[3], bytearray(2**28)
    return libc.mallinfo().fields[3] - before
def settings():
    return Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK, gc.get_threshold(), mapped_blocks()
before = settings()
import ststorm
ststorm.load(sys.argv[1]).predict(sys.argv[2])
above = {f"ststorm.{name}" for name in ("evaluation", "training", "methods", "losses")}
print(settings() == before, above & set(sys.modules))
"""
    printed = subprocess.check_output([sys.executable, "-c", code, probed, held_out.file.iloc[0]], text=True)
    assert printed == "True set()\n"


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("model.json", lambda data: data.replace(b'"format_version": ', b'"format_version": 9'), "a newer ststorm"),
        ("encoder.safetensors", lambda data: data[:-9], "damaged or incomplete"),
        ("model.json", lambda data: data[:20], "damaged or incomplete"),
    ],
)
def test_a_model_that_cannot_be_read_says_why(probed, tmp_path, file, damage, message):
    copy = shutil.copytree(probed / "outputs/model", tmp_path / "model")
    (copy / file).write_bytes(damage((copy / file).read_bytes()))
    with pytest.raises(ststorm.InputError, match=message):
        ststorm.load(copy)


@pytest.mark.parametrize("ahead", [False, True])
def test_blocks_keep_their_order_whether_or_not_they_are_decoded_ahead(ahead):
    items = list_items([np.full((8, 8), shade, np.uint8) for shade in range(5)])
    blocks = read_blocks(items, 4, (0, 0, 0, 0), 2, ahead)
    assert [block.pixels[:, 0, 0, 0].tolist() for block in blocks] == [[0, 1], [2, 3], [4]]


def test_the_public_functions_have_signatures_that_can_be_inspected():
    methods = [function for _, function in inspect.getmembers(Model, inspect.isfunction)]
    assert all(inspect.signature(function).parameters for function in [ststorm.load, *methods])


def test_hiding_the_hottest_region_lowers_the_class_more_than_hiding_another(model, held_out):
    drops = []
    for file in held_out.file[:20]:
        image, name = Image.open(file).convert("RGB"), model.predict(file).object[0]
        heat = model.explain(file, task="object")
        hottest = np.array(np.unravel_index(heat.argmax(), heat.shape)[::-1])
        other, radius = (hottest + np.array(image.size) // 2) % image.size, image.width // 8
        pictures = [image, hide(image, hottest, radius), hide(image, other, radius)]
        chances = model.predict(pictures, probabilities=True)[f"object={name}"]
        drops.append(chances[0] - chances[1:].to_numpy(float))
    hot, other = np.transpose(drops)
    assert (hot > other).mean() >= 0.7
    assert hot.mean() > 3 * max(other.mean(), 0.005)


def test_one_odd_patch_is_unfamiliar_though_the_whole_pictures_features_are_not(model, held_out):
    ((_, features),) = model.runner.features(list_items(held_out.file[:20]), model.saved.asked_of_encoder, False)
    assert (model.saved.classify(features)[1] > 1).sum() <= 2
    whole = model.saved.spots["whole"]
    features["patches"][:, 1, 2] = whole.mean + 10 * whole.spread
    assert (model.saved.classify(features)[1] > 1).all()


def test_classes_are_those_of_fp32_whatever_the_precision(probed, held_out):
    pictures, tables = [*held_out.file, *map(picture, range(100))], {}
    for precision in ("fp32", "bf16"):
        model = ststorm.load(probed)
        model.hardware.precision = precision
        tables[precision] = model.predict(pictures, probabilities=True)
    pd.testing.assert_frame_equal(*tables.values(), atol=CLOSE_LOGITS / 4, rtol=0)  # a softmax's steepest slope
    assert not tables["fp32"].equals(tables["bf16"])
