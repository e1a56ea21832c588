"""Line the rows of label tables up with the images, and join the tables."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import pandas as pd

from ststorm.data.files import fold
from ststorm.data.labels import columns
from ststorm.data.labels.cells import LabelTable, filled
from ststorm.data.labels.file_column import file_column
from ststorm.data.labels.given_splits import SPLITS, with_split
from ststorm.data.labels.matching import ImageIndex, name_parts
from ststorm.data.labels.names import NO_LABEL, split_of_path
from ststorm.data.labels.tables import read_table
from ststorm.errors import InputError


@dataclass
class Source:
    """A label table whose rows are indexed by the images that they name. An image may have several."""

    name: str
    table: LabelTable
    names: pd.Series  # the file column as it is written, with the rows that name no file
    missing: list[str]
    split: str  # that its name or its folder mentions

    @property
    def per_image(self) -> pd.DataFrame:
        return self.table.cells[~self.table.cells.index.duplicated()]


def read_source(root: Path, name: str, images: ImageIndex, choice: str) -> Source:
    """`name` is relative to `root`, or absolute. `choice` is data.file_column."""
    path, place = root / name, _place(root, name)
    images = images.beside(place)
    table = read_table(path, images)
    column = file_column(table.cells, images, choice, name)
    names = filled(table.cells[column])
    rows = _rows_of(names, images)
    cells = table.cells.drop(columns=column).loc[rows.index].set_axis(rows.to_numpy())
    no_label = [value for column in cells for value in cells[column].unique() if NO_LABEL.fullmatch(value)]
    table.cells = with_split(cells.mask(cells.isin(no_label), ""))
    return Source(name, table, names, names.drop(rows.index).tolist(), split_of_path(place))


def _place(root: Path, name: str) -> str:
    """The table's path among the images. One from elsewhere is taken to lie at their top."""
    path = Path(name)
    if not path.is_absolute():
        return path.as_posix()
    return path.relative_to(root.resolve()).as_posix() if path.is_relative_to(root.resolve()) else path.name


def _rows_of(names: pd.Series, images: ImageIndex) -> pd.Series:
    """The image of each name that has one."""
    found = {}
    for line, name in names.items():
        rows = images.find(name)
        if len(rows) > 1:
            first, second = (images.paths[row] for row in rows[:2])
            raise InputError(f"the label row {name!r} could mean {first} or {second}: give its folder too")
        if rows:
            found[line] = rows[0]
    # A table among its images does not mean another folder's 0007.jpg when its own is missing.
    far = {line for line, row in found.items() if row not in images.near and len(name_parts(names[line])[0]) == 1}
    strays = far if 2 * len(far) < len(found) else set()
    matched = pd.Series(found, dtype=int).drop(list(strays))
    return matched.drop(_outmatched(matched, names, images))


def _outmatched(matched: pd.Series, names: pd.Series, images: ImageIndex) -> list[int]:
    """Of rows for photo/1.jpg and for a missing sketch/1.jpg, only the first is about photo/1.jpg."""
    shared = matched[matched.duplicated(keep=False)]
    agreement, differs = [], []
    for name, row in zip(names[shared.index], shared, strict=True):
        written, actual = name_parts(name)[0][::-1], name_parts(images.paths[row])[0][::-1]
        agreement.append(sum(takewhile(bool, map(str.__eq__, written, actual, strict=False))))
        differs.append(agreement[-1] < min(len(written), len(actual)))
    depth = pd.Series(agreement, shared.index, dtype=int)
    return shared.index[
        (depth < depth.groupby(shared).transform("max")) & pd.Series(differs, shared.index, bool)
    ].tolist()


def harmonise(sources: list[Source]) -> None:
    """Spell each heading one way, in lower case if any table does, and turn one-hot columns into the task `label`."""
    spelling = {fold(column): column for column in sorted(each for source in sources for each in source.table.cells)}
    alike = defaultdict(list)
    for table in (source.table for source in sources):
        headings = {column: spelling[fold(column)] for column in table.cells}
        table.cells = table.cells.rename(columns=headings)
        table.tasks = [headings[task] for task in table.tasks if task in headings]
        if not table.tasks and "label" not in map(fold, headings):
            alike[frozenset(table.cells)].append(table)
    for tables in alike.values():  # together, because a short test table may be one-hot by chance
        flags = columns.one_hot_columns(pd.concat([table.cells for table in tables], ignore_index=True))
        for table in tables if flags else []:
            chosen = columns.is_yes(table.cells[flags])
            table.tasks, table.flags = [spelling.setdefault("label", "label")], flags
            table.cells[table.tasks[0]] = chosen.idxmax(axis=1).where(chosen.any(axis=1), "")


def name_splits(sources: list[Source]) -> bool:
    """Whether the tables are called like train.csv and test.csv, or one only lists the images to hold out."""
    lists = {source.split for source in sources if source.table.cells.columns.empty}
    return len({source.split for source in sources} - {""}) > 1 or bool(lists & {"validation", "test"})


def join(sources: list[Source], paths: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """One row per image, and the conflicts. Where rows for one file disagree, neither is believed."""
    joined, conflicts = pd.DataFrame(index=range(len(paths))), []
    if not sources:
        return joined, []
    by_name = name_splits(sources)
    parts = [_with_own_split(source) if by_name else source.table.cells for source in sources]
    stacked = pd.concat(parts).fillna("")
    for column in stacked:
        values = _distinct(filled(stacked[column]))
        disputed = values.index.duplicated(keep=False)
        agreed = values[~disputed]
        for row, rivals in values[disputed].groupby(level=0).agg(list).items():
            conflicts.append(f"{paths[row]}: {column} is {' and '.join(rivals)}")
        if column == "split":  # an image that any row holds out is held out
            held_out = values[disputed & values.isin(SPLITS)]
            agreed = pd.concat([agreed, held_out.groupby(level=0).agg(lambda splits: max(splits, key=SPLITS.index))])
        joined[column] = agreed.reindex(joined.index, fill_value="")
    return joined, conflicts


def _with_own_split(source: Source) -> pd.DataFrame:
    cells = source.table.cells
    if "split" in cells:
        return cells.assign(split=cells.split.mask(cells.split == "", source.split))
    return cells.assign(split=source.split)


def _distinct(values: pd.Series) -> pd.Series:
    """Without the values that repeat an earlier one for the same image."""
    if values.index.is_unique:
        return values
    pairs = pd.DataFrame({"row": values.index, "value": values.str.casefold().to_numpy()})
    return values[~pairs.duplicated().to_numpy()]
