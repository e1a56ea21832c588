"""Take a filled table, or a labelling tool's export, into a project's data."""

from pathlib import Path

import pandas as pd

from ststorm.config import DataParams
from ststorm.data.files import fold
from ststorm.data.hashes import hash_files, sha
from ststorm.data.labels.catalog import Catalog, read_catalog
from ststorm.data.labels.cells import filled
from ststorm.data.labels.choice import surest_tasks
from ststorm.data.labels.columns import listed
from ststorm.data.labels.given import COLUMNS, GIVEN, read_given, write_given
from ststorm.data.labels.matching import ImageIndex
from ststorm.data.labels.sources import Source, harmonise, join, read_source
from ststorm.data.labels.tags import tag_columns
from ststorm.errors import InputError
from ststorm.params import override, read_params, read_yaml, write_yaml
from ststorm.project.tools import run

SKIPPED = "skipped"  # the page's column for images that the user could not label
EXAMPLES = 3


def take_labels(project: Path, file: Path, task: str | None) -> list[str]:
    """Returns what was done, as lines. Nothing is written unless the whole file is clear."""
    data, root = read_params(project).data, project / "data"
    if not file.is_file():
        raise InputError(f"the label file {file} does not exist")
    catalog, earlier = read_catalog(root, data), read_given(root)
    source = read_source(root, str(file.resolve()), ImageIndex(catalog.paths), "auto")
    harmonise([source])
    cells, conflicts = join([source], catalog.paths)
    known = {name: _classes(catalog, earlier, name) for name in catalog.tasks}
    answers = _answers(source, cells, known, task)
    if disputed := [line for line in conflicts if any(f": {column} is " in line for column in answers.attrs["read"])]:
        raise InputError(f"{file.name} gives an image two labels, so none was taken: {'; '.join(disputed[:EXAMPLES])}")

    is_skipped = cells.get(SKIPPED, pd.Series("", cells.index)) == "yes"
    records = _records(root, catalog.paths, answers, is_skipped, known)
    # A skip never takes the place of a label.
    everything = pd.concat([earlier, records]).sort_values("label", key=lambda labels: labels != "", kind="stable")
    write_given(root, everything.drop_duplicates(["sha", "task"], keep="last"))
    run(project, "dvc", "--wait-for-lock", "add", f"data/{GIVEN}")

    lines = [_task_line(name, records, earlier, catalog, known.get(name, set())) for name in answers]
    if source.missing:
        lines.append(f"{len(source.missing)} rows name no image in data/: {', '.join(source.missing[:EXAMPLES])}")
    return lines + _add_tasks(project, data, [name for name in answers if name not in catalog.tasks])


def _classes(catalog: Catalog, given: pd.DataFrame, task: str) -> set[str]:
    return {*catalog.table[task], *given.label[given.task == task]} - {""}


def _answers(source: Source, cells: pd.DataFrame, known: dict[str, set[str]], task: str | None) -> pd.DataFrame:
    """A column for each task that the file labels. `attrs["read"]` holds the headings that they came from."""
    name, spelling = Path(source.name).name, {fold(each): each for each in known}
    is_ours = "why" in cells  # a table of suggestions, whose one task is `label` if there was none
    expected = [fold(task)] if task else spelling or ["label"] * is_ours
    headed = [column for column in cells if fold(column) in expected]
    headings = headed or surest_tasks([source], pd.Series("", cells.index))
    read = [column for column in headings if (source.table.cells[column] != "").any()]
    if not read:
        raise InputError(
            f"{name} holds no label yet; its columns: {listed(cells)}. Fill in {listed(known or ['label'])}"
        )
    tags = {column: None if headed else tag_columns(cells[column]) for column in read}  # a task's cell is one class
    answers = pd.concat([cells[[column]] if found is None else found for column, found in tags.items()], axis=1)
    if task and len(answers.columns) > 1:
        raise InputError(f"--task needs one label for each image, but {name} gives {listed(answers)}")
    if task:
        answers.columns = [task]
    elif known and (strangers := [column for column in answers if fold(column) not in spelling]):
        # Tools have their own headings, such as Label Studio's `choice`. The classes then tell the task.
        found = set(map(fold, filled(answers[strangers[0]])))
        owners = [each for each, classes in known.items() if found & set(map(fold, classes))]
        if len(answers.columns) > 1 or len(owners) != 1:
            raise InputError(
                f"{name} labels {listed(strangers)}, but this project predicts {listed(known)}: "
                "say which task it is, or name a new one, with --task"
            )
        answers.columns = owners
    answers = answers.rename(columns=lambda column: spelling.get(fold(column), column))
    answers.attrs["read"] = read
    return answers


def _records(
    root: Path, paths: list[str], answers: pd.DataFrame, is_skipped: pd.Series, known: dict[str, set[str]]
) -> pd.DataFrame:
    """In the form of `read_given`, with the image's `row`. Classes are spelled as the project spells them."""
    rows = answers.index[(answers != "").any(axis=1) | is_skipped]
    hashes, failures = hash_files([str(root / paths[row]) for row in rows], sha, cache=None)
    if failures:
        place, cause = min(failures.items())
        raise InputError(f"cannot read data/{paths[rows[place]]}, so no label was taken: {cause}")
    records = []
    for task in answers:
        spelling = {fold(name): name for name in known.get(task, ()) if name[1:]}  # A is not a
        for row, digest in zip(rows, hashes.values(), strict=True):
            if (label := answers.at[row, task]) or is_skipped[row]:
                records.append((paths[row], digest, task, spelling.get(fold(label), label), row))
    table = pd.DataFrame(records, columns=[*COLUMNS, "row"])
    for (_, task), copies in table[table.duplicated(["sha", "task"], keep=False)].groupby(["sha", "task"]):
        if filled(copies.label).str.casefold().nunique() > 1:
            raise InputError(f"{listed(copies.path)} are copies of one file, but differ in {task}, so none was taken")
    return table


def _task_line(task: str, records: pd.DataFrame, earlier: pd.DataFrame, catalog: Catalog, classes: set[str]) -> str:
    own = records[(records.task == task) & (records.label != "")]
    listed_before = own.row.map(catalog.table[task]) if task in catalog.table else ""
    given_before = own.sha.map(earlier[earlier.task == task].set_index("sha").label).astype(object).fillna("")
    before = given_before.mask(given_before == "", listed_before)
    changed = own[(before != "") & (before != own.label)]
    added, kept = (before == "").sum(), (before == own.label).sum()
    line = f"{task}: {added} new labels, {len(changed)} changed and {kept} as before."
    if len(changed):
        shown = changed[:EXAMPLES].itertuples()
        line += f" Changed: {'; '.join(f'{each.path}, {before[each.Index]} to {each.label}' for each in shown)}."
    if new := sorted(set(own.label) - classes):
        line += f" New classes: {listed(new)}."
    return line


def _add_tasks(project: Path, data: DataParams, new: list[str]) -> list[str]:
    if data.tasks == "auto" or not new:
        return []
    file = project / "params.yaml"
    write_yaml(override(read_yaml(file), {"data.tasks": [*data.tasks, *new]}), file)
    return [f"Added {listed(new)} to data.tasks in params.yaml."]
