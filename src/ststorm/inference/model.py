"""What `ststorm.load` returns."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.nn import functional as F

from ststorm.encoders.base import PATCHES
from ststorm.encoders.spots import KEPT
from ststorm.errors import InputError
from ststorm.hardware import Hardware
from ststorm.inference import export
from ststorm.inference.answers import Answer
from ststorm.inference.explaining import Explanation, explain
from ststorm.inference.inputs import Block, Item, Picture, Pictures, list_items
from ststorm.inference.painting import stylize
from ststorm.inference.running import Runner
from ststorm.inference.saved import SavedModel

type Kind = Literal["style", "content", "fused", "spots"]
ROWS_AT_ONCE = 256  # making a table costs as much as a small network's batch


class Model:
    """A picture is a path, a file's bytes, a PIL image, or an array or tensor: uint8, or floats from 0 to 1.

    Where several are taken, so are a folder, a table that names files, a list, and a 4-D batch.
    """

    def __init__(self, folder: str | os.PathLike[str], device: str = "auto") -> None:
        self.saved = SavedModel.load(Path(folder).expanduser())
        self.description = self.saved.description
        # The heads were fitted to features of this precision.
        self.hardware = Hardware(device, "fp32" if self.description.precision == "fp32" else "auto", gpus=sys.maxsize)
        self.runner = Runner(self.saved, self.hardware)

    @property
    def tasks(self) -> dict[str, list[str]]:
        """Each task's class names."""
        return {task.name: task.classes for task in self.description.tasks}

    def predict(self, images: Pictures, probabilities: bool = False) -> pd.DataFrame:
        """A row per image: `path`, each task's class and confidence, `unfamiliar`, and `error`."""
        return pd.concat(self.predict_blocks(_some(list_items(images)), probabilities), ignore_index=True)

    def explain(self, image: Picture, class_name: str | None = None, task: str | None = None) -> np.ndarray:
        """float32 [height, width] over the whole upright picture: the evidence for a class, or the predicted."""
        items = list_items(image)
        if len(items) != 1:
            raise InputError(f"explain takes one image, not {len(items)}")
        return self.explain_item(items[0], class_name, task).heat

    def embed(self, images: Pictures, features: Kind | None = None) -> np.ndarray:
        """float32 [images, width]; by default style, if the model has it. A bad image raises."""
        blocks = self.embed_blocks(_some(list_items(images)), features)
        return np.concatenate([_all_read(block, vectors) for block, vectors in blocks])

    def search(self, query: Picture, images: Pictures, by: Kind | None = None, top: int = 12) -> pd.DataFrame:
        """The nearest `images` by cosine, nearest first, indexed by their place. Bad files are skipped."""
        return self.search_items(query, _some(list_items(images)), by, top)

    def stylize(self, content: Picture, style: Picture, strength: float = 1.0) -> Image.Image:
        """`content` at its own size, with the look of `style`."""
        return stylize(self.saved.stylizer, content, style, strength)

    def export_onnx(self, path: str | os.PathLike[str]) -> float:
        """Returns the largest difference from PyTorch that onnxruntime gave."""
        return export.to_onnx(self.runner, Path(path))

    def export_backbones(self, folder: str | os.PathLike[str]) -> list[Path]:
        """A folder for each timm network, which `timm.create_model("local-dir:...")` loads."""
        return export.to_timm(self.saved, Path(folder))

    def explain_item(self, item: Item, class_name: str | None = None, task: str | None = None) -> Explanation:
        return explain(self.runner, item, class_name, task)

    def predict_blocks(self, items: list[Item], probabilities: bool = False) -> Iterator[pd.DataFrame]:
        if not self.tasks:
            raise InputError("this model was trained with no labels, so it can embed and search but not predict")
        for names, causes, answers, novelty in self.runner.answers(items, ROWS_AT_ONCE):
            columns = [
                column
                for (task, classes), found in zip(self.tasks.items(), answers, strict=True)
                for column in _task_columns(task, classes, found, probabilities)
            ]
            columns.append(("unfamiliar", pd.Series((novelty > 1).numpy(), dtype="boolean")))
            errors = pd.Series(causes, dtype="string")
            read = [(name, values.where(errors == "")) for name, values in columns]
            yield _table([("path", pd.Series(names, dtype="string")), *read, ("error", errors)])

    def embed_blocks(self, items: list[Item], kind: Kind | None = None) -> Iterator[tuple[Block, np.ndarray]]:
        """Rows that could not be read are NaN."""
        saved, spaces = self.saved, list(self.description.spaces)
        allowed = spaces + ["fused"] * (len(spaces) > 1) + ["spots"] * bool(saved.spots)
        if kind and kind not in allowed:
            raise InputError(
                f"this {self.description.method} model has no {kind} features; allowed: {', '.join(allowed)}"
            )
        in_detail = kind == "spots" and "detail" in saved.spots
        branches = [PATCHES] if kind == "spots" else spaces if kind == "fused" else [kind or spaces[0]]
        for block, features in self.runner.features(items, [] if in_detail else branches, in_detail):
            if kind == "spots":
                spots = features if in_detail else saved.pool("whole", saved.kept_whole(features))
                vectors = F.normalize(spots["spots"][:, :-KEPT]).numpy()  # what kinds they are, and not how unusual
            else:
                sets = saved.vectors(features)
                vectors = torch.cat([saved.space(name).embed(sets[name][0]) for name in branches], dim=1).numpy()
            vectors[np.array(block.errors) != ""] = np.nan
            yield block, vectors

    def search_items(self, query: Picture, items: list[Item], by: Kind | None, top: int) -> pd.DataFrame:
        wanted = torch.from_numpy(self.embed(query, by))
        if len(wanted) != 1 or top < 1:
            raise InputError("search takes one query image, and a top of at least 1")
        blocks = self.embed_blocks(items, by)
        nearness = torch.cat([F.cosine_similarity(torch.from_numpy(vectors), wanted) for _, vectors in blocks])
        found = pd.DataFrame({"path": [item.name for item in items], "similarity": nearness.numpy()})
        return found.dropna().nlargest(top, "similarity")


def _task_columns(task: str, classes: list[str], found: Answer, every_class: bool) -> Iterator[tuple[str, pd.Series]]:
    yield task, pd.Series(np.array(classes, object)[found.picked.numpy()], dtype="string")
    yield f"{task}_confidence", pd.Series(found.probabilities.gather(1, found.picked[:, None])[:, 0].numpy())
    if found.score is not None and found.flagged is not None:
        yield f"{task}_score", pd.Series(found.score.numpy())
        yield f"{task}_flagged", pd.Series(found.flagged.numpy(), dtype="boolean")
    for number, name in enumerate(classes if every_class else []):
        yield f"{task}={name}", pd.Series(found.probabilities[:, number].numpy())


def _some(items: list[Item]) -> list[Item]:
    if not items:
        raise InputError("no image was given")
    return items


def _all_read(block: Block, vectors: np.ndarray) -> np.ndarray:
    for name, error in zip(block.names, block.errors, strict=True):
        if error:
            raise InputError(f"cannot read {name or 'an image'}: {error}")
    return vectors


def _table(columns: list[tuple[str, pd.Series]]) -> pd.DataFrame:
    """A task may itself be called `error`; then the later column gets an underscore."""
    named: dict[str, pd.Series] = {}
    for name, values in columns:
        while name in named:
            name += "_"
        named[name] = values
    return pd.DataFrame(named)
