"""CSV files in which users' text stays text."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

FORMULA = re.compile(r"^(?![-+]?\d+(?:\.\d+)?$)(?=\s*[-=+@]|[\t\r])")  # a plain number is none


def write_csv(path: Path, blocks: Iterable[pd.DataFrame]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, block in enumerate(blocks):
            safe = block.apply(lambda cells: cells.map(_as_text, "ignore") if cells.dtype.kind == "O" else cells)
            safe.rename(columns=_as_text).to_csv(file, header=number == 0, index=False, float_format="%.6f")


def _as_text(cell: str) -> str:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first."""
    return FORMULA.sub("'", cell)
