"""Make chosen labels stand for all the images.

Labels that were picked for being doubtful, or for being easy, score otherwise than new images will. So each is
ranked by its margin among held-out images, which nobody chose, and each band of ranks gets its fair weight.
"""

import numpy as np

MAX_BANDS, LABELS_PER_BAND = 4, 25
LIMITS = 0.15, 5.0  # a few images must not decide the score
UNEVEN = 2.0  # chi-squared per degree of freedom; random labels average 1


def fair_weights(ranks: np.ndarray) -> np.ndarray:
    """With a mean of 1, from each labelled image's rank, 0 to 1. All are 1 if the ranks look like random labels'."""
    count = int(np.clip(len(ranks) // LABELS_PER_BAND, 1, MAX_BANDS))
    bands = np.minimum(ranks * count, count - 1).astype(int)
    found, expected = np.bincount(bands, minlength=count), len(ranks) / count
    if ((found - expected) ** 2 / expected).sum() <= UNEVEN * (count - 1):
        return np.ones(len(ranks))
    weights = (expected / found[bands]).clip(*LIMITS)
    return weights / weights.mean()
