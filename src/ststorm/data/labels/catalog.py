"""Everything that folder names and label tables say about each image, before any is decoded."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ststorm.config import DataParams
from ststorm.data.files import fold, printable
from ststorm.data.labels import columns
from ststorm.data.labels.cells import filled
from ststorm.data.labels.choice import Choice, agrees, choose_sources, complements
from ststorm.data.labels.folders import path_columns
from ststorm.data.labels.given import given_tasks, read_given
from ststorm.data.labels.given_splits import splits_in, with_split
from ststorm.data.labels.groups import group_columns, without_placeholders
from ststorm.data.labels.matching import ImageIndex
from ststorm.data.labels.patterns import offer_pattern
from ststorm.data.labels.records import classes_file
from ststorm.data.labels.search import is_named_labels, may_be_prose
from ststorm.data.labels.selection import Selection, select_files
from ststorm.data.labels.sources import join
from ststorm.data.labels.tags import tag_columns

DOUBTFUL_CLASSES = ("unknown", "unsure", "undefined", "n/a", "?")


@dataclass
class Catalog:
    paths: list[str]  # the samples
    table: pd.DataFrame  # one row of text per path
    masks: dict[str, str] = field(default_factory=dict)  # mask: its photograph, or ""
    label_files: list[str] = field(default_factory=list)
    task_columns: list[str] = field(default_factory=list)  # as data.tasks names them
    tasks: list[str] = field(default_factory=list)  # the same, but a column of tags gives one for each tag
    group: str | None = None
    domain: str | None = None
    tables_used: int = 0  # in the folder, with their lists of classes
    left_out: dict[str, str] = field(default_factory=dict)  # every other file: why
    rows_without_file: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def decisions(self, data: DataParams) -> dict[str, Any]:
        """The params that say `auto` and now have an answer. The others wait for labels that come later."""
        answers: dict[str, Any] = {key: value for key in ("group", "domain") if (value := getattr(self, key))}
        # One folder beside loose images may be a first class, or only more images.
        if any(filled(self.table[task]).nunique() > (0 if self.label_files else 1) for task in self.tasks):
            answers |= {"labels": self.label_files or None, "tasks": self.task_columns}
        return {f"data.{key}": value for key, value in answers.items() if getattr(data, key) == "auto"}


def read_catalog(root: Path, data: DataParams) -> Catalog:
    files = select_files(root, data)
    from_paths = with_split(path_columns(files.samples, data.folders, data.pattern))
    folders = from_paths.get("label", pd.Series("", index=from_paths.index))
    choice = choose_sources(root, files.tables, files.samples, data, folders)
    listed, conflicts = join(choice.sources, files.samples)
    catalog = Catalog(
        paths=files.samples,
        table=_overlay(from_paths, listed),
        masks=files.masks,
        label_files=[source.name for source in choice.sources],
        rows_without_file=_rows_without_file(choice, files),
        conflicts=conflicts,
        notes=choice.notes,
    )
    _assign_tasks(catalog, data, choice, folders, list(listed), given_tasks(read_given(root)))
    _assign_group_and_domain(catalog, data, choice)
    _account_for_tables(catalog, root, files, data)
    catalog.notes += _advice(catalog, data, choice, folders)
    return catalog


def _overlay(from_paths: pd.DataFrame, listed: pd.DataFrame) -> pd.DataFrame:
    """Folders fill a table's gaps, except in `label`: the two may name the classes differently."""
    table = from_paths.rename(columns={fold(column): column for column in listed})
    fallbacks = {column: table.get(column, "") for column in listed}
    fallbacks |= {column: "" for column in listed if fold(column) == "label" and (listed[column] != "").any()}
    merged = pd.DataFrame({column: listed[column].mask(listed[column] == "", fallbacks[column]) for column in listed})
    return pd.concat([table.drop(columns=list(listed), errors="ignore"), merged], axis=1)


def _rows_without_file(choice: Choice, files: Selection) -> list[str]:
    missing = list(dict.fromkeys(name for source in choice.sources for name in source.missing))
    not_samples = ImageIndex([*files.excluded, *files.masks] if missing else [])
    return [name for name in missing if not not_samples.find(name)]


