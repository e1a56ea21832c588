"""Find the images and the label tables under a folder."""

import fnmatch
import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from ststorm.data.decode import FORMATS, FORMATS_WITH_SIGNATURE
from ststorm.errors import InputError

IMAGE_SUFFIXES = frozenset({".mpo"} | {name for name, kind in Image.registered_extensions().items() if kind in FORMATS})
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet", ".jsonl", ".ndjson", ".json", ".xml"})
INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))  # padding from exports, and strays from pasting
CLUTTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "Thumbs.db", "desktop.ini")


@dataclass
class Listing:
    """Everything under a folder, as relative POSIX paths in a fixed order."""

    images: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)  # files that may hold labels
    others: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)  # a hidden folder is one entry


def tidy(text: str) -> str:
    """One spelling for text that looks the same: macOS stores accents apart from letters."""
    return unicodedata.normalize("NFC", " ".join(text.translate(INVISIBLE).split()))


def fold(text: str) -> str:
    return tidy(text).casefold()


def suffix(name: Path | str) -> str:
    return os.path.splitext(name)[1].lower()


def printable(path: Path | str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def walk(root: Path) -> Iterator[str]:
    """Every visible file, as a relative POSIX path in a fixed order. Links are followed."""
    return (path for path, is_hidden in _walk(root, "", frozenset()) if not is_hidden)


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[tuple[str, bool]]:
    real = folder.resolve()
    if real in above:
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"cannot list {folder}: {error.strerror}") from error
    for entry in entries:
        if entry.name.startswith((".", "~$")) or entry.name in CLUTTER:
            yield prefix + entry.name, True
        elif entry.is_dir():
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", above | {real})
        elif entry.is_file() or entry.is_symlink():  # a dead link is reported when it is read
            yield prefix + entry.name, False


def list_files(root: Path) -> Listing:
    listing = Listing()
    for path, is_hidden in _walk(root, "", frozenset()):
        if is_hidden:
            listing.hidden.append(path)
        elif suffix(path) in TABLE_SUFFIXES:
            listing.tables.append(path)
        elif is_image(os.path.join(root, path)):
            listing.images.append(path)
        else:
            listing.others.append(path)
    if garbled := [path for path in listing.images if path != path.encode(errors="replace").decode()]:
        raise InputError(f"the name {garbled[0]!a} is not UTF-8, nor are {len(garbled) - 1} others: rename them")
    if not listing.images:
        example = f", only files such as {printable(listing.others[0])}" if listing.others else ""
        raise InputError(f"{root} holds no JPEG, PNG or other image that Pillow reads{example}")
    return listing


def find_files(root: Path) -> tuple[list[str], list[str]]:
    """Relative paths of the images, masks among them, and of the files that may be label tables."""
    listing = list_files(root)
    return listing.images, listing.tables


def is_image(path: Path | str) -> bool:
    """By its name, or else by its first bytes."""
    if suffix(path) in IMAGE_SUFFIXES:
        return True
    try:
        Image.open(path, formats=FORMATS_WITH_SIGNATURE).close()
    except OSError, ValueError, Image.DecompressionBombError:
        return False
    return True


def matcher(globs: Sequence[str]) -> Callable[[str], bool]:
    """Whether a path, or a folder on it, fits one of `globs`. One with no slash fits a name at any depth."""
    if not globs:
        return lambda path: False
    forms = set()
    for glob in globs:
        glob = fold(glob).replace("\\", "/").rstrip("/")
        anchored = "/" + glob.removeprefix("./").lstrip("/") if "/" in glob else f"*/{glob}"
        forms |= {anchored, anchored.replace("/**/", "/")}  # `**` may stand for no folder at all
    pattern = re.compile("|".join(fnmatch.translate(f"{form}/*") for form in forms))
    return lambda path: bool(pattern.match(f"/{fold(path)}/"))
