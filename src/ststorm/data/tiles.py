"""A picture at its own shape, cut into tiles of one size, and the size that a project reads its pictures at."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ststorm.data.decode import Source, UnreadableImage, decode_resized, opened, store_side

MAX_SIZE = 4096
SIZE_SAMPLE = 200  # files whose headers are read


class Tiling(NamedTuple):
    """All in pixels."""

    least: int  # a picture's long side is enlarged to this,
    most: int  # or shrunk to this
    step: int  # a tile's sides are multiples of this,
    tile: int  # and at most this

    def cut(self, width: int, height: int) -> list[tuple[int, int]]:
        """Across and then down: how many tiles, and each one's length. inference/tiled_graph.py does the same."""
        long_side, cuts = max(width, height), []
        target = min(max(long_side, self.least), self.most)
        for length in (width, height):
            steps = max(1, _rounded(length * target, long_side * self.step))
            count = -(-steps // (self.tile // self.step))
            cuts.append((count, _rounded(steps, count) * self.step))
        return cuts


def _rounded(numerator: int, denominator: int) -> int:
    return (2 * numerator + denominator) // (2 * denominator)


def decode_tiles(source: Source, tiling: Tiling, margins: Sequence[float]) -> np.ndarray:
    """uint8 [rows, columns, height, width, 3]."""
    cuts: list[tuple[int, int]] = []

    def size(width: int, height: int) -> tuple[int, int]:
        cuts[:] = tiling.cut(width, height)
        across, down = (count * length for count, length in cuts)
        return across, down

    pixels = decode_resized(source, size, 2 * tiling.most, margins)
    (columns, width), (rows, height) = cuts
    return pixels.reshape(rows, height, columns, width, 3).swapaxes(1, 2)


def choose_size(files: Sequence[Path], image_size: int, budget: int) -> tuple[int, str]:
    """The long side for reading all `files` within a `budget` of pixels, or 0 if that adds no detail; and why."""
    shapes = []
    for file in files[:: -(-len(files) // SIZE_SAMPLE)]:
        with suppress(UnreadableImage), opened(file) as image:
            shapes.append(image.size)
    if not shapes:
        return 0, "no picture could be measured"
    long_sides, areas = np.max(shapes, axis=1), np.prod(shapes, axis=1, dtype=float)
    if np.median(long_sides) <= store_side(image_size):
        return 0, f"the pictures, of about {np.median(long_sides):.0f} px, hold little more than data.image_size shows"
    own = int(min(np.quantile(long_sides, 0.95, method="higher"), MAX_SIZE))
    for size in range(own, store_side(image_size), -1):
        if len(files) * (areas * np.minimum(1, size / long_sides) ** 2).mean() <= budget:
            if size < own:
                return size, f"the most that the time budget allows; their own {own} px would take longer"
            return size, "the largest allowed" if size == MAX_SIZE else "the pictures' own size"
    return 0, f"reading {len(files)} pictures in detail would pass the time budget; their own size is {own} px"
