"""Find retakes by appearance: pairs whose fine detail agrees once one is laid over the other."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ststorm.data.related.alignment import align
from ststorm.data.related.candidates import SEARCHED_TOGETHER, CandidateIndex, Pairs
from ststorm.data.related.detail import Texture, band_pass, thumbnails
from ststorm.data.related.units import LIKELY, SURE, components
from ststorm.data.store import Records, Store, blocks, chunks, spilled
from ststorm.progress import track

CANDIDATES = (6, 3, 2, 2, 2)  # for each image, by round
COARSE_LEVELS = {16: 4, 32: 2}  # side: how many of an image's candidates go on to the next level
MIN_COARSE = 0.55
CLOSE, CLOSE_WEIGHT = 0.82, 1.5
PIXELS_PER_BATCH = 2**17


def find_retakes(images: Records, rows: np.ndarray | None = None) -> pd.DataFrame:
    """Ties among uint8 [images, side, side, 3]: the rows `first` and `second`, and their `strength`.

    With `rows`, only those images' ties are looked for.
    """
    active = np.arange(len(images)) if rows is None else rows
    if len(images) < 2 or not len(active):
        return no_ties()
    with ExitStack() as stack:
        thumbs = stack.enter_context(spilled(map(thumbnails, blocks(images))))
        coarse = {side: stack.enter_context(spilled(_coarse_maps(thumbs, side))) for side in COARSE_LEVELS}
        return _search(CandidateIndex(thumbs), _Verifier(thumbs, coarse), active)


def no_ties() -> pd.DataFrame:
    return pd.DataFrame({"first": np.empty(0, int), "second": np.empty(0, int), "strength": np.empty(0, np.float32)})


def _coarse_maps(thumbs: Store, side: int) -> Iterator[np.ndarray]:
    return (band_pass(block, side, 0.6, 2.5).half().numpy() for block in blocks(thumbs))


def _search(index: CandidateIndex, verify: _Verifier, active: np.ndarray) -> pd.DataFrame:
    """A frame's best matches are its neighbours, so a set that has grown looks again, beyond itself."""
    ties, tied = no_ties(), np.arange(len(index.thumbs))
    for count in CANDIDATES:
        parts = chunks(torch.from_numpy(active), SEARCHED_TOGETHER)
        searches = (index.search(rows, torch.from_numpy(tied), count) for rows in parts)
        ties = pd.concat([ties, *map(verify, track(searches, len(parts), "finding retakes"))], ignore_index=True)
        grown = components(tied, ties[ties.strength >= SURE])
        active = np.flatnonzero(np.bincount(grown)[grown] > np.bincount(tied)[tied])
        tied = grown
    return ties.round({"strength": 3})


class _Verifier:
    """Aligns pairs from coarse to fine. Most drop out while they are still cheap."""

    def __init__(self, thumbs: Store, coarse: dict[int, Store]) -> None:
        self.thumbs, self.coarse, self.texture = thumbs, coarse, Texture(thumbs)

    def __call__(self, pairs: Pairs) -> pd.DataFrame:
        for side, most in COARSE_LEVELS.items():
            pairs, coarse = _refine(pairs, self.coarse[side], lambda maps: torch.from_numpy(maps).float(), steps=3)
            ranks = pd.Series(coarse.numpy()).groupby(pairs.sources.numpy()).rank(method="first", ascending=False)
            kept = (coarse >= MIN_COARSE) & torch.tensor(ranks.to_numpy() <= most)
            pairs, coarse = Pairs(*(part[kept] for part in pairs)), coarse[kept]
        pairs, fine = _refine(pairs, self.thumbs, self.texture, steps=2)
        # A smooth picture has little fine detail to agree in, so a very close coarse match counts too.
        strength = fine + CLOSE_WEIGHT * (coarse - CLOSE).clamp(min=0)
        found = pd.DataFrame({"first": pairs.sources.numpy(), "second": pairs.targets.numpy()})
        return found.assign(strength=strength.numpy())[strength.numpy() >= LIKELY]


def _refine(pairs: Pairs, maps: Store, prepare: Callable[[np.ndarray], Tensor], steps: int) -> tuple[Pairs, Tensor]:
    """The pairs with better warps, and how well each agrees. Batches are small enough to stay in the CPU's cache."""
    warps, agreement = pairs.warps.clone(), torch.empty(len(pairs.warps))
    size = PIXELS_PER_BATCH // maps.shape[-1] ** 2
    for start in range(0, len(warps), size):
        batch = slice(start, start + size)
        sources = prepare(maps[pairs.sources[batch].numpy()])
        targets = prepare(maps[pairs.targets[batch].numpy()])
        warps[batch], agreement[batch] = align(sources, targets, warps[batch], steps)
    return pairs._replace(warps=warps), agreement
