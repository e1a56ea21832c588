"""What training shows after each epoch. It reads a copy of the encoder and changes no weight."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ststorm.data.batches import ImageSet
from ststorm.data.store import Records
from ststorm.encoders.base import BRANCHES, Encoder
from ststorm.encoders.features import effective_rank, extract
from ststorm.errors import InputError
from ststorm.evaluation.metrics import scores
from ststorm.evaluation.probes import Neighbours
from ststorm.hardware import Hardware
from ststorm.progress import say
from ststorm.training.loop import Record

CHECKS = 5  # per run, which keeps the cost to a few per cent
FEW_OF = 24  # features have collapsed if only one dimension in this many is live
IMAGES_TO_TELL = 16  # for each dimension
MAX_KNOWN, MAX_ASKED, MAX_FOR_COLLAPSE = 800, 400, 128


class Monitor:
    """Adds each branch's effective rank and, given labels, its validation kNN macro-F1."""

    def __init__(
        self,
        snapshot: Callable[[], Encoder],
        store: Records,
        split: np.ndarray,
        names: np.ndarray,
        size: int,
        epochs: int,
        hardware: Hardware,
    ) -> None:
        self.snapshot, self.size, self.epochs, self.hardware = snapshot, size, epochs, hardware
        rng = np.random.default_rng(0)
        training = rng.permutation(np.flatnonzero(split == "train"))
        known = training[np.argsort(names[training] == "", kind="stable")][:MAX_KNOWN]  # labelled images first
        self.known_names = names[known][names[known] != ""]
        asked = rng.permutation(np.flatnonzero((split == "validation") & (names != "")))
        asked = asked[: MAX_ASKED if len(self.known_names) else 0]
        self.image_sets, self.asked_names = [ImageSet(store, known), ImageSet(store, asked)], names[asked]
        self.sample = ImageSet(store, training[:MAX_FOR_COLLAPSE])

    def __call__(self, record: Record) -> None:
        epoch = int(record["epoch"])
        if is_due(epoch, self.epochs, CHECKS):
            features = extract(self.snapshot().learning(), self.image_sets, self.size, self.hardware)
            for branch in sorted(features.keys() & BRANCHES):
                known, asked = features[branch].split([len(image_set) for image_set in self.image_sets])
                record[f"{branch}_rank"] = effective_rank(known)
                if len(asked):
                    guesses = Neighbours(known[: len(self.known_names)], self.known_names).predict(asked)
                    record[f"{branch}_knn"] = scores(self.asked_names, guesses)["macro_f1"]
        values = "  ".join(f"{name} {value:.3g}" for name, value in list(record.items())[2:])
        say(f"epoch {epoch}/{self.epochs}: {values}")

    def refuse_collapse(self, trained: Encoder, twin: Encoder) -> None:
        """Judged against the twin, so that a set of near-identical pictures is not blamed on training."""
        after = extract(trained.learning(), [self.sample], self.size, self.hardware)
        before = extract(twin.learning(), [self.sample], self.size, self.hardware)
        for branch in sorted(after.keys() & BRANCHES):
            new, old = after[branch], before[branch]
            has_shrunk = not _variety(new) >= _variety(old) / 50
            few = max(2, min(new.shape[1] / FEW_OF, len(new) / IMAGES_TO_TELL))
            if has_shrunk or _live(new) <= min(few, _live(old) / 3):
                raise InputError(
                    f"the {branch} features collapsed: they no longer tell images apart, so nothing is saved. "
                    "Lower the optimizer's lr, or restore the loss weights that you changed"
                )


def _live(features: Tensor) -> int:
    """How many dimensions hold 99% of the variance."""
    variances = torch.linalg.svdvals(features - features.mean(dim=0)).square()
    return 1 + int((variances.cumsum(dim=0) < 0.99 * variances.sum()).sum())


def _variety(features: Tensor) -> float:
    """The share of the features' length that differs between images."""
    return ((features - features.mean(dim=0)).norm() / (features.norm() + 1e-12)).item()


def is_due(epoch: int, epochs: int, times: int) -> bool:
    """True for `times` evenly spaced epochs, the last among them."""
    return epoch * times // epochs > (epoch - 1) * times // epochs
