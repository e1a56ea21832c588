"""The features of each patch of a picture, read at its own shape a few tiles at a time."""

import hashlib
import inspect
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import timm
import torch
from torch import Tensor

from ststorm.data import decode
from ststorm.data.augment import as_float
from ststorm.data.decode import Source
from ststorm.data.store import chunks
from ststorm.data.tiles import Tiling, decode_tiles
from ststorm.encoders.base import PATCHES, Encoder
from ststorm.encoders.features import batch_size
from ststorm.encoders.weights import plain_weights
from ststorm.hardware import Hardware
from ststorm.networks.backbone import Backbone
from ststorm.progress import track

PIXELS_AT_ONCE, PICTURES_AT_ONCE = 2**24, 128  # decoded together, so that tiles of one shape share a batch


class Tile(NamedTuple):
    picture: int  # its place among the sources
    grid: tuple[int, int]  # that picture's rows and columns of tiles
    place: tuple[int, int]
    patches: Tensor  # [height, width, channels], on the CPU


class PatchReader:
    def __init__(
        self, encoder: Encoder, image_size: int, size: int, margins: Sequence[float], hardware: Hardware
    ) -> None:
        """`size` is the longest side that a picture is read at."""
        self.encoder, self.margins, self.hardware = encoder, margins, hardware
        self.tiling = Tiling(min(image_size, size), size, *encoder.tile_sides(image_size))

    def groups(self, sources: list) -> list[list]:
        """As many at a time as `tiles` should be given."""
        return chunks(sources, min(PICTURES_AT_ONCE, max(1, PIXELS_AT_ONCE // self.tiling.most**2)))

    @torch.no_grad()
    def tiles(self, sources: list[Source]) -> Iterator[Tile]:
        """In no particular order."""
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            pictures = list(pool.map(lambda source: decode_tiles(source, self.tiling, self.margins), sources))
        by_shape: dict[tuple, list] = defaultdict(list)
        for number, picture in enumerate(pictures):
            by_shape[picture.shape[2:4]] += [(number, place) for place in np.ndindex(picture.shape[:2])]
        for (height, width), members in by_shape.items():
            for batch in chunks(members, batch_size(round((height * width) ** 0.5), self.hardware)):
                pixels = torch.from_numpy(np.stack([pictures[number][place] for number, place in batch]))
                found = self.hardware.encode(self.encoder, as_float(self.hardware.upload(pixels)), [PATCHES])[PATCHES]
                for (number, place), patches in zip(batch, found.float().cpu(), strict=True):
                    yield Tile(number, pictures[number].shape[:2], place, patches)


class PatchCache:
    """A file for each picture, named by its content, so that no network reads one twice."""

    def __init__(self, reader: PatchReader, folder: Path) -> None:
        self.reader, self.folder = reader, folder / f"patches-{_recipe(reader)}"

    def encode(self, files: Sequence[Path], shas: Sequence[str]) -> None:
        """Those that the cache lacks."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lacking = {sha: file for sha, file in zip(shas, files, strict=True) if not self._file(sha).exists()}
        groups = self.reader.groups(list(lacking))
        for group in track(groups, len(groups), "reading in detail"):
            drafts = [self.folder / f".{os.getpid()}-{sha}" for sha in group]  # another experiment may be writing
            for tile in self.reader.tiles([lacking[sha] for sha in group]):
                mode, shape = "r+" if any(tile.place) else "w+", (*tile.grid, *tile.patches.shape)
                np.lib.format.open_memmap(drafts[tile.picture], mode, np.float16, shape)[tile.place] = tile.patches
            for sha, draft in zip(group, drafts, strict=True):
                draft.replace(self._file(sha))

    def __getitem__(self, sha: str) -> np.ndarray:
        """float16 [tiles, patches, channels], which stays on disk until it is used."""
        stored = np.load(self._file(sha), mmap_mode="r")
        return stored.reshape(stored.shape[0] * stored.shape[1], -1, stored.shape[-1])

    def _file(self, sha: str) -> Path:
        return self.folder / f"{sha}.npy"


def _recipe(reader: PatchReader) -> str:
    """A name for all that decides the patches, apart from the files."""
    settings = reader.tiling, list(reader.margins), reader.hardware.precision, timm.__version__
    digest = hashlib.sha256(repr(settings).encode())
    for code in (decode, Tiling, Backbone):
        digest.update(Path(inspect.getfile(code)).read_bytes())
    for weights in plain_weights(reader.encoder.patch_network()).values():
        digest.update(weights.numpy().tobytes())
    return digest.hexdigest()[:16]
