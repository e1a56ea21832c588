"""Score a saved model on any labelled folder, apart from the images that it was trained on."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ststorm.config import Params
from ststorm.data.files import fold
from ststorm.data.ingest import Ingested, ingest
from ststorm.data.related.names import name_ties
from ststorm.data.related.retakes import find_retakes
from ststorm.data.related.units import find_units
from ststorm.errors import InputError
from ststorm.evaluation.intervals import macro_f1_interval
from ststorm.evaluation.metrics import class_scores, scores
from ststorm.inference.model import Model
from ststorm.inference.provenance import trained_on

SEEN = {
    "labelled": "with their labels",
    "unlabelled": "without labels",
    "related": "as retakes or in the same group",
}
EXAMPLES, MAX_CLASSES = 3, 20


def score_folder(model: Model, root: Path, params: Params) -> dict[str, Any]:
    """`trained_on` is None for a model that keeps no record of its images."""
    if not model.tasks:
        raise InputError("this model was trained with no labels, so it has nothing to be scored on")
    about = model.description
    reading = params.data.model_copy(update={"image_size": about.image_size, "margins": about.margins})
    with tempfile.TemporaryDirectory() as scratch:
        data = ingest(root, reading, Path(scratch))
        labels = _labels(model, data)
        units = _units(data, params.partition.retakes)
        seen = _seen(model, data, units)

    rows = np.flatnonzero((labels != "").any(axis=1))
    predictions = model.predict([root / path for path in data.manifest.path[rows]]).set_axis(rows)
    tasks = {}
    for task in labels:
        table = pd.DataFrame({"actual": labels[task], "unit": units, "seen": seen}).iloc[rows]
        table = table.assign(predicted=predictions[task].astype(object))[table.actual != ""]
        tasks[task] = _score(table, model.tasks[task])
    paths = {kind: sorted(data.manifest.path[seen == kind]) for kind in SEEN}
    return {
        "tasks": tasks,
        "images": len(data.manifest),
        "unlabelled": len(data.manifest) - len(rows),
        "skipped_files": data.skipped,
        "trained_on": paths if model.saved.trained_on else None,
    }


def _labels(model: Model, data: Ingested) -> pd.DataFrame:
    """A column for each of the model's tasks that the data has, with classes spelled as the model does."""
    headings = {fold(column): column for column in data.columns}
    columns = {task: headings[fold(task)] for task in model.tasks if fold(task) in headings}
    if len(model.tasks) == len(data.labels.columns) == 1:  # class folders are always called `label`
        columns = {next(iter(model.tasks)): data.labels.columns[0]} | {
            task: column for task, column in columns.items() if fold(task) != "label"
        }
    labels = {}
    for task, column in columns.items():
        spelling = {fold(name): name for name in model.tasks[task]} | {name: name for name in model.tasks[task]}
        labels[task] = pd.Series([spelling.get(name, spelling.get(fold(name), name)) for name in data.columns[column]])
        if model.description.tasks[0].features == "oddity":  # it knows one class, and any other is unusual
            normal, unusual = model.tasks[task]
            labels[task] = labels[task].where(labels[task].isin(["", normal]), unusual)
        if not labels[task].isin(model.tasks[task]).any():
            found = ", ".join(sorted(set(labels[task]) - {""})[:10]) or "none"
            raise InputError(f"the model's classes of {task} are {', '.join(model.tasks[task][:10])}; found: {found}")
    if not labels:
        found = ", ".join(data.labels) or "no labels"
        raise InputError(f"the model predicts {', '.join(model.tasks)}, but the folder has {found}")
    return pd.DataFrame(labels)


def _units(data: Ingested, with_retakes: bool) -> np.ndarray:
    manifest, ties = data.manifest, {}
    if with_retakes:
        ties["names"] = name_ties(manifest.path.tolist())
        ties["appearance"] = find_retakes(data.images)
    no_split = np.full(len(manifest), "")
    return find_units(manifest, ties, given=no_split, earlier=no_split).of_image


def _seen(model: Model, data: Ingested, units: np.ndarray) -> np.ndarray:
    """For each image a key of `SEEN`, or "" if it is new."""
    if not model.saved.trained_on:
        return np.full(len(units), "")
    seen = trained_on(model.saved.trained_on, data.manifest.sha, data.images)
    seen[np.isin(units, units[seen != ""]) & (seen == "")] = "related"
    return seen


def _score(table: pd.DataFrame, classes: list[str]) -> dict[str, Any]:
    new, old = table[table.seen == ""], table[table.seen != ""]
    result: dict[str, Any] = {"macro_f1": None, "images": len(new), "units": new.unit.nunique()}
    if len(new):
        truth, guesses = new.actual.to_numpy(object), new.predicted.to_numpy(object)
        low, high = macro_f1_interval(truth, [guesses], new.unit.to_numpy())
        result |= scores(truth, guesses) | {"low": low, "high": high, "classes": class_scores(new).to_dict("records")}
    if len(old):
        result["macro_f1_trained_on"] = scores(old.actual.to_numpy(object), old.predicted.to_numpy(object))["macro_f1"]
    unknown, absent = set(new.actual) - set(classes), set(classes) - set(new.actual)
    return result | {"unknown_classes": sorted(unknown), "absent_classes": sorted(absent)}


def summary(result: dict[str, Any]) -> str:
    lines = [line for task, own in result["tasks"].items() for line in _task_lines(task, own)]
    if result["trained_on"] is None:
        lines.append("This model does not record its training images, so any among these make the score too high.")
    elif not any(result["trained_on"].values()):
        lines.append("The model was trained on none of these images.")
    else:
        lines.append("Not scored, because the model has seen them (--json lists all):")
        for kind, paths in result["trained_on"].items():
            lines += [f"  {len(paths)} {SEEN[kind]}: {', '.join(paths[:EXAMPLES])}"] if paths else []
    if result["unlabelled"] or result["skipped_files"]:
        lines.append(f"{result['unlabelled']} images have no label, and {len(result['skipped_files'])} are unreadable.")
    return "\n".join(lines)


def _task_lines(task: str, own: dict[str, Any]) -> list[str]:
    if own["macro_f1"] is None:
        return [f"{task}: no labelled image here is new to the model, so there is no score."]
    classes = pd.DataFrame(own["classes"]).nsmallest(MAX_CLASSES, "f1").sort_index()
    lines = [
        f"{task}: macro-F1 {100 * own['macro_f1']:.1f} (95% interval {100 * own['low']:.1f} to {100 * own['high']:.1f})"
        f" on {own['images']} new images in {own['units']} independent units.",
        classes.rename(columns={"name": "class"}).to_string(
            index=False, float_format=lambda share: f"{100 * share:.1f}"
        ),
    ]
    for key, meaning in (
        ("unknown_classes", "Unknown to the model, so always wrong"),
        ("absent_classes", "Not scored"),
    ):
        lines += [f"{meaning}: {', '.join(own[key][:MAX_CLASSES])}"] if own[key] else []
    return lines
