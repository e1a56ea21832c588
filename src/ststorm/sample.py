"""A synthetic data set whose object (content) and weather (style) vary independently.

`python -m ststorm.sample` writes it to `data/`, unless that would replace someone's data.
"""

import csv
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageFilter

from ststorm.errors import InputError, exit_on_input_error
from ststorm.params import read_yaml

COUNT = 2000
SIDE = 80
CANVAS = 2 * SIDE  # drawn large and shrunk, which smooths the edges
Colour = tuple[int, ...]

# Two polygons each, as x,y corners in a box from -1 to 1, with y pointing down.
OBJECTS = {
    "house": ["-.7,1 -.7,0 .7,0 .7,1", "-1,0 0,-.9 1,0"],
    "tree": ["-.12,1 -.12,.5 .12,.5 .12,1", "-.7,.55 -.25,-.1 -.5,-.1 0,-1 .5,-.1 .25,-.1 .7,.55"],
    "truck": ["-1,.7 -1,-.3 .35,-.3 .35,.7", ".35,.7 .35,0 .75,0 1,.35 1,.7 .8,1 .5,.7 -.4,.7 -.6,1 -.8,.7"],
    "boat": ["-1,.55 1,.55 .6,1 -.6,1", "-.1,.55 -.1,-1 .8,.35 0,.35 0,.55"],
    "windmill": [
        "-.25,1 -.08,-.3 .08,-.3 .25,1",
        "-.8,-.8 -.55,-1 .8,.2 .55,.4 0,-.2 -.55,.4 -.8,.2 .55,-1 .8,-.8 0,-.3",
    ],
}
WEATHER = ("clear", "fog", "rain", "snow", "dust")


def _shade(colour: Colour, rng: np.random.Generator, spread: float) -> Colour:
    return tuple((np.array(colour) * rng.uniform(1 - spread, 1 + spread)).round().astype(int).tolist())


def _scene(name: str, rng: np.random.Generator) -> Image.Image:
    """All objects are painted alike, so only their shapes tell them apart."""
    image = Image.new("RGB", (CANVAS, CANVAS), _shade((150, 175, 205), rng, 0.2))
    draw = ImageDraw.Draw(image)
    for level, colour in ((0.6, (120, 145, 125)), (0.75, (135, 150, 100))):
        ridge = [(x, round(CANVAS * (level + rng.uniform(-0.07, 0.07)))) for x in range(0, CANVAS + 1, CANVAS // 4)]
        draw.polygon([*ridge, (CANVAS, CANVAS), (0, CANVAS)], _shade(colour, rng, 0.2))
    # Grass and stones look like rain and snow up close, but stay on the ground.
    for x, y, lean, height in rng.uniform((0, 0.65 * CANVAS, -6, 8), (CANVAS, CANVAS, 6, 20), (rng.integers(40), 4)):
        draw.line([x, y, x + lean, y - height], _shade((175, 195, 160), rng, 0.25), width=2)
    for x, y, radius in rng.uniform((0, 0.6 * CANVAS, 1), (CANVAS, CANVAS, 3), (rng.integers(40), 3)):
        draw.ellipse([x - radius, y - radius, x + radius, y + radius], _shade((200, 200, 195), rng, 0.25))
    scale = CANVAS * rng.uniform(0.2, 0.36) * np.array([rng.choice([-1, 1]), 1])
    centre = CANVAS * (0.5 + rng.uniform(-0.14, 0.14, 2))
    for polygon in OBJECTS[name]:
        points = np.array([corner.split(",") for corner in polygon.split()], float) * scale + centre
        draw.polygon(points.round().ravel().tolist(), _shade((95, 60, 50), rng, 0.4))
    return image


def _weather(image: Image.Image, name: str, rng: np.random.Generator) -> Image.Image:
    amount = rng.uniform(0.2, 1)
    draw = ImageDraw.Draw(image, "RGBA")
    if name == "rain":
        slant = rng.uniform(-6, 6)
        for x, y, length in rng.uniform((0, -10, 0.5), (CANVAS, CANVAS, 1.5), (round(90 * amount), 3)):
            draw.line([x, y, x + slant * length, y + 16 * length], (235, 240, 255, 130), width=2)
    elif name == "snow":
        for x, y, radius in rng.uniform((0, 0, 1), (CANVAS, CANVAS, 2.5), (round(110 * amount), 3)):
            draw.ellipse([x - radius, y - radius, x + radius, y + radius], (255, 255, 255, 170))
    elif name == "fog":
        image = image.filter(ImageFilter.BoxBlur(1 + round(4 * amount)))
    elif name == "dust":
        image = _add_grain(image, SIDE // 2, round(10 + 40 * amount), rng)
    return image


def _camera(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Cameras differ in focus, exposure, colour and noise, so none of these gives the weather away."""
    image = image.filter(ImageFilter.BoxBlur(int(rng.integers(2)))).reduce(CANVAS // SIDE)
    for quality in (ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Brightness):
        image = _blend(quality(image).degenerate, image, rng.uniform(0.5, 1.2))
    return _add_grain(image, SIDE, int(rng.integers(1, 20)), rng)


def _blend(start: Image.Image, end: Image.Image, share: float) -> Image.Image:
    """Pillow's releases round this differently, and data.dvc holds the hash of the sample's bytes."""
    first, second = np.asarray(start, np.float32), np.asarray(end, np.float32)
    return Image.fromarray((first + np.float32(share) * (second - first)).clip(0, 255).astype(np.uint8))


def _add_grain(image: Image.Image, side: int, depth: int, rng: np.random.Generator) -> Image.Image:
    grain = Image.fromarray(rng.integers(0, depth, (side, side), np.uint8))
    return ImageChops.add(image, grain.resize(image.size).convert("RGB"), offset=-depth // 2)


def write_sample(folder: Path, count: int = COUNT, seed: int = 0) -> None:
    (folder / "images").mkdir(parents=True)
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["image", "weather", "object"])
        for number in range(count):
            rng = np.random.default_rng([seed, number])
            weather, name = str(rng.choice(WEATHER)), str(rng.choice(list(OBJECTS)))
            path = f"images/scene_{number:04}.bmp"  # no compressor to change the bytes
            _camera(_weather(_scene(name, rng), weather, rng), rng).save(folder / path)
            table.writerow([path, weather, name])


def ensure_sample(project: Path) -> None:
    if (project / "data").exists():
        return
    pointer = read_yaml(project / "data.dvc")
    if pointer["outs"][0]["md5"] != pointer.get("meta", {}).get("sample"):
        raise InputError("data.dvc points at your own data, which is missing here: run `dvc pull` or `dvc checkout`")
    with tempfile.TemporaryDirectory(dir=project) as scratch:  # never leave half a sample
        write_sample(Path(scratch, "data"))
        Path(scratch, "data").rename(project / "data")


if __name__ == "__main__":
    with exit_on_input_error():
        ensure_sample(Path())
