"""Which encoder, and which of its features, a model should read.

With few labels, macro-F1 moves in steps too coarse to choose by. The cross-validated squared error of a
kernel ridge is smooth, ranks features much as a head does, and is cheap enough to repeat inside every fold.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from ststorm.encoders.features import FeatureSets, gather, scaling
from ststorm.evaluation.folds import assign_folds
from ststorm.evaluation.probes import class_weights
from ststorm.evaluation.tables import SPOT_FEATURES, source_of, usual_features

FOLDS = 5
MAX_IMAGES = 800
RIDGES = torch.tensor([0.04, 0.15, 0.5])
INTERCEPT = 0.3  # a constant feature
HANDICAP = 0.4  # over the root of the number of labels: other encoders and features than the usual must win clearly
SPOTS_HANDICAP = 1.07  # however many labels there are, since reading in detail makes prediction several times slower


class Labelled(NamedTuple):
    """Some labelled images of one task."""

    rows: np.ndarray
    names: np.ndarray
    units: np.ndarray

    def where(self, mask: np.ndarray) -> Labelled:
        return Labelled(self.rows[mask], self.names[mask], self.units[mask])


def choose_features(sets: FeatureSets, tasks: dict[str, Labelled]) -> tuple[str, dict[str, str]]:
    """The encoder for all tasks, as `source_of` names it, and the name of its best set for each.

    Further training can harm published weights, and a frozen model can be better still. Then that is what should ship.
    """
    if not tasks:
        return "", {}
    errors = pd.DataFrame({task: ridge_errors(sets, labelled) for task, labelled in tasks.items()})  # [set, task]
    handicap = 1 + HANDICAP / min(MAX_IMAGES, *(len(labelled.rows) for labelled in tasks.values())) ** 0.5
    encoders, features = (np.array(each) for each in zip(*map(source_of, errors.index), strict=True))
    by_features = np.where(features == usual_features(sets), 1, handicap)
    by_features[np.isin(features, SPOT_FEATURES)] = max(handicap, SPOTS_HANDICAP)
    errors = errors.mul(by_features * np.where(encoders == "", 1, handicap), axis=0)
    best = errors.groupby(encoders, sort=False).min().mean(axis=1).idxmin()
    return best, errors[encoders == best].idxmin().to_dict()


def ridge_errors(sets: FeatureSets, labelled: Labelled) -> dict[str, float]:
    """For each set, its held-out error with classes weighed alike. About 1 is no better than chance."""
    labelled = _sample(labelled)
    folds, errors = assign_folds(labelled.units, labelled.names, FOLDS, seed=0), {}
    for name, parts in sets.items():
        kernel = torch.stack([_kernel(gather([part], labelled.rows)) for part in parts]).mean(dim=0)
        errors[name] = _held_out_errors(kernel, labelled.names, folds).min().item()
    return errors


def best_ridge(features: Tensor, names: np.ndarray, units: np.ndarray) -> float:
    """For `features` [images, width] that are about 1 long."""
    labelled = _sample(Labelled(np.arange(len(names)), names, units))
    own, folds = features[labelled.rows], assign_folds(labelled.units, labelled.names, FOLDS, seed=0)
    return RIDGES[_held_out_errors(own @ own.T, labelled.names, folds).argmin()].item()


def _sample(labelled: Labelled) -> Labelled:
    """At most `MAX_IMAGES`, taken from the classes in turn."""
    order = np.random.default_rng(0).permutation(len(labelled.rows))
    turn = pd.Series(order).groupby(labelled.names[order]).cumcount().to_numpy()
    return labelled.where(np.sort(order[turn.argsort(kind="stable")[:MAX_IMAGES]]))


def _kernel(features: Tensor) -> Tensor:
    """[images, images], with a diagonal of about 1."""
    mean, spread = scaling(features)
    standardised = (features - mean) / spread
    return standardised @ standardised.T / features.shape[1]


def _held_out_errors(kernel: Tensor, names: np.ndarray, folds: np.ndarray) -> Tensor:
    """At each of `RIDGES`. One inverse gives every fold's residuals."""
    if folds.max() == 0:
        return torch.ones(len(RIDGES))
    codes = torch.from_numpy(pd.factorize(names)[0])
    weights = class_weights(codes, balanced=True)[codes]
    targets = F.one_hot(codes) - 1 / (codes.max() + 1)
    inverse = torch.linalg.inv(kernel + INTERCEPT**2 + RIDGES[:, None, None] * torch.diag(1 / weights))
    dual = inverse @ targets  # [ridge, image, class]
    error = torch.zeros(len(RIDGES))
    for fold in np.unique(folds):
        held = torch.from_numpy(folds == fold)
        residuals = torch.linalg.solve(inverse[:, held][:, :, held], dual[:, held])
        error += residuals.square().sum(dim=2) @ weights[held]
    return error / (targets.square().sum(dim=1) @ weights + 1e-9)
