"""One task's saved head, and what heads like it make of labelled images that they never saw."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ststorm.config import ProbeParams
from ststorm.data.splits import uniform
from ststorm.encoders.features import FeatureSets, gather
from ststorm.evaluation.calibration import calibrate
from ststorm.evaluation.choice import Labelled, ridge_errors
from ststorm.evaluation.fitting import HeadFitter
from ststorm.evaluation.protocol import Benchmark
from ststorm.evaluation.self_training import margins
from ststorm.evaluation.tables import OWN_FEATURES, source_of, usual_features
from ststorm.evaluation.weighing import fair_weights
from ststorm.inference.answers import answer
from ststorm.inference.readout import Screen
from ststorm.networks.heads import Head

CURVE = (1 / 8, 1 / 4, 1 / 2)  # shares of the labels
MIN_UNCHOSEN, MAX_UNCHOSEN = 30, 1000
GOLDEN = 0.618  # its multiples spread evenly from 0 to 1
TEST = -1  # in place of a fold


@dataclass
class Selected:
    """One task's head. `seen` is the `fitted` images and then any test images; `folds` and `logits` follow it."""

    chosen: str  # the name of its feature set
    head: Head
    fitted: Labelled
    seen: Labelled
    folds: np.ndarray
    logits: Tensor  # [image, class], each by a head that never saw its unit; -inf for a class that it lacked
    worth: np.ndarray  # of each scored image, so that together they stand for all images
    # The classes that other heads give the scored images.
    rivals: dict[str, np.ndarray] = field(default_factory=dict)  # by their features
    curve: dict[int, np.ndarray] = field(default_factory=dict)  # by the smaller number of labels that they had
    screen: Screen | None = None
    normal: str | None = None  # if the screen is for all other classes, even those that the head lacks
    thresholds: np.ndarray = field(default_factory=lambda: np.empty(0))  # each image's, which it had no part in
    learned: np.ndarray | None = (
        None  # rows. If given, it learned from those, and `fitted` was held out to calibrate it
    )
    finetuned: str | None = None  # the name of the network that it was trained with

    @property
    def features(self) -> str:
        return source_of(self.chosen)[1]

    @property
    def labels_used(self) -> np.ndarray:
        return self.fitted.rows if self.learned is None else np.union1d(self.learned, self.fitted.rows)

    @property
    def is_judged(self) -> np.ndarray:
        """Whether the head that saw each image had its class to give."""
        given = pd.Index(self.head.classes).get_indexer(self.seen.names)
        return (given >= 0) & self.logits[range(len(given)), given].isfinite().numpy()

    @property
    def is_wanted(self) -> np.ndarray:
        """By its label, whether each image should be flagged."""
        if self.normal is not None:
            return self.seen.names != self.normal
        return np.isin(self.seen.names, self.screen.classes if self.screen else [])

    @property
    def scores(self) -> np.ndarray:
        score = answer(self.head, self.logits, self.screen).score
        assert score is not None
        return score.nan_to_num().numpy()

    @property
    def is_tested(self) -> bool:
        return TEST in self.folds

    @property
    def is_scored(self) -> np.ndarray:
        return (self.folds == TEST) == self.is_tested

    @property
    def predicted(self) -> np.ndarray:
        picked = answer(self.head, self.logits, self.screen, torch.from_numpy(self.thresholds).float()).picked
        return np.array(self.head.classes, object)[picked.numpy()]