def _assign_tasks(
    catalog: Catalog, data: DataParams, choice: Choice, folders: pd.Series, listed: list[str], given: list[str]
) -> None:
    """The `given` tasks get a column if they have none. Their labels go by content, so `ingest` fills it."""
    table = catalog.table
    if data.tasks == "auto":
        taken = {fold(name) for name in (data.group, data.domain, data.date) if name}
        names = [task for task in choice.tasks if fold(task) not in taken] or ["label"] * bool((folders != "").any())
        names += given
    else:
        names = data.tasks
    # A tag can be named as a task, like any column.
    unknown = set(map(fold, names)) - set(map(fold, table))
    tagged = (
        columns.unexplained(table[listed]) if unknown else [each for each in listed if fold(each) in map(fold, names)]
    )
    tags = {column: _add_tags(catalog, column) for column in tagged}
    absent = [task for task in given if fold(task) not in map(fold, catalog.table)]
    table = catalog.table = catalog.table.assign(**dict.fromkeys(absent, ""))
    catalog.task_columns = list(dict.fromkeys(columns.named(table, name, "data.tasks") for name in names))
    catalog.tasks = list(
        dict.fromkeys(task for column in catalog.task_columns for task in tags.get(column) or [column])
    )
    for task in catalog.tasks:
        if task in listed and complements(table[task], folders):
            table[task] = table[task].mask(table[task] == "", folders)
        table[task] = columns.one_spelling(table[task])


def _add_tags(catalog: Catalog, column: str) -> list[str]:
    tags = tag_columns(catalog.table[column])
    if tags is None:
        return []
    taken = set(map(fold, catalog.table)) | {"split"}
    tags = tags.rename(columns=lambda tag: f"{column}_{tag}" if fold(tag) in taken else tag)
    catalog.table = pd.concat([catalog.table, tags], axis=1)
    return list(tags)


def _assign_group_and_domain(catalog: Catalog, data: DataParams, choice: Choice) -> None:
    table = catalog.table

    def column_for(key: str, inferred: str | None) -> str | None:
        name = getattr(data, key)
        if name == "auto":
            return inferred
        return columns.named(table, name, f"data.{key}") if name else None

    as_written = np.concatenate([*(source.table.cells.index for source in choice.sources), table.index])
    others = table.drop(columns=[*catalog.task_columns, *catalog.tasks]).loc[pd.unique(as_written)]
    labels = table[catalog.task_columns[0]] if catalog.tasks else None
    declared = [source.table.group for source in choice.sources if source.table.group]
    groups = declared or (group_columns(others, labels) if data.group in ("auto", None) else [])
    catalog.group = column_for("group", next(iter(groups), None))
    catalog.domain = column_for("domain", columns.domain_column(table))
    if groups and data.group is None:
        catalog.notes.append(f"{groups[0]} looks like a group, but data.group is null, so scores may be too high")
    if catalog.group:
        table[catalog.group] = without_placeholders(columns.one_spelling(table[catalog.group]))
    if catalog.domain:
        table[catalog.domain] = columns.one_spelling(table[catalog.domain])


def _account_for_tables(catalog: Catalog, root: Path, files: Selection, data: DataParams) -> None:
    used = [root / name for name in catalog.label_files]
    used += filter(None, [classes_file(path) for path in used if path.suffix == ".json"])
    real_root, real_paths = root.resolve(), {path.parent.resolve() / path.name for path in used}
    unused = [printable(name) for name in files.tables if real_root / name not in real_paths]
    unused = [name for name in unused if name not in catalog.label_files]
    why = "tables and text that do not label these images" if data.labels == "auto" else "tables not in data.labels"
    catalog.tables_used = len(files.tables) - len(unused)
    catalog.left_out = files.left_out | dict.fromkeys(unused, why)
    likely = [name for name in unused if is_named_labels(name) and not may_be_prose(name)]
    if likely and data.labels != "auto":
        catalog.notes.append(f"Not used: {columns.listed(likely[:3])}. To use a new table, add it to data.labels")


def _advice(catalog: Catalog, data: DataParams, choice: Choice, folders: pd.Series) -> list[str]:
    """What the user may have meant otherwise."""
    table, notes = catalog.table, []
    flags = [flag for source in choice.sources for flag in source.table.flags]
    others = table.drop(columns=[*catalog.task_columns, *catalog.tasks, *flags], errors="ignore")
    others = others.drop(columns=[catalog.group, catalog.domain, "split"], errors="ignore")
    headed = columns.label_columns(others)
    with_classes = [column for column in others if column in headed or columns.holds_classes(others[column])]
    if unused := [column for column in with_classes if splits_in(others[column]) is None]:
        notes.append(f"Not predicted, unless added to data.tasks: {columns.listed(unused)}")
    if catalog.label_files and filled(folders).nunique() > 1 and "label" not in unused and catalog.tasks:
        labels = table[catalog.task_columns[0]]
        if not agrees(labels, folders) or (labels[folders != ""] == "").any():
            notes.append(f"Labels come from {catalog.label_files[0]}, not the folders; data.labels=null uses those")
    for task in catalog.tasks:
        for name in table[task].unique():
            if fold(name) in DOUBTFUL_CLASSES:
                notes.append(f"{task}: {name!r} is taken as a class. If it means no label, empty those cells")
    if not catalog.tasks and data.tasks == "auto" and (offer := offer_pattern(catalog.paths)):
        notes.insert(0, offer)
    return notes
