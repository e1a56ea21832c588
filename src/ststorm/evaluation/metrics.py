"""Scores from class names, so that a class is never mistaken for another with the same number."""

import numpy as np
import pandas as pd

BOOTSTRAPS = 200
MANY_CLASSES = 20  # from here on, top-5 says something


def _encode(truth: np.ndarray, guesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, _ = pd.factorize(np.concatenate([truth, guesses]))
    return codes[: len(truth)], codes[len(truth) :]


def _scores(truth: np.ndarray, guesses: np.ndarray, repeats: np.ndarray) -> dict[str, float]:
    size = max(truth.max(), guesses.max()) + 1
    actual, guessed = np.bincount(truth, repeats, size), np.bincount(guesses, repeats, size)
    hits = np.bincount(truth, repeats * (truth == guesses), size)
    present = actual > 0
    f1 = 2 * hits[present] / (actual + guessed)[present]
    return {
        "macro_f1": float(f1.mean()),
        "weighted_f1": float(np.average(f1, weights=actual[present])),
        "accuracy": float(hits.sum() / actual.sum()),
    }


def scores(truth: np.ndarray, guesses: np.ndarray) -> dict[str, float]:
    """F1 is averaged over the classes in `truth`, whether or not training had them."""
    return _scores(*_encode(truth, guesses), np.ones(len(truth)))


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
    pairs = [_encode(truth, guesses) for guesses in draws]
    rng, rows = np.random.default_rng(0), []
    for _ in range(BOOTSTRAPS):
        repeats = np.bincount(rng.integers(len(distinct), size=len(distinct)), minlength=len(distinct))[unit_of]
        rows.append([_scores(*pair, repeats)["macro_f1"] for pair in pairs])
    return np.array(rows)