class CrossValidation:
    """One task's heads, each fitted without one fold."""

    def __init__(
        self,
        sets: FeatureSets,
        benchmark: Benchmark,
        task: str,
        fitted: Labelled,
        test: Labelled,
        fold_of: np.ndarray,
        probe: ProbeParams,
    ) -> None:
        self.sets, self.splits, self.fitted = sets, benchmark.splits, fitted
        self.fit = HeadFitter(sets, benchmark.splits, benchmark.names(task), probe)
        self.seen = Labelled(*map(np.concatenate, zip(fitted, test, strict=True)))
        self.folds = np.concatenate([fold_of[fitted.rows], np.full(len(test.rows), TEST)])
        self.classes = pd.Index(np.unique(fitted.names))
        self.luck = uniform(fitted.units, "curve")
        self.heads: dict[tuple[str, int, float], Head | None] = {}

    def select(self, chosen: dict[int, str]) -> Selected:
        """`chosen` names the features of each fold's head; those of `TEST` are the saved head's."""
        head, logits = self.head(chosen[TEST], TEST), self.logits(chosen)
        assert head is not None
        calibrate(head, logits[: len(self.fitted.rows)], self.fitted.names)
        is_tested = TEST in self.folds
        worth = np.ones((self.folds == TEST).sum()) if is_tested else self._worth(chosen)
        selected = Selected(chosen[TEST], head, self.fitted, self.seen, self.folds, logits, worth)

        def guesses(names: dict[int, str], share: float = 1.0) -> np.ndarray:
            scored = {fold: name for fold, name in names.items() if (fold == TEST) == is_tested}
            picked = self.logits(scored, share).argmax(dim=1).numpy()
            return self.classes.to_numpy(object)[picked[selected.is_scored]]

        is_own = selected.chosen.removeprefix("untrained_") in OWN_FEATURES
        own = selected.features if is_own else usual_features(self.sets)
        for name in [own, f"untrained_{own}", *_best_baseline(self.sets, self.fitted)]:
            selected.rivals[name] = guesses(dict.fromkeys(chosen, name))
        for share in CURVE:
            if share * len(self.fitted.rows) >= 2 * len(self.classes):
                selected.curve[round(share * len(self.fitted.rows))] = guesses(chosen, share)
        return selected

    def head(self, features: str, fold: int, share: float = 1.0) -> Head | None:
        """From a `share` of the other folds' units. None if there are none."""
        if (features, fold, share) not in self.heads:
            is_known = self.folds[: len(self.luck)] != fold
            luck = (self.luck + GOLDEN * fold) % 1  # each fold has other labels, which averages out their luck
            if is_known.any():
                is_known &= luck <= np.quantile(luck[is_known], share)
            known, scored_units = self.fitted.where(is_known), self.seen.units[self.folds == fold]
            self.heads[features, fold, share] = self.fit(features, known, scored_units) if is_known.any() else None
        return self.heads[features, fold, share]

    def logits(self, names: dict[int, str], share: float = 1.0) -> Tensor:
        """[image, class] for `seen`, by the features that `names` gives each fold."""
        logits = torch.full((len(self.folds), len(self.classes)), -torch.inf)
        for fold, name in names.items():
            places = np.flatnonzero(self.folds == fold)
            if len(places) and (head := self.head(name, fold, share)):
                columns = self.classes.get_indexer(head.classes)
                logits[torch.from_numpy(places)[:, None], columns] = head(
                    gather(self.sets[name], self.seen.rows[places])
                )
        return logits

    def _worth(self, chosen: dict[int, str]) -> np.ndarray:
        """Each fold's head ranks its images among the held-out splits' images that it has not learned from."""
        splits, ranks = self.splits, np.full(len(self.folds), 0.5)
        is_held_out = splits.split.isin(["validation", "test"]) & splits.sampled
        if (is_held_out & ~splits.unit.isin(self.seen.units)).sum() < MIN_UNCHOSEN:
            return np.ones(len(ranks))
        for fold in np.unique(self.folds).tolist():
            if head := self.head(chosen[fold], fold):
                others = np.flatnonzero(is_held_out & ~splits.unit.isin(self.seen.units[self.folds != fold]))
                own, usual = (
                    margins(head(gather(self.sets[chosen[fold]], rows)))
                    for rows in (self.seen.rows[self.folds == fold], others[:MAX_UNCHOSEN])
                )
                ranks[self.folds == fold] = (usual < own[:, None]).float().mean(dim=1).numpy()
        return fair_weights(ranks)


def _best_baseline(sets: FeatureSets, fitted: Labelled) -> list[str]:
    """Its name, if any frozen model was run."""
    frozen = {name: parts for name, parts in sets.items() if source_of(name)[0] == name}
    errors = ridge_errors(frozen, fitted)
    return sorted(errors, key=errors.__getitem__)[:1]
