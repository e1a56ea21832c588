"""Heads that were trained with their networks, so that no fold can refit them: they are judged on held-out splits."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from ststorm.config import ProbeParams
from ststorm.encoders.features import FeatureSets, gather
from ststorm.evaluation.choice import Labelled
from ststorm.evaluation.cross_validation import TEST, Selected
from ststorm.evaluation.fitting import HeadFitter
from ststorm.evaluation.folds import assign_folds
from ststorm.evaluation.intervals import macro_f1_gain
from ststorm.evaluation.protocol import Benchmark, rank_classes
from ststorm.networks.heads import Head

FOLDS = 5  # here they only keep an image out of its own threshold


def labelled_in(benchmark: Benchmark, task: str, *splits: str) -> Labelled:
    names = benchmark.names(task)
    rows = np.flatnonzero((names != "") & benchmark.splits.split.isin(splits))
    return Labelled(rows, names[rows], benchmark.splits.unit.to_numpy(object)[rows])


def held_out(
    name: str,
    head: Head,
    learned: Labelled,
    calibrating: Labelled,
    test: Labelled,
    logits: Callable[[np.ndarray], Tensor],
) -> Selected:
    """It is scored on `test`, or with none on `calibrating`. `logits` takes rows, and has seen none of their labels."""
    seen = Labelled(*map(np.concatenate, zip(calibrating, test, strict=True)))
    folds = (
        assign_folds(calibrating.units, calibrating.names, FOLDS, seed=0) if len(calibrating.rows) else np.empty(0, int)
    )
    folds = np.concatenate([folds, np.full(len(test.rows), TEST)])
    worth = np.ones(len(test.rows) or len(calibrating.rows))
    return Selected(name, head, calibrating, seen, folds, logits(seen.rows), worth, learned=learned.rows)


def training_head(sets: FeatureSets, name: str, benchmark: Benchmark, task: str, probe: ProbeParams) -> Head | None:
    """The usual head, from the training split's labels alone. None if they are not of two classes."""
    known = labelled_in(benchmark, task, "train")
    return (
        HeadFitter(sets, benchmark.splits, benchmark.names(task), probe)(name, known)
        if benchmark.can_fit(task)
        else None
    )


def clear_lead(ours: tuple[Head, list], theirs: tuple[Head, list], images: Labelled) -> float:
    """The lower end of the 95% interval of the gain in macro-F1. Each side is a head and its features."""
    mine, others = (rank_classes(head, gather(parts, images.rows))[:, 0] for head, parts in (ours, theirs))
    return macro_f1_gain(images.names, mine, others, images.units)["low"]
