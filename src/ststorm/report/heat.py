"""Pictures for the report with the saved model's heat maps."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from ststorm.inference.explaining import overlay
from ststorm.inference.inputs import list_items
from ststorm.inference.model import Model

SIDES = 224, 560  # a picture's long side is brought within these
EXAMPLES, PER_CLASS = 12, 2


@dataclass
class Painter:
    model: Model
    root: Path
    paths: pd.Series

    def pair(self, row: int, task: str, name: str) -> dict[str, bytes]:
        """The photograph, and the same under the evidence for that class."""
        (item,) = list_items(self.root / self.paths[row])
        is_one_class = self.model.description.tasks[0].features == "oddity"
        explained = self.model.explain_item(item, None if is_one_class else name, task)
        picture = explained.picture
        scale = min(max(max(picture.size), SIDES[0]), SIDES[1]) / max(picture.size)
        size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
        shown = {"photo": picture, "heat": overlay(picture, explained.heat)}
        return {key: _jpeg(each.resize(size)) for key, each in shown.items()}

    def examples(self, predictions: pd.DataFrame, task: str) -> list[dict[str, Any]]:
        """The surest of each class's right answers, of different units."""
        right = predictions[predictions.scored & (predictions.actual == predictions.predicted)]
        right = right.sort_values("confidence", ascending=False, kind="stable").drop_duplicates("unit")
        turn = right.groupby("actual").cumcount()
        chosen = right.loc[turn[turn < PER_CLASS].sort_values(kind="stable").index[:EXAMPLES]]
        return [
            {"actual": name, "path": self.paths[row]} | self.pair(row, task, name)
            for row, name in chosen.actual.sort_values(kind="stable").items()
        ]


def _jpeg(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=88)
    return buffer.getvalue()
