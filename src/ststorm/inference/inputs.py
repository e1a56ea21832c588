"""Whatever users hand to a model, as named pictures and then as batches of pixels."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from ststorm.data.decode import UnreadableImage, decode
from ststorm.data.files import TABLE_SUFFIXES, is_image, printable, suffix, walk
from ststorm.data.labels.listed import listed_files
from ststorm.data.labels.masks import find_masks
from ststorm.data.store import chunks
from ststorm.errors import InputError
from ststorm.progress import say

type Picture = str | os.PathLike[str] | bytes | Image.Image | np.ndarray | torch.Tensor
type Pictures = Picture | Iterable[Picture]


class Item(NamedTuple):
    name: str  # the path as it was given, or "" for a picture in memory
    source: Path | bytes | Image.Image | np.ndarray | UnreadableImage


class Block(NamedTuple):
    items: list[Item]
    pixels: np.ndarray  # uint8 [images, side, side, 3]; black where there is an error
    errors: list[str]

    @property
    def names(self) -> list[str]:
        return [item.name for item in self.items]


def list_items(pictures: Pictures, root: Path | None = None) -> list[Item]:
    """Folders and tables stand for the images in them. A table's names are looked for under `root`."""
    if isinstance(pictures, str | os.PathLike):
        return _from_path(Path(pictures).expanduser(), root)
    if isinstance(pictures, Image.Image | bytes):
        return [Item("", pictures)]
    if isinstance(pictures, torch.Tensor):
        values = pictures.detach().cpu()
        values = values.float() if values.is_floating_point() else values
        channels_first = values.ndim > 2 and values.shape[-3] in (1, 3, 4)
        return list_items((values.movedim(-3, -1) if channels_first else values).numpy())
    if isinstance(pictures, np.ndarray) and pictures.dtype.kind not in "OUT":
        return [Item("", each) for each in (pictures if pictures.ndim == 4 else [pictures])]
    if not isinstance(pictures, Iterable) or hasattr(pictures, "columns"):
        raise InputError(f"a {type(pictures).__name__} is not a picture: give paths, PIL images, arrays or tensors")
    return [item for each in pictures for item in list_items(each, root)]


def _from_path(path: Path, root: Path | None) -> list[Item]:
    if path.is_dir():
        names = [name for name in walk(path) if is_image(path / name)]
        if not names:
            raise InputError(f"{path} holds no image")
        if masks := find_masks(path, names):
            say(f"Left out {len(masks)} masks, such as {printable(path / next(iter(masks)))}")
        return [Item(printable(path / name), path / name) for name in names if name not in masks]
    if suffix(path.name) in TABLE_SUFFIXES and not is_image(path):
        return [Item(*pair) for pair in listed_files(path, root or path.parent)]
    return [Item(printable(path), path)]


def opened(item: Item) -> Path | bytes | Image.Image:
    if isinstance(item.source, UnreadableImage):
        raise item.source
    return _from_array(item.source) if isinstance(item.source, np.ndarray) else item.source


def _from_array(values: np.ndarray) -> Image.Image:
    shape = values.shape
    if values.ndim == 3 and shape[2] not in (1, 3, 4) and shape[0] in (1, 3, 4):
        values = np.moveaxis(values, 0, -1)
    values = values[..., 0] if values.ndim == 3 and values.shape[2] == 1 else values
    if not values.size or values.ndim not in (2, 3) or values.shape[2:] not in ((), (3,), (4,)):
        raise UnreadableImage(f"an array of shape {shape} is not a picture with 1, 3 or 4 channels")
    white = 1 if values.dtype.kind in "fb" else 65535 if values.dtype == np.uint16 else 255
    if not -1e-4 <= values.min() <= values.max() <= white + 1e-4:
        raise UnreadableImage(f"{values.dtype} values must lie from 0 to {white}, with no normalisation applied")
    return Image.fromarray(values if values.dtype == np.uint8 else np.rint(values * (255 / white)).astype(np.uint8))


def read_blocks(
    items: list[Item], side: int, margins: Sequence[float], size: int, ahead: bool = False
) -> Iterator[Block]:
    """With `ahead`, the next block is decoded while this one is used, and no more than that."""

    def read(item: Item) -> tuple[np.ndarray, str]:
        try:
            return decode(opened(item), side, margins), ""
        except UnreadableImage as error:
            return np.zeros((side, side, 3), np.uint8), str(error)

    parts = chunks(items, size)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        coming = None
        for number, part in enumerate(parts, 1):
            pixels, errors = zip(*(coming or pool.map(read, part)), strict=True)
            coming = pool.map(read, items[number * size : (number + 1) * size]) if ahead else None
            yield Block(part, np.stack(pixels), list(errors))
