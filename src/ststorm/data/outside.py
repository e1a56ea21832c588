"""Pictures from outside the data set, which must not bring its held-out images back in."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np

from ststorm.data.decode import NO_MARGINS
from ststorm.data.decode_cache import DecodeCache
from ststorm.data.duplicates import find_duplicates
from ststorm.data.files import find_files
from ststorm.data.store import open_store, read_blocks
from ststorm.errors import InputError


def is_copy(images: Iterable[np.ndarray], originals: Iterable[np.ndarray]) -> np.ndarray:
    """For each of `images`, whether it shows one of `originals`. Both come in blocks."""
    sizes = []

    def counted() -> Iterable[np.ndarray]:
        for block in originals:
            sizes.append(len(block))
            yield block

    pictures = find_duplicates(chain(counted(), images))
    return pictures[sum(sizes) :] < sum(sizes)


def read_styles(folder: Path, count: int, store: Path, held_out: np.ndarray, cache_folder: Path) -> np.ndarray:
    """Up to `count` of the folder's pictures, as uint8 [n, side, side, 3]."""
    paths, _ = find_files(folder)
    cache = DecodeCache(cache_folder, open_store(store).shape[1], NO_MARGINS)
    results = cache.add([folder / path for path in np.random.default_rng(0).permutation(paths)[: 2 * count]])
    blocks = list(cache.read([sha for sha in results if isinstance(sha, str)]))
    if not blocks or (leaks := is_copy(blocks, read_blocks(store, held_out))).all():
        raise InputError(f"stylize.styles: every picture in {folder} is unreadable or a held-out image")
    return np.concatenate(blocks)[~leaks][:count]
