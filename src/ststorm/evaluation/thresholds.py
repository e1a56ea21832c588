"""A threshold that catches a share of some images, and how many independent ones that takes."""

import math

import numpy as np
from scipy.special import expit, logit

SURE = 1e-7  # float32 tells no probability nearer to 0 or 1


def units_needed(catch: float) -> float:
    """With fewer, even the lowest score among them is too high a threshold."""
    return math.ceil(catch / (1 - catch) - 1e-9) if catch < 1 else math.inf


def threshold(scores: np.ndarray, is_wanted: np.ndarray, units: np.ndarray, catch: float) -> float:
    """The lowest score to catch allows for one more unit, missed whole, as in conformal risk control.

    The threshold lies halfway from there to the next image that is not wanted. A threshold on that score itself
    would miss any new image that is a little less clear, however far off all the others are.
    """
    wanted, count = np.sort(scores[is_wanted]), len(set(units[is_wanted]))
    missed = max(0, (1 - catch) * (count + 1) - 1) / count
    lowest = wanted[math.floor(missed * len(wanted) + 1e-9)]
    below = scores[~is_wanted & (scores < lowest)]
    ends = np.clip([lowest, below.max() if len(below) else 0], SURE, 1 - SURE).astype(float)
    return min(float(expit(logit(ends).mean())), float(lowest))
