"""Run `Spots` over a project's own files: whole at the encoder's size, and in detail."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ststorm.data.batches import ImageSet
from ststorm.data.decode import decode, store_side
from ststorm.data.store import chunks
from ststorm.encoders.base import PATCHES, Encoder
from ststorm.encoders.features import extract
from ststorm.encoders.patches import PatchCache, PatchReader
from ststorm.encoders.spots import Spots
from ststorm.hardware import Hardware
from ststorm.training.ordinary import MAX_PICTURES, Patches, kept_patches, learn_spots

MAX_WHOLE, MAX_WHOLE_PIXELS = 200, 200 * 128**2  # pictures to learn from, and as many again to set the limit
MIN_HELD_OUT = 100  # with fewer, their highest percentile is mostly luck


@dataclass
class Originals:
    """The files behind the store's rows. Rows are in order of hash, so the first few are a fair sample."""

    root: Path
    names: np.ndarray
    shas: np.ndarray
    margins: Sequence[float]
    training: np.ndarray  # rows
    validation: np.ndarray

    def files(self, rows: np.ndarray) -> list[Path]:
        return [self.root / name for name in self.names[rows]]

    def divided(self) -> tuple[np.ndarray, np.ndarray]:
        return hold_out_enough(self.training, self.validation)


def hold_out_enough(training: np.ndarray, validation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows to learn what is familiar from, and rows to set its limit by."""
    if len(validation) < MIN_HELD_OUT and len(training) >= 10:
        return np.delete(training, np.s_[::5]), np.concatenate([validation, training[::5]])
    return training, validation


def learn_whole(encoder: Encoder, originals: Originals, size: int, hardware: Hardware) -> Spots:
    """From the patches that the encoder sees anyway, so that using it costs a model next to nothing."""

    def patches(rows: np.ndarray) -> list[Patches]:
        files = originals.files(rows[: min(MAX_WHOLE, max(50, MAX_WHOLE_PIXELS // size**2))])
        if not len(files):
            return []
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            pixels = np.stack(list(pool.map(lambda file: decode(file, store_side(size), originals.margins), files)))
        found = extract(encoder, [ImageSet(pixels)], size, hardware, [PATCHES])[PATCHES]
        return list(found.flatten(1, 2)[:, None].numpy())

    training, held_out = originals.divided()
    return learn_spots(patches(training), patches(held_out))


class Detail:
    """Any rows' patches, encoded when first asked for."""

    def __init__(self, originals: Originals, cache: PatchCache) -> None:
        self.originals, self.cache = originals, cache

    def __getitem__(self, rows: np.ndarray) -> Pictures:
        self.cache.encode(self.originals.files(rows), self.originals.shas[rows].tolist())
        return Pictures(self.cache, self.originals.shas[rows])

    def learn(self) -> Spots:
        training, held_out = self.originals.divided()
        return learn_spots(self[training[:MAX_PICTURES]], self[held_out[: 2 * MAX_WHOLE]])

    def spots(self, spots: Spots, rows: np.ndarray) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
        """Some of the rows at a time, with their features."""
        self[rows]  # all at once, so that there is one count of the time left
        for part in chunks(rows, 512):
            yield part, spots(kept_patches(spots, self[part]))


@dataclass
class Pictures(Sequence):
    """Each is opened only while it is used, since a process may hold few files open."""

    cache: PatchCache
    shas: np.ndarray

    def __len__(self) -> int:
        return len(self.shas)

    def __getitem__(self, place: int) -> Patches:  # type: ignore[override]
        return self.cache[self.shas[place]]


@contextmanager
def in_detail(
    encoder: Encoder, originals: Originals, image_size: int, size: int, hardware: Hardware, cache: Path | None
) -> Iterator[Detail]:
    """With no `cache`, patches are forgotten afterwards: those of a trained network would never be asked for again."""
    with torch.no_grad():
        reader = PatchReader(hardware.place(encoder).eval(), image_size, size, originals.margins, hardware)
    with tempfile.TemporaryDirectory() as scratch:
        yield Detail(originals, PatchCache(reader, cache or Path(scratch)))
