"""Decide which columns are tasks, and which is the domain."""

import re
from collections.abc import Iterable

import pandas as pd

from ststorm.data.files import fold
from ststorm.data.labels.cells import FILE_HEADING, TAG_SEPARATOR, filled
from ststorm.data.labels.given_splits import NO, SPLIT_HEADING, YES, splits_in
from ststorm.data.labels.groups import group_columns, is_id_heading
from ststorm.errors import InputError

MAIN_TASK = re.compile(r"(labels?|class(es)?)([-_ ]?name)?|target|ground[-_ ]?truth")
OTHER_TASK = re.compile(r"dx|diagnosis|category")
CLASS_NUMBER = re.compile(r"(label|class|category|species)[-_ ]?(id|idx|index)")
# Facts about the picture or the person, which nobody means to predict unless they say so.
FACT = re.compile(
    r"age([-_ ].*)?|sex|gender|site|camera.*|locali[sz]ation|date.*|time(stamp)?|width|height|(file[-_ ]?)?size|index"
    r"|url|link|source|licen[cs]e|copyright|credits?|author|photographer|owner|annotator|reviewer|labell?er|folder"
    r"|k?fold|domain|unnamed.*|[xy][-_]?(min|max)|md5|sha\d*|hash|error|confidence|.*[-_ ](at|by|confidence)"
    r"|(.*_)?guess|why|skipped"  # beside the labels in a table of suggestions
)
FREE_TEXT = re.compile(r"(.*[-_ ])?(notes?|comments?|captions?|text|descriptions?|prompts?|titles?|remarks?)")
DECIMAL_OR_DATE = re.compile(r"-?\d*[.,]\d+(e-?\d+)?|\d+[-/.:]\d+[-/.:]\d+.*")
FEW = 10  # distinct values
SENTENCE = 4  # words


def listed(columns: Iterable[str]) -> str:
    return ", ".join(columns) or "none"


def named(table: pd.DataFrame, name: str, key: str) -> str:
    """The column that param `key` names, whatever its letter case."""
    for column in table:
        if fold(column) == fold(name):
            return column
    raise InputError(f"{key} is {name!r}, but the columns are: {listed(table)}")


def domain_column(table: pd.DataFrame) -> str | None:
    return next((column for column in table if fold(column) == "domain"), None)


def label_columns(table: pd.DataFrame) -> list[str]:
    """The columns that are headed like a label and hold some, the main ones first."""
    headed = [column for heading in (MAIN_TASK, OTHER_TASK) for column in table if heading.fullmatch(fold(column))]
    return [column for column in headed if _could_be_classes(table[column]) or _is_first_grades(table[column])]


def _is_first_grades(values: pd.Series) -> bool:
    return 0 < len(filled(values)) <= FEW and not _is_prose(filled(values))


def class_columns(table: pd.DataFrame, folder_labels: pd.Series | None) -> list[str]:
    """The columns that hold classes, under any heading that gives them no other role."""
    free = [column for column in unexplained(table) if _could_be_classes(table[column])]
    by_variety = sorted(free, key=lambda column: table[column].nunique())
    # The plainest column is surely no group, and tells whether the others' values behave like one.
    labels = folder_labels if len(free) < 2 else table[by_variety[0]]
    groups = group_columns(table[free], labels)
    free = [column for column in free if column not in groups]
    classes = free if len(free) == 1 else [column for column in free if holds_classes(table[column])]
    numbered = [column for column in table if CLASS_NUMBER.fullmatch(fold(column)) and (table[column] != "").any()]
    return classes or numbered


def unexplained(table: pd.DataFrame) -> list[str]:
    """The columns that hold something, and are no id, split, fact or free text."""
    roles = (SPLIT_HEADING, FACT, FREE_TEXT, FILE_HEADING)
    return [
        column
        for column in table
        if (table[column] != "").any()
        and not any(role.fullmatch(fold(column)) for role in roles)
        and not is_id_heading(column)
        and not _is_prose(filled(table[column]))
        and splits_in(table[column]) is None
    ]


def holds_classes(values: pd.Series) -> bool:
    """Whether a few values recur. A table's first rows may all have one class, or all differ."""
    count, distinct = len(filled(values)), filled(values).nunique()
    return _could_be_classes(values) and (2 <= distinct <= max(FEW, count // 2) or count < FEW)


def _could_be_classes(values: pd.Series) -> bool:
    values = filled(values)
    distinct = values.unique()
    if any(map(DECIMAL_OR_DATE.fullmatch, distinct)):  # grades, if a few steps recur
        return len(distinct) <= min(FEW, len(values) // 2)
    all_differ = len(distinct) == len(values) > 3 * FEW and not values.str.contains(TAG_SEPARATOR).any()
    return len(values) > 0 and not all_differ and not _is_prose(values)


def _is_prose(values: pd.Series) -> bool:
    return 2 * values.nunique() > len(values) and values.str.count(" ").mean() + 1 > SENTENCE


def one_hot_columns(table: pd.DataFrame) -> list[str]:
    """Two or more 0/1 columns with a single 1 in each filled row, as ISIC publishes."""
    flags = [column for column in unexplained(table) if set(map(fold, filled(table[column]).unique())) <= YES | NO]
    if len(flags) < 2 or label_columns(table):
        return []
    rows = table[flags][(table[flags] != "").any(axis=1)]
    return flags if (is_yes(rows).sum(axis=1) == 1).all() else []


def is_yes(flags: pd.DataFrame) -> pd.DataFrame:
    return flags.apply(lambda values: values.str.casefold().isin(YES))


def one_spelling(values: pd.Series) -> pd.Series:
    """Write `rain` and `Rain` the commoner way. Single letters keep their case: A is not a."""
    counts = values.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    commonest: dict[str, str] = {}
    spelling = {name: commonest.setdefault(fold(name) if name[1:] else name, name) for name in counts.index}
    return values.map(spelling)
