"""Find the images and the label tables under a folder."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from ststorm.data.decode import FORMATS
from ststorm.errors import InputError

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff"} | {".bmp", ".gif", ".heic", ".heif"}
)
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".ndjson", ".json", ".txt"})
INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))  # padding from exports, and strays from pasting
CLUTTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "Thumbs.db", "desktop.ini")


def tidy(text: str) -> str:
    """One spelling for text that looks the same: macOS stores accents apart from letters."""
    return unicodedata.normalize("NFC", " ".join(text.translate(INVISIBLE).split()))


def fold(text: str) -> str:
    return tidy(text).casefold()


def suffix(name: Path | str) -> str:
    return os.path.splitext(name)[1].lower()


def walk(root: Path) -> Iterator[str]:
    """Every visible file, as a relative POSIX path in a fixed order. Links are followed."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder")
    yield from _walk(root, "", frozenset())


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[str]:
    real = folder.resolve()
    if real in above:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"cannot list {folder}: {error.strerror}") from error
    for entry in entries:
        if entry.name.startswith((".", "~$")) or entry.name in CLUTTER:
            continue
        if entry.is_dir():
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", above | {real})
        elif entry.is_file() or entry.is_symlink():  # a dead link is reported when it is read
            yield prefix + entry.name


def find_files(root: Path) -> tuple[list[str], list[str]]:
    """Relative paths of the images, and of the files that may be label tables."""
    images, tables = [], []
    for path in walk(root):
        if is_image(os.path.join(root, path)):
            images.append(path)
        elif suffix(path) in TABLE_SUFFIXES:
            tables.append(path)
    if garbled := [path for path in images if path != path.encode(errors="replace").decode()]:
        raise InputError(f"the name {garbled[0]!a} is not UTF-8, nor are {len(garbled) - 1} others: rename them")
    if not images:
        raise InputError(f"{root} holds no JPEG, PNG, WebP, TIFF, BMP, GIF or HEIC image")
    return images, tables


def is_image(path: Path | str) -> bool:
    """By its name, or else by its first bytes."""
    if suffix(path) in IMAGE_SUFFIXES:
        return True
    try:
        Image.open(path, formats=FORMATS).close()
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
    return True
