"""Sort a folder's files into samples, masks, tables, and what is left out and why."""

import posixpath
from dataclasses import dataclass
from pathlib import Path

from ststorm.config import DataParams
from ststorm.data.files import list_files, matcher, printable, suffix
from ststorm.data.labels.given import GIVEN
from ststorm.data.labels.masks import find_masks
from ststorm.errors import InputError

OLD_WORKBOOKS = (".xls", ".ods", ".numbers")


@dataclass
class Selection:
    samples: list[str]
    masks: dict[str, str]  # mask: its photograph, or ""
    tables: list[str]
    excluded: list[str]  # images
    left_out: dict[str, str]  # every file that is no sample, mask or table: why


def select_files(root: Path, data: DataParams) -> Selection:
    listing = list_files(root)
    is_excluded, is_included = matcher(data.exclude), matcher(data.include)
    left_out = {path: "hidden or system files" for path in listing.hidden if path not in (".source", GIVEN)}  # ours
    left_out |= {path: _unknown_kind(path) for path in listing.others}
    left_out |= {path: "not matching data.include" for path in listing.images if data.include and not is_included(path)}
    left_out |= {path: "matching data.exclude" for path in listing.images + listing.tables if is_excluded(path)}

    masks = find_masks(root, listing.images)  # among all images: without its photograph, a mask is hard to tell
    left_out |= {mask: left_out[photograph] for mask, photograph in masks.items() if photograph in left_out}
    samples = [path for path in listing.images if path not in masks and path not in left_out]
    if not samples:
        raise InputError(f"data.include and data.exclude leave none of the images, such as {listing.images[0]}")

    stems = {_stem(path) for path in listing.images}
    sidecars = [path for path in listing.tables if _stem(path) in stems and path not in left_out]
    if len(sidecars) > 1:  # labels.csv may lie beside a chart called labels.png
        left_out |= dict.fromkeys(sidecars, "captions or shapes of single images, which are not read")
    return Selection(
        samples=samples,
        masks={mask: photograph for mask, photograph in masks.items() if mask not in left_out},
        tables=[path for path in listing.tables if path not in left_out],
        excluded=[path for path in listing.images if path in left_out],
        left_out={printable(path): why for path, why in left_out.items()},
    )


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _unknown_kind(path: str) -> str:
    if suffix(path) in OLD_WORKBOOKS:
        return "workbooks that must be saved as .xlsx or .csv to be read"
    return "neither images nor tables in a format that is read"
