import numpy as np
import pytest
from scipy.special import expit

from ststorm.evaluation.thresholds import threshold, units_needed


@pytest.mark.parametrize("catch", [0.8, 0.95])
def test_a_threshold_from_retakes_catches_the_share_of_new_units_that_was_asked(catch):
    rng, units, caught = np.random.default_rng(0), np.arange(200).repeat(5), []
    is_wanted = units < 40
    for _ in range(200):
        scores = expit(rng.normal(size=200)[units] + 2 * is_wanted + 0.05 * rng.normal(size=1000))
        caught.append((expit(rng.normal(2, size=500)) >= threshold(scores, is_wanted, units, catch)).mean())
    assert catch - 0.01 < np.mean(caught) < catch + 0.05


def test_a_class_that_stands_well_apart_is_caught_though_new_images_are_less_clear():
    scores = np.array([0.99, 0.98, 0.01, 0.02, 0.005])
    assert 0.3 < threshold(scores, scores > 0.5, np.arange(5), 0.95) < 0.7


def test_the_units_that_a_share_takes():
    assert [units_needed(share) for share in (0.5, 0.9, 0.95, 0.99)] == [1, 9, 19, 99]
