"""Nested 1%, 10% and 100% sets of the training labels."""

import numpy as np
import pandas as pd

from ststorm.data.splits import uniform

FRACTIONS = (1, 10, 100)  # per cent


def draw_fractions(splits: pd.DataFrame, labels: pd.DataFrame, draws: int, seed: int) -> pd.DataFrame:
    """Per column `task/draw`, the smallest fraction that holds each image; 0 if none does.

    Each class gives its share, and at least one image.
    """
    fractions = {}
    for draw in range(draws):
        luck = pd.Series(uniform(splits.sha, f"{seed}/labels/{draw}"))
        for task in labels:
            usable = (splits.split == "train") & (labels[task] != "")
            by_class = luck[usable].groupby(labels[task][usable])
            rank, size = by_class.rank(method="first"), by_class.transform("size")
            inside = [rank <= np.maximum(1, np.rint(size * percent / 100)) for percent in FRACTIONS]
            smallest = np.zeros(len(splits), np.uint8)
            smallest[usable] = np.select(inside, FRACTIONS)
            fractions[f"{task}/{draw}"] = smallest
    return pd.DataFrame(fractions, index=splits.index)


def labelled_rows(fractions: pd.DataFrame, task: str, percent: int) -> list[np.ndarray]:
    """The rows of each draw. All draws agree at 100%, so that fraction has one."""
    draws = [fractions[column] for column in fractions if column.rpartition("/")[0] == task]
    return [np.flatnonzero(draw.between(1, percent)) for draw in draws[: 1 if percent == 100 else None]]
