"""Every label file becomes columns of text, in which "" is a missing value."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ststorm.data.files import tidy
from ststorm.errors import InputError

FILE_HEADING = re.compile(r"(image|img|file|photo|picture|frame|isic)?[-_ ]?(file)?[-_ ]?(name|path|id|file|)s?|fname")
IMAGE_WORD = re.compile(r"image|img|file|photo|picture|name", re.I)
TAG_SEPARATOR = ";"
GUARD = re.compile(r"^'(?=\s*[-=+@])")  # it keeps a spreadsheet from running the cell
WHOLE_NUMBER = re.compile(r"-?\d+\.0")


class NotALabelTable(InputError):
    """The file is readable, but it does not label these images."""


@dataclass
class LabelTable:
    cells: pd.DataFrame
    tasks: list[str] = field(default_factory=list)  # where the format itself says which columns they are
    group: str | None = None
    flags: list[str] = field(default_factory=list)  # one-hot columns that were made one task
    is_export: bool = False  # written by a labelling tool, so it holds labels whatever it is called
    has_header: bool = True  # else the headings are ours, and say nothing


def cell_text(value: Any) -> str:
    if isinstance(value, list | np.ndarray):  # tags; or vectors and boxes, which are no labels
        are_tags = all(isinstance(item, str | int | np.integer) for item in value)
        return TAG_SEPARATOR.join(map(cell_text, value)) if are_tags else ""
    if not isinstance(value, str) and (isinstance(value, dict | bytes) or pd.isna(value) is True):
        return ""
    text = GUARD.sub("", tidy(str(value)))
    # A column of whole numbers with gaps is saved as 1.0, 2.0.
    return text[:-2] if WHOLE_NUMBER.fullmatch(text) else text


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(object).map(cell_text).rename(columns=cell_text)


def filled(values: pd.Series) -> pd.Series:
    return values[values != ""]
