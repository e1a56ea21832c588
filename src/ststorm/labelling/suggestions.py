"""Write the table of images to label next, and its page, from the project's last run."""

import os
import shlex
from pathlib import Path

import numpy as np
import pandas as pd

from ststorm.data.files import fold
from ststorm.data.labels.given import given_tasks, read_given, with_given
from ststorm.errors import InputError
from ststorm.evaluation.protocol import Benchmark
from ststorm.evaluation.suggestion import suggest
from ststorm.inference.overwriting import replacing, require_replaceable
from ststorm.inference.writers import write_table
from ststorm.labelling.page import guess_column, render_page, saved_name
from ststorm.params import read_params
from ststorm.stages import files
from ststorm.stages.candidates import probed_features


def write_suggestions(count: int, out: Path) -> list[str]:
    """Returns what to tell the user, as lines."""
    params, page = read_params(Path()), out.with_suffix(".html")
    if out.suffix.lower() != ".csv":
        raise InputError(f"{out} must end in .csv")
    if out.resolve().is_relative_to(files.DATA.resolve()):
        raise InputError(f"{out} would lie among the data: choose a place outside data/")
    for path in (out, page):
        require_replaceable(path, "suggest")
    if not all(path.exists() for path in (files.MANIFEST, files.SPLITS, files.EMBED / "settings.json", files.SPOTS)):
        raise InputError("the images have no features yet: run `dvc repro` first")

    manifest, splits, sets = pd.read_parquet(files.MANIFEST), pd.read_parquet(files.SPLITS), probed_features()
    keys, embedded = np.load(files.IMAGES / "rows.npy"), sets["content"][0]
    if not np.array_equal(keys, embedded.keys[: len(keys)]) or not manifest.sha.equals(splits.sha):
        raise InputError("the images have changed since their features were made: run `dvc repro` first")
    labels, is_skipped = _labels_now(manifest, params.data.tasks)
    is_there = np.array([os.path.exists(files.DATA / path) for path in manifest.path[splits.sampled]])
    is_open = ((labels == "").any(axis=1) | labels.columns.empty) & ~is_skipped
    is_open[splits.sampled] &= is_there
    usable = labels[pd.notna(embedded.files[: len(keys)])].reindex(labels.index, fill_value="")
    picks = suggest(sets, Benchmark(usable, splits), is_open.to_numpy(), count, params.probe, params.partition.seed)
    if picks.empty:
        raise InputError("no image is left to label: each has a label, was skipped, or is in your own test split")

    tasks = {task: sorted(set(labels[task]) - {""}, key=fold) for task in labels} or {"label": []}
    guesses = {guess_column(task, tasks): picks.get(f"guess/{task}", "") for task in tasks}
    table = pd.DataFrame({"path": manifest.path[picks.index]} | dict.fromkeys(tasks, "") | guesses | {"why": picks.why})
    text = render_page(table, tasks, files.DATA, out)
    write_table(out, [table], "suggest")
    with replacing(page, "suggest") as draft:
        draft.write_text(text, encoding="utf-8")
    return _advice(table, count, splits.unit[picks.index].nunique(), out)


def _labels_now(manifest: pd.DataFrame, tasks: list[str] | str) -> tuple[pd.DataFrame, pd.Series]:
    """The last run's labels with those given since, and which images the user has skipped."""
    labels, given = pd.read_parquet(files.LABELS), read_given(files.DATA)
    if tasks != "auto":
        given = given[given.task.isin([*labels, *tasks])]
    absent = [task for task in given_tasks(given) if task not in labels]
    labels, _ = with_given(labels.assign(**dict.fromkeys(absent, "")), manifest.sha, given)
    return labels, manifest.sha.isin(given.sha[given.label == ""])


def _advice(table: pd.DataFrame, count: int, units: int, out: Path) -> list[str]:
    reasons = ", ".join(f"{number} {why}" for why, number in table.why.value_counts().items())
    lines = [f"Wrote {len(table)} images to {out}: {reasons}."]
    if len(table) < count:
        lines.append("No others are left to label.")
    if units < len(table):
        lines.append(f"They come from {units} independent units, because there are no more.")
    return [
        *lines,
        f"Open {out.with_suffix('.html')} in a browser, label them, and save. Then:",
        f"  ststorm label ~/Downloads/{shlex.quote(saved_name(table, out))}    # or fill in {out}, and name that",
        "  dvc repro",
    ]
