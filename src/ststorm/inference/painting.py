"""Stylize a picture of any size: paint a small copy, then carry its colour changes to the original."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from ststorm.data.augment import as_float
from ststorm.data.decode import UnreadableImage, decode_whole
from ststorm.errors import InputError
from ststorm.inference.inputs import Picture, list_items, opened
from ststorm.stylizers.base import Stylizer

WINDOWS_ACROSS = 6
PIXELS_PER_STRIP = 2**20


@torch.no_grad()
def stylize(stylizer: Stylizer, content: Picture, style: Picture, strength: float) -> Image.Image:
    if not 0 <= strength <= 1:
        raise InputError(f"the strength is {strength}; allowed: 0 to 1")
    pictures = [_read(picture) for picture in (content, style)]
    squares = [picture.resize((stylizer.side,) * 2, Image.Resampling.BICUBIC, reducing_gap=3) for picture in pictures]
    small, reference = as_float(torch.from_numpy(np.array(squares))).split(1)
    maps = strength * _colour_maps(small[0], stylizer.paint(small, reference)[0] - small[0])

    pixels = np.array(pictures[0])
    height, width, _ = pixels.shape
    tall = F.interpolate(maps.flatten(0, 1)[None], (height, stylizer.side), mode="bilinear")
    rows = max(1, PIXELS_PER_STRIP // width)
    for strip, local in zip(torch.from_numpy(pixels).split(rows), tall.split(rows, dim=2), strict=True):
        local = F.interpolate(local, strip.shape[:2], mode="bilinear")[0].unflatten(0, (4, 3))
        colours = strip.movedim(-1, 0).float()
        change = (local[:3] * colours[:, None]).sum(dim=0) + 255 * local[3]
        strip.copy_((colours + change).round_().clamp_(0, 255).movedim(0, -1))
    return Image.fromarray(pixels)


def _read(picture: Picture) -> Image.Image:
    items = list_items(picture)
    if len(items) != 1:
        raise InputError(f"stylize takes one content and one style picture, not {len(items)}")
    try:
        return decode_whole(opened(items[0]))
    except UnreadableImage as error:
        raise InputError(f"cannot read {items[0].name or 'a picture'}: {error}") from error


def _colour_maps(image: Tensor, change: Tensor) -> Tensor:
    """Per place, the affine map [RGB and 1, RGB, side, side] from colour to its change: a guided filter.

    Flat regions say nothing about contrast, so there the whole picture's map is kept.
    """
    side = image.shape[-1]
    inputs = torch.cat([image, torch.ones_like(image[:1])])
    energy, response = inputs[:, None] * inputs, inputs[:, None] * change  # [4, 4 or 3, side, side]
    ridge = torch.diag(torch.tensor([1.0, 1, 1, 0]))

    def smooth(planes: Tensor) -> Tensor:
        radius = max(1, side // WINDOWS_ACROSS // 2)
        return F.avg_pool2d(planes, 2 * radius + 1, 1, radius, count_include_pad=False)

    overall = torch.linalg.solve(energy.mean(dim=(2, 3)) + 1e-4 * ridge, response.mean(dim=(2, 3)))
    local_energy, local_response = (smooth(planes).permute(2, 3, 0, 1) for planes in (energy, response))
    local = torch.linalg.solve(local_energy + 3e-3 * ridge, local_response + 3e-3 * ridge @ overall)
    return smooth(local.permute(2, 3, 0, 1))
