"""Scores from class names, so that a class is never mistaken for another with the same number."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

MANY_CLASSES = 20  # from here on, top-5 says something
Worth = np.ndarray | float  # how much each image counts


class Counts(NamedTuple):
    """Each is [weighing, class]."""

    actual: np.ndarray
    guessed: np.ndarray
    hits: np.ndarray


def encode(truth: np.ndarray, guesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, _ = pd.factorize(np.concatenate([truth, guesses]))
    return codes[: len(truth)], codes[len(truth) :]


def count(
    truth: np.ndarray, guesses: np.ndarray, unit_of: np.ndarray, weights: np.ndarray, worth: Worth = 1.0
) -> Counts:
    """From class codes. Each row of `weights` [weighing, unit] says how much each unit counts."""
    shape = weights.shape[1], max(truth.max(), guesses.max()) + 1

    def total(codes: np.ndarray, counted: np.ndarray) -> np.ndarray:
        return weights @ csr_array(((counted * worth).astype(weights.dtype), (unit_of, codes)), shape)

    every = np.ones(len(truth))
    return Counts(total(truth, every), total(guesses, every), total(truth, truth == guesses))


def scores(truth: np.ndarray, guesses: np.ndarray, worth: Worth = 1.0) -> dict[str, float]:
    """F1 is averaged over the classes in `truth`, whether or not training had them."""
    actual, guessed, hits = count(*encode(truth, guesses), np.zeros(len(truth), int), np.ones((1, 1)), worth)
    f1 = 2 * hits / (actual + guessed).clip(min=1e-9)
    return {
        "macro_f1": float(f1[actual > 0].mean()),
        "weighted_f1": float((f1 * actual).sum() / actual.sum()),
        "accuracy": float(hits.sum() / actual.sum()),
    }


def ranked_scores(truth: np.ndarray, ranked: np.ndarray, classes: int) -> dict[str, float]:
    """`ranked` [image, up to 5] holds the likeliest class names first."""
    top_5 = {"top_5": float((ranked == truth[:, None]).any(axis=1).mean())} if classes >= MANY_CLASSES else {}
    return scores(truth, ranked[:, 0]) | top_5


def class_scores(predictions: pd.DataFrame) -> pd.DataFrame:
    """A row for each actual class, from the columns `actual`, `predicted` and `unit`."""
    by_class = predictions.assign(hit=predictions.actual == predictions.predicted).groupby("actual")
    table = by_class.agg(images=("unit", "size"), units=("unit", "nunique"))
    hits, guessed = by_class.hit.sum(), predictions.predicted.value_counts().reindex(table.index, fill_value=0)
    table["precision"] = hits / guessed.clip(lower=1)
    table["recall"] = hits / table.images
    table["f1"] = 2 * hits / (table.images + guessed)
    return table.reset_index(names="name")
