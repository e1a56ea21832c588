"""95% intervals of macro-F1, by a Bayesian bootstrap over units.

Whole units are weighed, because two pictures of one lesion are not two pieces of evidence. Each class also
gets half a unit of hits and half a unit of errors, as in Jeffreys' prior, so a few lucky images prove little.
"""

import numpy as np
import pandas as pd

from ststorm.evaluation.metrics import Counts, Worth, count, encode, scores

RESAMPLES = 400
TAILS = [0.025, 0.975]
# Folds share most of their labels, so their errors are alike and a bootstrap of them is too narrow.
CROSS_VALIDATED = 1.5


def macro_f1_interval(
    truth: np.ndarray, draws: list[np.ndarray], units: np.ndarray, widening: float = 1.0, worth: Worth = 1.0
) -> tuple[float, float]:
    """Of the mean over label draws."""
    score = np.mean([scores(truth, guesses, worth)["macro_f1"] for guesses in draws])
    resampled = np.mean([_resampled(truth, guesses, units, worth, prior_seed=0) for guesses in draws], axis=0)
    low, high = _around(float(score), resampled, widening)
    return max(low, 0.0), min(high, 1.0)


def macro_f1_gain(
    truth: np.ndarray,
    ours: np.ndarray,
    theirs: np.ndarray,
    units: np.ndarray,
    widening: float = 1.0,
    worth: Worth = 1.0,
) -> dict[str, float]:
    """Paired: both sides are scored on the same weighing of the units."""
    gain = scores(truth, ours, worth)["macro_f1"] - scores(truth, theirs, worth)["macro_f1"]
    resampled = _resampled(truth, ours, units, worth, prior_seed=0) - _resampled(
        truth, theirs, units, worth, prior_seed=1
    )
    low, high = _around(gain, resampled, widening)
    return {"mean": gain, "low": low, "high": high}


def _around(value: float, resampled: np.ndarray, widening: float) -> tuple[float, float]:
    """The prior pulls resamples toward the middle, so the interval reaches at least as far from `value` too."""
    middle = np.median(resampled)
    below, above = widening * (np.quantile(resampled, TAILS) - middle)
    return float(min(value, middle) + below), float(max(value, middle) + above)


def _resampled(truth: np.ndarray, guesses: np.ndarray, units: np.ndarray, worth: Worth, prior_seed: int) -> np.ndarray:
    """Macro-F1 [resample], over the classes in `truth`."""
    unit_of, distinct = pd.factorize(units)
    actual, guessed = encode(truth, guesses)
    weights = np.random.default_rng(0).standard_exponential((RESAMPLES, len(distinct)), np.float32)
    classes = actual.max() + 1  # those in `truth` have the lowest codes
    counts = Counts(*(each[:, :classes] for each in count(actual, guessed, unit_of, weights, worth)))
    unit_size = np.bincount(actual) / pd.Series(unit_of).groupby(actual).nunique().to_numpy()
    hits, errors = unit_size * np.random.default_rng([1, prior_seed]).gamma(0.5, size=(2, RESAMPLES, classes))
    f1 = 2 * (counts.hits + hits) / (counts.actual + counts.guessed + 2 * (hits + errors))
    return f1.mean(axis=1)
