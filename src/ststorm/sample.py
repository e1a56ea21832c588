"""A synthetic data set whose object (content) and weather (style) vary independently.

`python -m ststorm.sample` writes it to `data/`, unless that would replace someone's data.
"""

import colorsys
import csv
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from ststorm.errors import InputError, exit_on_input_error
from ststorm.params import read_yaml

COUNT = 2000
SIDE = 80
CANVAS = 2 * SIDE  # drawn large and shrunk, which smooths the edges
Colour = tuple[int, ...]

# Polygons as x, y pairs in a box from -1 to 1, with y pointing down.
OBJECTS = {
    "house": [[-0.7, 1, -0.7, 0, 0.7, 0, 0.7, 1], [-1, 0, 0, -0.9, 1, 0]],
    "tree": [[-0.12, 1, -0.12, 0.5, 0.12, 0.5, 0.12, 1], [-0.7, 0.55, -0.25, -0.1, -0.5, -0.1, 0, -1, 0.5, -0.1, 0.25, -0.1, 0.7, 0.55]],
    "truck": [[-1, 0.7, -1, -0.3, 0.35, -0.3, 0.35, 0.7], [0.35, 0.7, 0.35, 0, 0.75, 0, 1, 0.35, 1, 0.7, 0.8, 1, 0.5, 0.7, -0.4, 0.7, -0.6, 1, -0.8, 0.7]],
    "boat": [[-1, 0.55, 1, 0.55, 0.6, 1, -0.6, 1], [-0.1, 0.55, -0.1, -1, 0.8, 0.35, 0, 0.35, 0, 0.55]],
    "windmill": [[-0.25, 1, -0.08, -0.3, 0.08, -0.3, 0.25, 1], [-0.8, -0.8, -0.55, -1, 0.8, 0.2, 0.55, 0.4, 0, -0.2, -0.55, 0.4, -0.8, 0.2, 0.55, -1, 0.8, -0.8, 0, -0.3]],
}  # fmt: skip
WEATHER = ("clear", "fog", "rain", "snow", "dust")


def _colour(rng: np.random.Generator, low: float, high: float, saturation: float) -> Colour:
    channels = colorsys.hsv_to_rgb(rng.random(), rng.uniform(0, saturation), rng.uniform(low, high))
    return tuple(round(255 * channel) for channel in channels)


def _scene(name: str, rng: np.random.Generator) -> Image.Image:
    """Colours are random, so that neither label can be read from them."""
    image = Image.new("RGB", (CANVAS, CANVAS), _colour(rng, 0.55, 0.9, 0.4))
    draw = ImageDraw.Draw(image)
    for level in (0.6, 0.75):
        ridge = [
            (x, round(CANVAS * (level + rng.uniform(-0.07, 0.07))))
            for x in range(0, CANVAS + 1, CANVAS // 4)
        ]
        draw.polygon([*ridge, (CANVAS, CANVAS), (0, CANVAS)], _colour(rng, 0.45, 0.8, 0.5))
    scale = CANVAS * rng.uniform(0.24, 0.36) * np.array([rng.choice([-1, 1]), 1])
    centre = CANVAS * (0.5 + rng.uniform(-0.1, 0.1, 2))
    for polygon in OBJECTS[name]:
        points = np.reshape(polygon, (-1, 2)) * scale + centre
        draw.polygon(points.round().ravel().tolist(), _colour(rng, 0.1, 0.5, 0.9))
    return image


def _weather(image: Image.Image, name: str, rng: np.random.Generator) -> Image.Image:
    amount = rng.uniform(0.25, 1)
    draw = ImageDraw.Draw(image, "RGBA")
    if name == "rain":
        slant = rng.uniform(-6, 6)
        for x, y, length in rng.uniform(
            (0, -10, 0.5), (CANVAS, CANVAS, 1.5), (round(90 * amount), 3)
        ):
            draw.line([x, y, x + slant * length, y + 16 * length], (235, 240, 255, 110))
    elif name == "snow":
        for x, y, radius in rng.uniform((0, 0, 0.5), (CANVAS, CANVAS, 2), (round(110 * amount), 3)):
            draw.ellipse([x - radius, y - radius, x + radius, y + radius], (255, 255, 255, 170))
    elif name == "fog":
        image = image.filter(ImageFilter.BoxBlur(round(3 * amount)))
    elif name == "dust":
        grain = rng.integers(0, round(60 * amount), (SIDE // 2, SIDE // 2), np.uint8)
        image = ImageChops.add(
            image,
            Image.fromarray(grain).resize(image.size).convert("RGB"),
            offset=-round(30 * amount),
        )
    # Every weather has some haze and some tint; only the amount leans one way.
    haze = rng.uniform(0, 0.35) + 0.2 * amount * (name in ("fog", "dust"))
    tint = (
        (200, 175, 135) if name == "dust" and rng.random() < 0.5 else _colour(rng, 0.3, 0.95, 0.35)
    )
    return Image.blend(image, Image.new("RGB", image.size, tint), haze)


def write_sample(folder: Path, count: int = COUNT, seed: int = 0) -> None:
    (folder / "images").mkdir(parents=True)
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["image", "weather", "object"])
        for number in range(count):
            rng = np.random.default_rng([seed, number])
            weather, name = str(rng.choice(WEATHER)), str(rng.choice(list(OBJECTS)))
            path = f"images/scene_{number:04}.bmp"  # uncompressed, so the bytes are the same everywhere
            _weather(_scene(name, rng), weather, rng).reduce(CANVAS // SIDE).save(folder / path)
            table.writerow([path, weather, name])


def ensure_sample(project: Path) -> None:
    if (project / "data").exists():
        return
    pointer = read_yaml(project / "data.dvc")
    if pointer["outs"][0]["md5"] != pointer.get("meta", {}).get("sample"):
        raise InputError(
            "data.dvc points at your own data, which is missing here: run `dvc pull` or `dvc checkout`"
        )
    with tempfile.TemporaryDirectory(dir=project) as scratch:  # never leave half a sample
        write_sample(Path(scratch, "data"))
        Path(scratch, "data").rename(project / "data")


if __name__ == "__main__":
    with exit_on_input_error():
        ensure_sample(Path())
