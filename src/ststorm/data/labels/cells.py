"""Every label file becomes columns of text, in which "" is a missing value."""

import re
from typing import Any

import pandas as pd

from ststorm.data.files import tidy
from ststorm.errors import InputError

FILE_HEADING = re.compile(r"(image|img|file|photo|picture|frame|isic)?[-_ ]?(file)?[-_ ]?(name|path|id|file|)s?")


class NotALabelTable(InputError):
    """The file is readable, but it does not name any of the images."""


def cell_text(value: Any) -> str:
    if pd.isna(value) is True:  # for a list, it gives a list
        return ""
    # A column of whole numbers with gaps is saved as 1.0, 2.0.
    return re.sub(r"^(-?\d+)\.0$", r"\1", tidy(str(value)))


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(object).map(cell_text).rename(columns=cell_text)
