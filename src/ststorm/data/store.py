"""The packed image store: one .npy file of decoded images, mapped rather than loaded."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

BLOCK = 256  # images handled at a time


def open_store(path: Path) -> np.ndarray:
    """uint8 [images, side, side, 3], read from disk as needed."""
    return np.load(path, mmap_mode="r")


def read_blocks(path: Path, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Each block maps the store afresh, so that a pass over it does not stay in memory."""
    for part in chunks(rows, 4 * BLOCK):
        yield open_store(path)[part]


def write_store(path: Path, shape: tuple[int, ...], blocks: Iterable[np.ndarray]) -> None:
    """Stream `blocks` into a .npy file, so that memory does not grow with the data."""
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
        for block in blocks:
            file.write(block.tobytes())


def chunks(rows: Any, size: int) -> list:
    """Consecutive slices of a list, an array or a tensor."""
    return [rows[start : start + size] for start in range(0, len(rows), size)]
