"""The heads that ship, and predictions that they make of images that they never saw.

With plenty of labels, or a test split of the user's own, a task's test images are kept for its score. With few,
its head learns from every label, and the whole procedure is repeated in folds to see what it is worth.
"""

import numpy as np
import pandas as pd

from ststorm.config import ProbeParams
from ststorm.data.splits import SPLITS
from ststorm.encoders.features import FeatureSets
from ststorm.evaluation.choice import Labelled, choose_features
from ststorm.evaluation.cross_validation import TEST, CrossValidation, Selected
from ststorm.evaluation.folds import assign_folds
from ststorm.evaluation.protocol import Benchmark
from ststorm.progress import track

MIN_TEST_UNITS, MIN_TEST_UNITS_PER_CLASS = 200, 3
PLENTY = 10_000  # labels; from here on one rare class does not give up the test split
FEW = 300  # labels; up to here folds are smaller, so that each fit loses fewer of them


def select_heads(
    sets: FeatureSets, benchmark: Benchmark, probe: ProbeParams, seed: int
) -> tuple[str, dict[str, Selected]]:
    """The encoder, as `source_of` names it, and a head for each task that has labels of two classes to learn from."""
    divided = {task: divide(benchmark, task) for task in benchmark.labels}
    fitted = {task: own for task, (own, _) in divided.items() if len(set(own.names)) > 1}
    encoder, features = choose_features(sets, fitted)
    if not fitted:
        return encoder, {}
    tested = {task: divided[task][1] for task in fitted}
    fold_of = _shared_folds(benchmark, fitted, all(len(test.rows) for test in tested.values()), seed)
    choices = {}
    for fold in range(fold_of.max() + 1):
        rest = {task: own.where(fold_of[own.rows] != fold) for task, own in fitted.items()}
        # The choice is part of what a fold scores, unless the test split gives every score.
        is_scored = any(not len(test.rows) for test in tested.values())
        usable = {task: own for task, own in rest.items() if len(own.rows)}
        choices[fold] = choose_features(sets, usable) if is_scored else (encoder, features)

    selected = {}
    for task in track(fitted, len(fitted), "fitting the model"):
        chosen = {fold: own.get(task, features[task]) for fold, (_, own) in choices.items()}
        chosen[TEST] = features[task]
        selected[task] = CrossValidation(sets, benchmark, task, *divided[task], fold_of, probe).select(chosen)
    return encoder, selected


def divide(benchmark: Benchmark, task: str) -> tuple[Labelled, Labelled]:
    """The labels to learn from, and those to keep for the score."""
    splits, names = benchmark.splits, benchmark.names(task)
    rows = np.flatnonzero((names != "") & splits.split.isin(SPLITS))
    labelled = Labelled(rows, names[rows], splits.unit.to_numpy(object)[rows])
    is_test = (splits.split == "test").to_numpy()[rows]
    units = pd.Series(labelled.units).groupby(labelled.names).nunique()
    test_units = pd.Series(labelled.units).where(is_test).groupby(labelled.names).nunique()
    covers_classes = (test_units[units > 1] >= MIN_TEST_UNITS_PER_CLASS).all() or len(rows) >= PLENTY
    is_enough = len(set(labelled.units[is_test])) >= MIN_TEST_UNITS and covers_classes
    is_users = splits.given.to_numpy()[rows][is_test].any()
    kept = is_test & (is_enough or is_users)
    return labelled.where(~kept), labelled.where(kept)


def _shared_folds(benchmark: Benchmark, fitted: dict[str, Labelled], is_tested: bool, seed: int) -> np.ndarray:
    """Every image's fold. Tasks share an encoder, so they must hold out the same units."""
    fewest_first = sorted(fitted.values(), key=lambda own: len(own.rows))
    strata = np.full(len(benchmark.splits), "", object)
    for number, own in reversed(list(enumerate(fewest_first))):
        strata[own.rows] = f"{number}/" + own.names
    rows = np.flatnonzero(strata != "")
    count = 10 if len(rows) <= FEW else 4 if is_tested else 5
    fold_of = np.full(len(strata), TEST)
    fold_of[rows] = assign_folds(benchmark.splits.unit.to_numpy(object)[rows], strata[rows], count, seed)
    return fold_of
