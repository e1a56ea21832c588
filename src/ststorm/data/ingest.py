"""Turn a folder into a manifest of readable images, their labels, and what is wrong with them."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ststorm.config import DataParams
from ststorm.data.decode import store_side
from ststorm.data.decoding import decode_files
from ststorm.data.duplicates import find_duplicates
from ststorm.data.labels import columns
from ststorm.data.labels.catalog import Catalog, read_catalog
from ststorm.data.labels.given import read_given, with_given
from ststorm.data.labels.given_splits import given_splits
from ststorm.data.store import Store
from ststorm.errors import InputError


@dataclass
class Ingested:
    """`manifest`, `labels` and the store share their row order; "" is a missing value."""

    manifest: pd.DataFrame  # path, sha, picture (the first row showing it), group, domain, date, given, mask
    labels: pd.DataFrame  # one column per task
    columns: pd.DataFrame  # all that tables and folder names say, for the report's breakdowns
    skipped: dict[str, str]  # path: cause
    catalog: Catalog
    images: Store  # uint8 [images, side, side, 3]
    newly_decoded: int


def ingest(root: Path, data: DataParams, store_folder: Path, cache: Path | None = None) -> Ingested:
    """`cache` is a folder in which to keep what a later run need not work out again."""
    catalog = read_catalog(root, data)
    table = catalog.table
    dates = _dates(table[columns.named(table, data.date, "data.date")]) if data.date else ""
    given = given_splits(table)
    files = [os.path.join(root, path) for path in catalog.paths]
    decoded = decode_files(files, store_folder, store_side(data.image_size), data.margins, cache)
    skipped = {catalog.paths[place]: cause for place, cause in sorted(decoded.failures.items())}
    mask_of = {photograph: mask for mask, photograph in reversed(catalog.masks.items())}  # the first of several
    manifest = pd.DataFrame(
        {
            "path": catalog.paths,
            "group": table[catalog.group] if catalog.group else "",
            "domain": table[catalog.domain] if catalog.domain else "",
            "date": dates,
            "given": given,
            "mask": [mask_of.get(path, "") for path in catalog.paths],
        }
    )
    manifest = manifest.iloc[decoded.places].reset_index(drop=True)
    manifest["sha"] = pd.Series(decoded.shas, dtype=str)
    manifest["picture"] = find_duplicates(decoded.images, cache)
    table, notes = with_given(table.iloc[decoded.places].reset_index(drop=True), manifest.sha, read_given(root))
    catalog.notes += notes
    return Ingested(manifest, table[catalog.tasks], table, skipped, catalog, decoded.images, decoded.new)


def _dates(values: pd.Series) -> pd.Series:
    """YYYY-MM-DD. Only year-first dates are taken, because 01/02/2024 can be read two ways."""
    parts = values.str.extract(r"^((?:19|20)\d\d)(?:[-/._](\d\d?)[-/._](\d\d?)|(\d\d)(\d\d))")
    text = parts[0] + "-" + parts[1].fillna(parts[3]) + "-" + parts[2].fillna(parts[4])
    dates = pd.to_datetime(text, format="%Y-%m-%d", errors="coerce")
    unclear = values[dates.isna() & (values != "")]
    if len(unclear):
        raise InputError(f"{values.name} holds {unclear.iloc[0]!r}: write dates year first, as 2025-06-30")
    return dates.dt.strftime("%Y-%m-%d").fillna("")
