"""A model from good examples alone: an image is unusual if some of its patches are unlike all of theirs."""

import numpy as np
import torch

from ststorm.encoders.spots import Spots
from ststorm.evaluation.choice import Labelled
from ststorm.evaluation.cross_validation import TEST, Selected
from ststorm.evaluation.folds import assign_folds
from ststorm.evaluation.protocol import Benchmark
from ststorm.evaluation.selection import divide
from ststorm.evaluation.spotting import Detail
from ststorm.inference.readout import Screen
from ststorm.networks.heads import Head
from ststorm.training.ordinary import familiar_limit, kept_patches, learn_centres, learn_spots

MIN_UNITS = 8  # fewer are more likely the first labels of a task that has other classes
MAX_IMAGES, FOLDS = 600, 4
ORDINARY = 0.8  # good examples have few defects to leave out


def one_class_task(benchmark: Benchmark) -> str | None:
    """The first task with enough labels to learn from, if they are all of one class."""
    for task in benchmark.labels:
        fitted, _ = divide(benchmark, task)
        if len(set(fitted.names)) == 1 and len(set(fitted.units)) >= MIN_UNITS:
            return task
    return None


def fit_one_class(detail: Detail, benchmark: Benchmark, task: str, false_alarms: float) -> tuple[Spots, Selected]:
    """The threshold comes from the good images, each measured by centres that its unit had no part in."""
    good, test = divide(benchmark, task)
    good = good.where(np.arange(len(good.rows)) < MAX_IMAGES)
    folds, oddities = assign_folds(good.units, good.names, FOLDS, seed=0), torch.empty(len(good.rows), 1)
    for fold in np.unique(folds):
        others = learn_centres(detail[good.rows[folds != fold]], ORDINARY)
        oddities[folds == fold] = others.oddity(kept_patches(others, detail[good.rows[folds == fold]]))
    spots = learn_spots(detail[good.rows], [], ORDINARY)
    spots.limit = familiar_limit(oddities)

    normal = good.names[0]
    unusual = "other" if normal == "unusual" else "unusual"
    head = Head("linear", [1], [normal, unusual]).eval().requires_grad_(False)
    head.mean = oddities.quantile(1 - false_alarms, dim=0, interpolation="higher") + 1e-6
    head.spread = oddities.std(dim=0) + 1e-6
    head.classifier[0].load_state_dict({"weight": torch.tensor([[0.0], [1.0]]), "bias": torch.zeros(2)})

    for start in range(0, len(test.rows), MAX_IMAGES):
        oddities = torch.cat([oddities, spots.oddity(kept_patches(spots, detail[test.rows[start:][:MAX_IMAGES]]))])
    test = test._replace(names=np.where(test.names == normal, normal, unusual).astype(object))
    seen = Labelled(*map(np.concatenate, zip(good, test, strict=True)))
    folds = np.concatenate([folds, np.full(len(test.rows), TEST)])
    selected = Selected("oddity", head, good, seen, folds, head(oddities), np.ones(len(test.rows) or len(good.rows)))
    selected.screen, selected.thresholds = Screen(classes=[unusual], threshold=0.5), np.full(len(folds), 0.5)
    return spots, selected
