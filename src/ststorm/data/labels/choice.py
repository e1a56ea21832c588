"""Decide whether the labels come from the folders or from tables, and from which."""

from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

import pandas as pd

from ststorm.config import DataParams
from ststorm.data.files import fold
from ststorm.data.labels import columns
from ststorm.data.labels.cells import filled
from ststorm.data.labels.groups import group_columns
from ststorm.data.labels.matching import ImageIndex
from ststorm.data.labels.search import (
    Found,
    find_sources,
    has_only_numbers,
    is_meant_as_labels,
    is_metadata,
    is_named_labels,
    may_be_prose,
)
from ststorm.data.labels.sources import Source, harmonise, name_splits, read_source
from ststorm.errors import InputError


@dataclass
class Choice:
    sources: list[Source] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)  # the columns of theirs that hold labels
    notes: list[str] = field(default_factory=list)


def choose_sources(root: Path, tables: list[str], paths: list[str], data: DataParams, folders: pd.Series) -> Choice:
    """`folders` is each image's class according to its path, or ""."""
    if data.labels == "auto":
        return _search(root, tables, paths, data, folders) if tables else Choice()
    if not data.labels:
        return Choice()
    if missing := [name for name in data.labels if not (root / name).is_file()]:
        raise InputError(f"the label file {root / missing[0]} does not exist")
    images = ImageIndex(paths)
    sources = [read_source(root, name, images, data.file_column) for name in data.labels]
    harmonise(sources)
    tasks = surest_tasks(sources, folders) if data.tasks == "auto" else []
    _check_tasks_are_clear(sources, tasks, data, folders)
    return Choice(sources, tasks)


def _search(root: Path, tables: list[str], paths: list[str], data: DataParams, folders: pd.Series) -> Choice:
    found = find_sources(root, tables, ImageIndex(paths), data.file_column)
    harmonise(found.sources)
    has_classes = filled(folders).nunique() > 1
    candidates = [source for source in found.sources if not (has_classes and _is_outranked(source, folders))]
    with_classes = [source for source in candidates if _tasks(source, folders)]
    declared = [source for source in with_classes if _says_labels(source)]
    tasks = surest_tasks(declared if declared or has_classes else with_classes, folders)
    labelling = [source for source in with_classes if set(tasks) & set(source.table.cells)]

    for name, error in found.unreadable.items():
        if not may_be_prose(name) and (is_named_labels(name) or not (labelling or has_classes)):
            raise error
    if data.tasks != []:
        _check_tables_agree(labelling, tasks)
        _check_none_is_a_stranger(labelling)
        _check_folders_agree(labelling if has_classes else [], tasks, folders)
    _check_tasks_are_clear([source for source in candidates if is_named_labels(source.name)], tasks, data, folders)

    by_name = name_splits(candidates)
    helping = [source for source in candidates if (by_name and source.split) or _adds_facts(source, data, folders)]
    names = {source.name for source in labelling + helping}
    return Choice([source for source in candidates if source.name in names], tasks, _notes(found, names))


def _notes(found: Found, used: set[str]) -> list[str]:
    """Why each table was passed over. Other text is only counted, unless it is a known export."""
    reasons = found.unrelated | {name: str(error) for name, error in found.unreadable.items()}
    notes = [f"Not used: {why}" for name, why in reasons.items() if not may_be_prose(name) or "not read" in why]
    return [_not_used(source) for source in found.sources if source.name not in used] + notes


def _not_used(source: Source) -> str:
    if not len(source.table.cells.columns):
        return f"Not used: {source.name} names images, but says nothing about them"
    return f"Not used: {source.name} ({columns.listed(source.table.cells)}). If it holds labels, name it in data.labels"


def _sure_tasks(source: Source) -> list[str]:
    cells = source.per_image
    return [task for task in source.table.tasks if (cells[task] != "").any()] or columns.label_columns(cells)


def _tasks(source: Source, folders: pd.Series) -> list[str]:
    return _sure_tasks(source) or columns.class_columns(source.per_image, _labels_or_none(folders))


def surest_tasks(sources: list[Source], folders: pd.Series) -> list[str]:
    """Columns that a format or a heading calls labels, or else all that hold classes."""
    tasks = [task for source in sources for task in _sure_tasks(source)]
    return list(dict.fromkeys(tasks or [task for source in sources for task in _tasks(source, folders)]))


def _labels_or_none(folders: pd.Series) -> pd.Series | None:
    return folders if (folders != "").any() else None


def _says_labels(source: Source) -> bool:
    is_headed = source.table.has_header and bool(_sure_tasks(source))
    return source.table.is_export or is_named_labels(source.name) or is_headed


