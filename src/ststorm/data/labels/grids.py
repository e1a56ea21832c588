"""Label files made of rows and cells: delimited text, `path label` lists and workbooks."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

import pandas as pd

from ststorm.data.files import IMAGE_SUFFIXES, fold, tidy
from ststorm.data.labels.cells import FILE_HEADING, NotALabelTable, as_text, cell_text
from ststorm.data.labels.matching import ImageIndex
from ststorm.errors import InputError

NAMES_TRIED = 100


def read_delimited(text: str, images: ImageIndex, path: Path) -> pd.DataFrame:
    return _from_grid(_split_cells(text, images, path), images, path)


def read_workbook(path: Path, images: ImageIndex) -> pd.DataFrame:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, keep_default_na=False)
    grids = {name: as_text(sheet).to_numpy().tolist() for name, sheet in sheets.items()}
    useful = [name for name, grid in grids.items() if _first_image_cell(grid, images)]
    if len(useful) > 1:
        raise InputError(f"{path.name}: the sheets {useful} all name images; keep one per file")
    return _from_grid(grids[useful[0]] if useful else [], images, path)


def _split_cells(text: str, images: ImageIndex, path: Path) -> list[list[str]]:
    """Cut at whichever delimiter sets the images' names apart."""
    for delimiter in sorted(",;\t|", key=text[:100_000].count, reverse=True):
        if delimiter in text:
            rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True))
            grid = [[cell_text(cell) for cell in row] for row in rows]
            found = _first_image_cell(grid, images)
            if found and len(grid[found[0]]) > 1:
                if text.count('"') % 2 and any("\n" in cell for row in rows for cell in row):
                    raise InputError(f"{path.name}: a quotation mark is never closed")
                return grid
    lines = [tidy(line) for line in text.splitlines()]
    alone = [[line.strip('"')] for line in lines]
    named = [bool(images.find(line)) for (line,) in alone[:NAMES_TRIED] if line]
    if any(named) and (2 * sum(named) >= len(named) or not any(" " in line for line in lines[1:])):  # names alone
        return alone
    after_extension = re.compile(rf"(.+(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})) (.+)", re.I)
    return [
        list(match.groups()) if (match := after_extension.fullmatch(line)) else line.rsplit(" ", 1) for line in lines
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
        start = next((", ".join(row) for row in grid if any(row)), "(it is empty)")[:200]
        raise NotALabelTable(f"no column of {path.name} names any of the images; it begins: {start}")
    first, column = found
    if all(sum(map(bool, row)) < 2 for row in grid):
        names = [cell for row in grid for cell in row if cell]
        has_heading = not images.find(names[0]) and not re.search(r"\d\d|[./\\]", names[0])
        return pd.DataFrame({"path": names[has_heading:]}, dtype=str)
    above = [line for line in range(first) if sum(map(bool, grid[line])) > 1 and any(grid[line][column : column + 1])]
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
            raise InputError(f"{path.name}, row {number}: {len(row)} cells under {len(header)} headings")
    repeated = [name for name, count in Counter(map(fold, header)).items() if name and count > 1]
    if repeated:
        raise InputError(f"{path.name} has two columns called {repeated[0]!r}")
    rows = [(row + [""] * len(header))[: len(header)] for row in grid[start_line:] if any(row) and row != header]
    return pd.DataFrame(rows, columns=header, dtype=str).drop(columns="", errors="ignore")
