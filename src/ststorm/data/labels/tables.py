"""Read a label file of any supported format."""

import csv
import json
import zipfile
from pathlib import Path

import pandas as pd

from ststorm.data.files import TABLE_SUFFIXES, suffix
from ststorm.data.labels.cells import as_text
from ststorm.data.labels.grids import read_delimited, read_workbook
from ststorm.data.labels.matching import ImageIndex
from ststorm.data.labels.records import read_json, read_records
from ststorm.errors import InputError


def read_table(path: Path, images: ImageIndex) -> pd.DataFrame:
    """`attrs` may hold the "tasks" and "group" columns that the format itself defines."""
    kind = suffix(path.name)
    if kind not in TABLE_SUFFIXES:
        raise InputError(f"{path.name}: label files end in {', '.join(sorted(TABLE_SUFFIXES))}")
    try:
        if kind == ".parquet":
            table = pd.read_parquet(path)
            return as_text(table.reset_index() if any(table.index.names) else table)
        if kind == ".xlsx":
            return read_workbook(path, images)
        text = path.read_text(encoding="utf-8-sig")
        if kind in (".jsonl", ".ndjson"):
            return read_records([json.loads(line) for line in text.split("\n") if line.strip()], path)
        if kind == ".json":
            return read_json(json.loads(text), path)
        return read_delimited(text, images, path)
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text: save it as UTF-8 or as .xlsx") from None
    except (OSError, ValueError, csv.Error, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path.name}: {error}") from error