def complements(labels: pd.Series, folders: pd.Series) -> bool:
    """Whether a table gives the folders' classes to other images, as for a loose test/ beside train/rain/."""
    labels = filled(labels)
    shares_classes = set(map(fold, labels.unique())) & set(map(fold, folders.unique()))
    return bool(shares_classes) and 2 * (folders[labels.index] != "").sum() < len(labels)


def agrees(labels: pd.Series, folders: pd.Series) -> bool:
    """Whether both sort the images that they share in the same way, under whatever names."""
    pairs = pd.DataFrame({"table": labels, "folder": folders[labels.index]}).drop_duplicates().map(fold)
    pairs = pairs[(pairs != "").all(axis=1)].drop_duplicates()
    renames = pairs.table.isin(set(map(fold, folders.unique()))) & (pairs.table != pairs.folder)
    return pairs.table.is_unique and pairs.folder.is_unique and not renames.any()


def _adds_facts(source: Source, data: DataParams, folders: pd.Series) -> bool:
    """Whether a table with no labels gives a group, a split, a domain, or a column that the params name."""
    cells = source.per_image
    asked_for = [data.group, data.domain, data.date, *([] if data.tasks == "auto" else data.tasks)]
    wanted = {"split", "domain", *map(fold, filter(None, asked_for))} - {"label"}
    if wanted & set(map(fold, cells)) or group_columns(cells, _labels_or_none(folders)):
        return True
    return is_metadata(source.name) and bool(len(cells.columns))


def _check_tables_agree(sources: list[Source], tasks: list[str]) -> None:
    """Tables of different splits are parts of one whole, whose conflicts are only reported."""
    for task in tasks:
        labels = {source.name: filled(source.per_image[task]) for source in sources if task in source.table.cells}
        splits = {source.name: source.split for source in sources}
        for first, second in _overlapping(labels):
            one, other = labels[first].align(labels[second], join="inner")
            differ = (one.str.casefold() != other.str.casefold()).sum()
            if differ and not (splits[first] and splits[second] and splits[first] != splits[second]):
                raise InputError(
                    f"{first} and {second} give {differ} images a different {task}: choose with --labels or data.labels"
                )


def _overlapping(labels: dict[str, pd.Series]) -> list[tuple[str, ...]]:
    tables_of: dict[int, list[str]] = {}
    for name, values in labels.items():
        for row in values.index:
            tables_of.setdefault(row, []).append(name)
    return sorted({pair for names in tables_of.values() for pair in combinations(names, 2)})


def _is_outranked(source: Source, folders: pd.Series) -> bool:
    """Class folders say more than a numbered list, or than a few of their own labels, such as the hard cases."""
    if is_meant_as_labels(source):
        return False
    cells = source.per_image
    is_part = len(cells) < len(filled(folders)) and (folders[cells.index] != "").all()
    return has_only_numbers(source) or (is_part and any(agrees(cells[task], folders) for task in _sure_tasks(source)))


def _check_none_is_a_stranger(sources: list[Source]) -> None:
    """Beside labels.csv, results.csv may hold more labels or some model's answers."""
    meant = [source for source in sources if is_meant_as_labels(source)]
    by_name = name_splits(sources)
    others = [source for source in sources if not is_meant_as_labels(source) and not (by_name and source.split)]
    if meant and others:
        raise InputError(
            f"{meant[0].name} holds labels, and {others[0].name} may: name one or both with --labels or data.labels"
        )


def _check_folders_agree(sources: list[Source], tasks: list[str], folders: pd.Series) -> None:
    """A table overrules class folders unasked only if its name or its format says that it holds the labels."""
    for source in sources:
        own = [filled(source.per_image[task]) for task in tasks if task in source.table.cells]
        is_same = any(agrees(labels, folders) and (folders[labels.index] != "").all() for labels in own)
        if not is_same and not is_meant_as_labels(source):
            raise InputError(
                f"the folders and {source.name} give different labels: set data.labels to {source.name} "
                "to use the table, or to null for the folders alone"
            )


def _check_tasks_are_clear(sources: list[Source], tasks: list[str], data: DataParams, folders: pd.Series) -> None:
    if data.tasks != "auto" or tasks or (folders != "").any():
        return
    for source in sources:
        cells = source.per_image.drop(columns=[*group_columns(source.per_image, None), "split"], errors="ignore")
        is_yet_to_fill = (cells == "").all().any()
        has_content = columns.unexplained(cells) or any(columns.holds_classes(cells[column]) for column in cells)
        if has_content and not is_yet_to_fill and not is_metadata(source.name):
            raise InputError(
                f"cannot tell what to predict from {source.name}: set data.tasks to some of its columns "
                f"({columns.listed(source.table.cells)}), or to [] for none"
            )
