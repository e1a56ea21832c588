"""Heat maps: where in a picture the evidence for a class lies, in the log-odds of that class.

For features of the whole picture, that is what hiding a region takes away, and what it shows by itself. For spots,
it is what each patch would add if it were the picture's only unusual one.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from ststorm.data.decode import Source, UnreadableImage, decode_whole, kept_box
from ststorm.data.files import fold
from ststorm.encoders.base import Features
from ststorm.encoders.features import batch_size
from ststorm.encoders.patches import PatchReader
from ststorm.encoders.spots import KEPT, Spots
from ststorm.errors import InputError
from ststorm.inference.inputs import Item, opened
from ststorm.inference.readout import Task
from ststorm.inference.running import Runner

CELLS, WINDOW = 8, 3  # a window is this many of those cells wide and high
FAINT = 0.25  # of a map's peak; less is not coloured
HEAT = np.array([[255, 220, 0], [255, 110, 0], [225, 0, 40]])


class Explanation(NamedTuple):
    picture: Image.Image  # upright, at its own size
    heat: np.ndarray
    task: str
    class_name: str


def explain(runner: Runner, item: Item, class_name: str | None, task: str | None) -> Explanation:
    """A model of one class explains, by default, what is unusual."""
    saved, number = runner.saved, find_task(runner.about.tasks, task, class_name)
    about = runner.about.tasks[number]
    try:
        picture = decode_whole(opened(item))
    except UnreadableImage as error:
        raise InputError(f"cannot read {item.name or 'the image'}: {error}") from error
    ((block, features),) = runner.features([item], saved.asked_of_encoder, saved.reads_detail)
    if class_name is None:
        wanted = 1 if about.features == "oddity" else int(runner.settle(block, features).tasks[number].picked)
    else:
        wanted = _places(about, class_name)[0]

    def log_odds(features: Features) -> Tensor:
        logits = saved.logits(features, number)
        return logits[:, wanted] - logits.index_fill(1, torch.tensor(wanted), -torch.inf).logsumexp(dim=1)

    def with_hidden(images: Tensor) -> Tensor:
        """Spots stay as they are."""
        spots = {name: features[name].expand(len(images), -1) for name in ("spots", "oddity") if name in features}
        return log_odds(runner.encode_whole(images, saved.deciding_branches) | spots)

    maps = []
    if about.features not in ("spots", "oddity"):
        size = batch_size(runner.about.image_size, runner.hardware)
        maps.append(
            window_map(runner.images(block), lambda images: torch.cat(list(map(with_hidden, images.split(size)))))
        )
    if about.features in ("spots", "fused_spots", "oddity"):
        name, spots = about.features.removeprefix("fused_"), saved.spots["detail"]
        with torch.enable_grad():
            pooled = features[name].clone().requires_grad_()
            (slopes,) = torch.autograd.grad(log_odds(features | {name: pooled}), pooled)
        maps.append(patch_map(runner.reader, spots, opened(item), patch_heat(spots, {name: slopes})))
    return Explanation(picture, spread(maps, picture.size, runner.about.margins), about.name, about.classes[wanted])


def find_task(tasks: list[Task], task: str | None, class_name: str | None) -> int:
    """The place of the one that is named, or that has the class; with neither, the first."""
    if not tasks:
        raise InputError("this model was trained with no labels, so it has no class to explain")
    named = [number for number, each in enumerate(tasks) if task in (None, each.name)]
    if not named:
        raise InputError(f"the model has no task {task!r}; allowed: {', '.join(each.name for each in tasks)}")
    if class_name is None:
        return named[0]
    having = [number for number in named if _places(tasks[number], class_name)]
    if not having:
        allowed = ", ".join([name for number in named for name in tasks[number].classes][:30])
        raise InputError(f"the model has no class {class_name!r}; allowed: {allowed}")
    if len(having) > 1:
        raise InputError(
            f"{' and '.join(tasks[at].name for at in having)} each have a class {class_name!r}: name the task"
        )
    return having[0]


def _places(task: Task, name: str) -> list[int]:
    """Of the class with just that name, or else in any letter case."""
    alike = [place for place, each in enumerate(task.classes) if fold(each) == fold(str(name))]
    return [place for place in alike if task.classes[place] == name] or alike


def window_map(image: Tensor, log_odds: Callable[[Tensor], Tensor]) -> Tensor:
    """[CELLS, CELLS] for an `image` [1, 3, size, size]. `log_odds` takes a batch of them.

    Hiding alone would miss evidence that the picture has twice over. Few windows cover a cell at the edge, so it
    gets less heat, which also keeps their noise down.
    """
    starts, size = torch.arange(CELLS - WINDOW + 1)[:, None], image.shape[-1]
    spans = (torch.arange(CELLS) >= starts) & (torch.arange(CELLS) < starts + WINDOW)
    windows = (spans[:, None, :, None] & spans[None, :, None, :]).flatten(0, 1).float()  # [window, CELLS, CELLS]
    covers = F.interpolate(windows[:, None].to(image.device), size, mode="bilinear")  # a sharp edge would be an object
    hidden = image.lerp(_surroundings(image, windows), covers)
    cuts = [slice(start * size // CELLS, (start + WINDOW) * size // CELLS) for start in range(len(starts))]
    alone = [F.interpolate(image[..., rows, columns], size, mode="bicubic") for rows in cuts for columns in cuts]
    whole, without, within = log_odds(torch.cat([image, hidden, *alone]).clamp(0, 1)).split([1, len(alone), len(alone)])
    evidence = (whole - without) + (within - within.mean())
    return (evidence[:, None, None] * windows).sum(dim=0) / WINDOW**2


def _surroundings(image: Tensor, windows: Tensor) -> Tensor:
    """[window, 3, size, size]: colours that flow in from around each. A flat grey would be a new object on skin."""
    cells, shown = F.interpolate(image, CELLS, mode="area"), 1 - windows[:, None].to(image.device)
    places = torch.arange(CELLS, device=image.device)
    blur = (-((places[:, None] - places) ** 2.0)).exp()  # [CELLS, CELLS]
    filled = (blur @ (cells * shown) @ blur) / (blur @ shown @ blur)
    return F.interpolate(filled, image.shape[-2:], mode="bilinear")


def patch_map(reader: PatchReader, spots: Spots, source: Source, heat: Callable[[Tensor], Tensor]) -> Tensor:
    """[rows, columns] of patches. `heat` takes them as `Spots.measure` gives them."""
    tiles = [(tile.grid, tile.place, heat(spots.measure(tile.patches))) for tile in reader.tiles([source])]
    (rows, columns), by_place = tiles[0][0], {place: values for _, place, values in tiles}
    return torch.cat([torch.cat([by_place[row, column] for column in range(columns)], dim=1) for row in range(rows)])


def patch_heat(spots: Spots, slopes: Features) -> Callable[[Tensor], Tensor]:
    """`slopes` are those of the log-odds, by "spots" [1, width] or by "oddity" [1, 1]."""

    def heat(measured: Tensor) -> Tensor:
        if "oddity" in slopes:
            return slopes["oddity"][0, 0] * (measured[..., 0] - spots.level[0])
        by_kind, by_distance = slopes["spots"][0].split([len(spots.kinds), KEPT])
        return spots.matches(measured) @ by_kind + spots.unusualness(measured).relu() * by_distance.sum() / 16

    return heat


def spread(maps: list[Tensor], size: tuple[int, int], margins: Sequence[float]) -> np.ndarray:
    """Their sum as float32 [height, width], for a picture of this `size`. Its margins are 0."""
    left, top, right, bottom = kept_box(size, margins)
    heat = np.zeros(size[::-1], np.float32)
    for coarse in maps:
        smooth = Image.fromarray(coarse.numpy()).resize((right - left, bottom - top), Image.Resampling.BILINEAR)
        heat[top:bottom, left:right] += np.asarray(smooth)
    return heat


def overlay(picture: Image.Image, heat: np.ndarray) -> Image.Image:
    """Yellow to red where the evidence is strongest. The picture shows through, and is unchanged elsewhere."""
    levels = Image.fromarray((heat.clip(min=0) * (255 / max(heat.max(), 1e-9))).astype(np.uint8))
    ramp = ((np.arange(256) / 255 - FAINT) / (1 - FAINT)).clip(min=0)
    bands = [levels.point(np.interp(ramp, [0, 0.5, 1], stops).round().tolist()) for stops in HEAT.T]
    return Image.composite(Image.merge("RGB", bands), picture, levels.point((130 * ramp**0.5).round().tolist()))
