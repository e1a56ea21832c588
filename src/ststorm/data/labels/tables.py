"""Read a label file of any supported format into columns of text; "" is a missing value."""

import csv
import io
import json
import re
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from ststorm.data.files import IMAGE_SUFFIXES, TABLE_SUFFIXES, fold, suffix, tidy
from ststorm.data.labels.matching import ImageIndex
from ststorm.errors import InputError

FILE_HEADING = re.compile(
    r"(image|img|file|photo|picture|frame|isic)?[-_ ]?(file)?[-_ ]?(name|path|id|file|)s?"
)
WEATHER_BOOKKEEPING = ("image_name", "id")


class NotALabelTable(InputError):
    """The file is readable, but it does not name any of the images."""


def read_table(path: Path, images: ImageIndex) -> pd.DataFrame:
    """`attrs` may hold the "tasks" and "group" columns that the format itself defines."""
    kind = suffix(path.name)
    if kind not in TABLE_SUFFIXES:
        raise InputError(f"{path.name}: label files end in {', '.join(sorted(TABLE_SUFFIXES))}")
    try:
        if kind == ".parquet":
            table = pd.read_parquet(path)
            return _as_text(table.reset_index() if any(table.index.names) else table)
        if kind == ".xlsx":
            return _from_workbook(path, images)
        text = path.read_text(encoding="utf-8-sig")
        if kind in (".jsonl", ".ndjson"):
            return _from_records(
                [json.loads(line) for line in text.split("\n") if line.strip()], path
            )
        if kind == ".json":
            return _from_json(json.loads(text), path)
        return _from_grid(_split_cells(text, images, path), images, path)
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text: save it as UTF-8 or as .xlsx") from None
    except (OSError, ValueError, csv.Error, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path.name}: {error}") from error


def classes_file(labels: Path) -> Path | None:
    """The list of classes that the Weather-MultiTask annotation tool writes beside its labels."""
    found = [path for path in labels.parent.glob("*.json") if "classes" in fold(path.stem)]
    own = [path for path in found if path.stem.startswith(labels.stem)] or found
    return own[0] if len(own) == 1 and suffix(labels.name) == ".json" and own[0] != labels else None


def _cell(value: Any) -> str:
    if (
        value is None
        or value is pd.NA
        or value is pd.NaT
        or (isinstance(value, float) and value != value)
    ):
        return ""
    # A column of whole numbers with gaps is saved as 1.0, 2.0.
    return re.sub(r"^(-?\d+)\.0$", r"\1", tidy(str(value)))


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(object).map(_cell).rename(columns=_cell)


def _from_workbook(path: Path, images: ImageIndex) -> pd.DataFrame:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, keep_default_na=False)
    grids = {name: _as_text(sheet).to_numpy().tolist() for name, sheet in sheets.items()}
    useful = [name for name, grid in grids.items() if _first_image_cell(grid, images)]
    if len(useful) > 1:
        raise InputError(f"{path.name}: the sheets {useful} all name images; keep one per file")
    return _from_grid(grids[useful[0]] if useful else [], images, path)


def _split_cells(text: str, images: ImageIndex, path: Path) -> list[list[str]]:
    """Cut at whichever delimiter sets the images' names apart."""
    for delimiter in sorted(",;\t|", key=text[:100_000].count, reverse=True):
        if delimiter in text:
            rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True))
            grid = [[_cell(cell) for cell in row] for row in rows]
            found = _first_image_cell(grid, images)
            if found and len(grid[found[0]]) > 1:
                if text.count('"') % 2 and any("\n" in cell for row in rows for cell in row):
                    raise InputError(f"{path.name}: a quotation mark is never closed")
                return grid
    lines = [tidy(line) for line in text.splitlines()]
    after_extension = re.compile(rf"(.+(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})) (.+)", re.I)
    return [
        list(match.groups()) if (match := after_extension.fullmatch(line)) else line.rsplit(" ", 1)
        for line in lines
    ]


def _first_image_cell(grid: list[list[str]], images: ImageIndex) -> tuple[int, int] | None:
    for line, row in enumerate(grid):
        named = [column for column, cell in enumerate(row) if cell and images.find(cell)]
        if named:
            return line, max(named, key=lambda column: len(row[column]))
    return None


