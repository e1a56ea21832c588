"""For each image, the few others that might be retakes of it: some window of it looks like their middle."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ststorm.data.related.detail import band_pass
from ststorm.data.store import BLOCK, Store, blocks

MIDDLE = 0.7  # of an image's side
GRID = 8  # samples along a window's side
CELL = 3000  # images that a window is compared with; larger sets are divided, which keeps the search linear
CELLS_PER_IMAGE = 3
SEARCHED_TOGETHER = 8192  # images; with fewer, gathering each cell's keys takes longer than comparing with them
LANES = 4  # each window proposes its best match in each lane, which is far quicker than a top-k


def _windows() -> Tensor:
    """[windows, 2, 3]: shifted, tighter, tilted, mirrored and turned. The first is the middle itself."""
    shifted = [(MIDDLE, 0.0, x, y) for x, y in product((0, -0.14, 0.14), repeat=2)]
    tighter = [(0.57, 0.0, x, y) for x, y in [(0, 0), *product((-0.16, 0.16), repeat=2)]]
    tilted = [(MIDDLE, angle, 0, 0) for angle in (-0.2, 0.2)]
    turned = [(MIDDLE, quarters * math.pi / 2, 0, 0) for quarters in (1, 2, 3)]
    windows = []
    for mirror, (size, angle, x, y) in product((1, -1), shifted + tighter + tilted + turned):
        cos, sin = size * math.cos(angle), size * math.sin(angle)
        windows.append([[mirror * cos, -sin, x], [mirror * sin, cos, y]])
    return torch.tensor(windows)


WINDOWS = _windows()


class Pairs(NamedTuple):
    sources: Tensor  # rows
    targets: Tensor
    warps: Tensor  # [pairs, 2, 3], from a target's coordinates to its source's


class CandidateIndex:
    def __init__(self, thumbs: Store) -> None:
        self.thumbs = thumbs
        middles = torch.empty(len(thumbs), GRID**2)  # filled in place: a list of blocks would fragment the heap
        for part, block in zip(middles.split(BLOCK), blocks(thumbs), strict=True):
            part[:] = _patterns(block, WINDOWS[:1])[:, 0]
        # Partly whitened, or every image with a bright sky would match every other.
        variances, axes = torch.linalg.eigh(middles.T @ middles / len(middles))
        self.projection = axes * (variances + 0.3 * variances.mean() + 1e-9) ** -0.35
        self.keys = F.normalize(middles @ self.projection)
        self.centres = _centres(self.keys)
        self.members = self._by_cell(self.keys, min(CELLS_PER_IMAGE, len(self.centres)))

    def search(self, rows: Tensor, tied: Tensor, count: int) -> Pairs:
        """Up to `count` targets for each of `rows`.

        `tied` numbers each image's set so far. Images of the source's own set are not proposed.
        """
        queries = torch.empty(len(rows), len(WINDOWS), GRID**2)
        for part, own in zip(queries.split(BLOCK), rows.split(BLOCK), strict=True):
            part[:] = F.normalize(_patterns(self.thumbs[own.numpy()], WINDOWS) @ self.projection, dim=2)
        scores, targets = self._best_matches(queries.flatten(0, 1), tied[rows].repeat_interleave(len(WINDOWS)), tied)
        scores, targets = scores.view(len(rows), -1), targets.view(len(rows), -1)
        found = []
        for _ in range(count):
            score, place = scores.max(dim=1, keepdim=True)
            target = targets.gather(1, place)
            found.append(torch.cat([rows[:, None], target, place // LANES], dim=1)[score[:, 0] > 0])
            scores = scores.masked_fill(targets == target, -1)
        sources, chosen, windows = torch.cat(found).T
        return Pairs(sources, chosen, WINDOWS[windows] / torch.tensor([MIDDLE, MIDDLE, 1]))

    def _by_cell(self, vectors: Tensor, nearest: int) -> tuple[Tensor, ...]:
        """For each cell, the rows of the `vectors` that have it among their `nearest`."""
        cells = torch.empty(len(vectors), nearest, dtype=torch.long)
        for part, own in zip(cells.split(BLOCK), vectors.split(BLOCK), strict=True):
            part[:] = (own @ self.centres.T).topk(nearest).indices
        sizes = cells.flatten().bincount(minlength=len(self.centres))
        return (cells.flatten().argsort(stable=True) // nearest).split(sizes.tolist())

    def _best_matches(self, queries: Tensor, own_sets: Tensor, tied: Tensor) -> tuple[Tensor, Tensor]:
        """Scores and rows, both [queries, LANES], from each query's nearest cell."""
        scores = torch.full((len(queries), LANES), -1.0)
        targets = torch.zeros(len(queries), LANES, dtype=torch.long)
        for members, askers in zip(self.members, self._by_cell(queries, 1), strict=True):
            if not (len(members) and len(askers)):
                continue
            length = -(-len(members) // LANES)
            lanes = members[torch.arange(LANES * length) % len(members)]
            keys, sets = self.keys[lanes], tied[lanes].int()
            for asked in askers.split(256):
                similarity = queries[asked] @ keys.T
                similarity.masked_fill_(own_sets[asked, None].int() == sets, -1)
                by_lane = similarity.view(-1, LANES, length)
                place = torch.from_numpy(by_lane.numpy().argmax(axis=2))  # NumPy's is vectorised
                scores[asked] = by_lane.gather(2, place[..., None])[..., 0]
                targets[asked] = lanes[place + length * torch.arange(LANES)]
        return scores, targets


def _patterns(thumbs: np.ndarray, windows: Tensor) -> Tensor:
    """[images, windows, GRID²], each of zero mean and unit length."""
    places = F.affine_grid(windows, [len(windows), 1, GRID, GRID], align_corners=False).view(1, -1, GRID, 2)
    as_channels = band_pass(thumbs, 32, 1.3, 5).transpose(0, 1)
    samples = F.grid_sample(as_channels, places, align_corners=False).view(len(thumbs), len(windows), -1)
    return F.normalize(samples - samples.mean(dim=2, keepdim=True), dim=2)


def _centres(keys: Tensor) -> Tensor:
    """[cells, dim], by a few rounds of spherical k-means on a sample."""
    count = 1 if len(keys) <= 1.5 * CELL else CELLS_PER_IMAGE * len(keys) // CELL
    sample = keys[:: max(1, len(keys) // (100 * count))]
    centres = sample[:count]
    for _ in range(5):
        nearest = (sample @ centres.T).argmax(dim=1)
        centres = F.normalize(centres.index_add(0, nearest, sample))
    return centres
