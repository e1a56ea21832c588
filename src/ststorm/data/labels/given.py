"""The labels that `ststorm label` took. They go by each image's content, so they follow a file that is moved."""

from pathlib import Path

import pandas as pd

from ststorm.data.labels.columns import named, one_spelling
from ststorm.errors import InputError

GIVEN = ".labels.jsonl"  # in data/; hidden, so that it is never taken for a table of the user's own
COLUMNS = ["path", "sha", "task", "label"]  # `path` is only for people; an empty label marks a skipped image


def read_given(root: Path) -> pd.DataFrame:
    if not (root / GIVEN).exists():
        return pd.DataFrame(columns=COLUMNS, dtype=str)
    try:
        return pd.read_json(root / GIVEN, lines=True, dtype=False)[COLUMNS].astype(str)
    except (ValueError, KeyError) as error:
        raise InputError(f"{root / GIVEN} is damaged ({error}): run `dvc checkout --force data/{GIVEN}`") from error


def write_given(root: Path, given: pd.DataFrame) -> None:
    draft = root / ".draft"  # the old file may be a link into DVC's cache
    given[COLUMNS].sort_values(["task", "path"]).to_json(draft, orient="records", lines=True, force_ascii=False)
    draft.replace(root / GIVEN)


def given_tasks(given: pd.DataFrame) -> list[str]:
    return given.task[given.label != ""].unique().tolist()


def with_given(table: pd.DataFrame, shas: pd.Series, given: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """`table` with the given labels laid over it, and notes on those that overrule another or have no image."""
    table, notes = table.copy(), []
    for task, own in given[given.label != ""].groupby("task", sort=False):
        task = named(table, task, "a task of `ststorm label`")
        before = table[task]
        answers = shas.map(dict(zip(own.sha, own.label, strict=True))).fillna("").astype(str)
        table[task] = one_spelling(answers.mask(answers == "", before))
        overruled = (before != "") & (before.str.casefold() != table[task].str.casefold())
        if overruled.any():
            notes.append(f"{task}: {overruled.sum()} labels from `ststorm label` overrule the folders and tables")
        if lost := own.path[~own.sha.isin(shas)].tolist():
            notes.append(f"{task}: {len(lost)} images have changed or gone since `ststorm label`, such as {lost[0]}")
    return table, notes