def _from_grid(grid: list[list[str]], images: ImageIndex, path: Path) -> pd.DataFrame:
    """Find the header, which may lie below a title, or be absent from a `path label` list."""
    found = _first_image_cell(grid, images)
    if not found:
        start = next((", ".join(row) for row in grid if any(row)), "")[:200]
        raise NotALabelTable(
            f"no column of {path.name} names any of the images; it begins: {start}"
        )
    first, column = found
    above = [
        line
        for line in range(first)
        if sum(map(bool, grid[line])) > 1 and any(grid[line][column : column + 1])
    ]
    headings = [line for line in above if FILE_HEADING.fullmatch(fold(grid[line][column]))] or [
        line for line in above if not re.search(r"\d\d|[./\\]", grid[line][column])
    ]
    if headings:
        start_line, header = headings[-1] + 1, grid[headings[-1]]
    elif len(grid[first]) == 2:
        start_line, header = 0, ["path", "label"] if column == 0 else ["label", "path"]
    else:
        raise InputError(f"{path.name} needs a header row that names its columns")
    for number, row in enumerate(grid[start_line:], start_line + 1):
        if any(row[len(header) :]):
            raise InputError(
                f"{path.name}, row {number}: {len(row)} cells under {len(header)} headings"
            )
    repeated = [name for name, count in Counter(map(fold, header)).items() if name and count > 1]
    if repeated:
        raise InputError(f"{path.name} has two columns called {repeated[0]!r}")
    rows = [
        (row + [""] * len(header))[: len(header)]
        for row in grid[start_line:]
        if any(row) and row != header
    ]
    return pd.DataFrame(rows, columns=header, dtype=str).drop(columns="", errors="ignore")


def _from_records(records: Any, path: Path) -> pd.DataFrame:
    if not (
        isinstance(records, list) and records and all(isinstance(row, dict) for row in records)
    ):
        raise NotALabelTable(f"{path.name} is not a list of records, one per image")
    return _as_text(pd.DataFrame(records, dtype=object))


def _from_json(document: Any, path: Path) -> pd.DataFrame:
    if isinstance(document, dict) and all(
        isinstance(value, str | int) for value in document.values()
    ):
        return _from_records(
            [{"path": key, "label": value} for key, value in document.items()], path
        )
    if isinstance(document, dict) and all(isinstance(value, dict) for value in document.values()):
        return _from_weather_clips(document, path)
    if isinstance(document, list) and all(
        isinstance(row, dict) and "name" in row for row in document
    ):
        attributes = [row.get("attributes") or {} for row in document]
        if any(attributes):  # BDD100K, where "undefined" means not labelled
            records = [
                {"name": row["name"], **own} for row, own in zip(document, attributes, strict=True)
            ]
            table = _from_records(records, path).replace("undefined", "")
            table.attrs["tasks"] = list(table.columns[1:])
            return table
    return _from_records(document, path)


def _from_weather_clips(clips: dict[str, dict[str, Any]], path: Path) -> pd.DataFrame:
    """Weather-MultiTask: {clip: {file name: record}}."""
    table = _from_records([record for clip in clips.values() for record in clip.values()], path)
    table = table.drop(
        columns=[name for name in WEATHER_BOOKKEEPING if name in table and "image_path" in table]
    )
    table["folder"] = [name for name, clip in clips.items() for _ in clip]
    tasks = [name for name in table if name not in ("image_path", "folder")]
    if listing := classes_file(path):
        classes = json.loads(listing.read_text(encoding="utf-8-sig"))
        tasks = [task for task in classes if task in table]
        for task in tasks:
            spelling = {"": ""} | {fold(str(name)): _cell(name) for name in classes[task]}
            if unknown := set(table[task].map(fold)) - set(spelling):
                raise InputError(
                    f"{path.name}: {task} is {min(unknown)!r}, which {listing.name} lacks"
                )
            table[task] = table[task].map(fold).map(spelling)
    table.attrs.update(tasks=tasks, group="folder")
    return table
