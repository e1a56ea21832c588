"""Scores from class names, so that a class is never mistaken for another with the same number."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

BOOTSTRAPS = 200
MANY_CLASSES = 20  # from here on, top-5 says something


def _encode(truth: np.ndarray, guesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, _ = pd.factorize(np.concatenate([truth, guesses]))
    return codes[: len(truth)], codes[len(truth) :]


def _scores(truth: np.ndarray, guesses: np.ndarray, unit_of: np.ndarray, repeats: np.ndarray) -> dict[str, np.ndarray]:
    """One of each score per row of `repeats` [resample, unit], which says how often each unit counts."""
    shape = repeats.shape[1], max(truth.max(), guesses.max()) + 1
    actual, guessed, hits = (
        repeats @ csr_array((np.broadcast_to(counted, len(codes)).astype(float), (unit_of, codes)), shape)
        for codes, counted in ((truth, 1), (guesses, 1), (truth, truth == guesses))
    )
    f1 = 2 * hits / (actual + guessed).clip(min=1)
    return {
        "macro_f1": f1.sum(axis=1) / (actual > 0).sum(axis=1),
        "weighted_f1": (f1 * actual).sum(axis=1) / actual.sum(axis=1),
        "accuracy": hits.sum(axis=1) / actual.sum(axis=1),
    }


def scores(truth: np.ndarray, guesses: np.ndarray) -> dict[str, float]:
    """F1 is averaged over the classes in `truth`, whether or not training had them."""
    once = _scores(*_encode(truth, guesses), np.zeros(len(truth), int), np.ones((1, 1)))
    return {name: float(values[0]) for name, values in once.items()}


def ranked_scores(truth: np.ndarray, ranked: np.ndarray, classes: int) -> dict[str, float]:
    """`ranked` [image, up to 5] holds the likeliest class names first."""
    top_5 = {"top_5": float((ranked == truth[:, None]).any(axis=1).mean())} if classes >= MANY_CLASSES else {}
    return scores(truth, ranked[:, 0]) | top_5


def macro_f1_interval(truth: np.ndarray, draws: list[np.ndarray], units: np.ndarray) -> tuple[float, float]:
    """95% bootstrap interval of the mean over label draws."""
    low, high = np.quantile(_resampled(truth, draws, units).mean(axis=1), [0.025, 0.975])
    return float(low), float(high)


def macro_f1_gain(truth: np.ndarray, ours: np.ndarray, theirs: np.ndarray, units: np.ndarray) -> dict[str, float]:
    """With its 95% interval, which is paired: both sides are scored on each resample."""
    low, high = np.quantile(np.subtract(*_resampled(truth, [ours, theirs], units).T), [0.025, 0.975])
    return {"mean": scores(truth, ours)["macro_f1"] - scores(truth, theirs)["macro_f1"], "low": low, "high": high}


def _resampled(truth: np.ndarray, draws: list[np.ndarray], units: np.ndarray) -> np.ndarray:
    """Macro-F1 [resample, draw]. Whole units are resampled, because two pictures of one lesion are
    not two pieces of evidence."""
    unit_of, distinct = pd.factorize(units)
    rng, count = np.random.default_rng(0), len(distinct)
    repeats = np.stack([np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(BOOTSTRAPS)])
    return np.column_stack([_scores(*_encode(truth, guesses), unit_of, repeats)["macro_f1"] for guesses in draws])
