"""Label files made of JSON records, BDD100K's and Weather-MultiTask's among them."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from ststorm.data.files import fold, suffix
from ststorm.data.labels.cells import NotALabelTable, as_text, cell_text
from ststorm.errors import InputError

WEATHER_BOOKKEEPING = ("image_name", "id")


def classes_file(labels: Path) -> Path | None:
    """The list of classes that the Weather-MultiTask annotation tool writes beside its labels."""
    found = [path for path in labels.parent.glob("*.json") if "classes" in fold(path.stem)]
    own = [path for path in found if path.stem.startswith(labels.stem)] or found
    return own[0] if len(own) == 1 and suffix(labels.name) == ".json" and own[0] != labels else None


def read_records(records: Any, path: Path) -> pd.DataFrame:
    if not (isinstance(records, list) and records and all(isinstance(row, dict) for row in records)):
        raise NotALabelTable(f"{path.name} is not a list of records, one per image")
    return as_text(pd.DataFrame(records, dtype=object))


def read_json(document: Any, path: Path) -> pd.DataFrame:
    if isinstance(document, dict) and all(isinstance(value, str | int) for value in document.values()):
        return read_records([{"path": key, "label": value} for key, value in document.items()], path)
    if isinstance(document, dict) and all(isinstance(value, dict) for value in document.values()):
        return _from_weather_clips(document, path)
    if isinstance(document, list) and all(isinstance(row, dict) and "name" in row for row in document):
        attributes = [row.get("attributes") or {} for row in document]
        if any(attributes):  # BDD100K, where "undefined" means not labelled
            records = [{"name": row["name"], **own} for row, own in zip(document, attributes, strict=True)]
            table = read_records(records, path).replace("undefined", "")
            table.attrs["tasks"] = list(table.columns[1:])
            return table
    return read_records(document, path)


def _from_weather_clips(clips: dict[str, dict[str, Any]], path: Path) -> pd.DataFrame:
    """Weather-MultiTask: {clip: {file name: record}}."""
    table = read_records([record for clip in clips.values() for record in clip.values()], path)
    table = table.drop(columns=[name for name in WEATHER_BOOKKEEPING if name in table and "image_path" in table])
    table["folder"] = [name for name, clip in clips.items() for _ in clip]
    tasks = [name for name in table if name not in ("image_path", "folder")]
    if listing := classes_file(path):
        classes = json.loads(listing.read_text(encoding="utf-8-sig"))
        tasks = [task for task in classes if task in table]
        for task in tasks:
            spelling = {"": ""} | {fold(str(name)): cell_text(name) for name in classes[task]}
            if unknown := set(table[task].map(fold)) - set(spelling):
                raise InputError(f"{path.name}: {task} is {min(unknown)!r}, which {listing.name} lacks")
            table[task] = table[task].map(fold).map(spelling)
    table.attrs.update(tasks=tasks, group="folder")
    return table
