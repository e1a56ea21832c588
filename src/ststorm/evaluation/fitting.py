"""Fit one task's heads, with the unlabelled images wherever they can help."""

import numpy as np
import pandas as pd

from ststorm.config import ProbeParams
from ststorm.encoders.features import FeatureSets, gather
from ststorm.evaluation.choice import Labelled
from ststorm.evaluation.probes import fit_head
from ststorm.evaluation.self_training import Unlabelled, fit_ridge_head
from ststorm.networks.heads import Head

MAX_LABELS = 1500  # with more, the head is a tuned logistic regression, as in the papers' protocol
MIN_POOL, AMPLE_POOL, MAX_POOL = 30, 300, 2000
NO_UNITS = np.empty(0, object)


class HeadFitter:
    """`names` is each image's class, or "". Only the training split's unlabelled images are learned from."""

    def __init__(self, sets: FeatureSets, splits: pd.DataFrame, names: np.ndarray, probe: ProbeParams) -> None:
        self.sets, self.probe, self.units = sets, probe, splits.unit
        self.is_unlabelled = (names == "") & (splits.split == "train") & splits.sampled
        self.is_apart = self.is_unlabelled & ~splits.unit.isin(splits.unit[names != ""])
        self.pools: dict[tuple[str, bytes], Unlabelled] = {}

    def __call__(self, features: str, known: Labelled, scored_units: np.ndarray = NO_UNITS) -> Head:
        """No image of `scored_units` is touched, with or without a label."""
        parts, probe, rows = self.sets[features], self.probe, self._pool_rows(scored_units)
        is_linear = probe.head == "linear" and (len(parts) == 1 or probe.fusion == "blend")
        if not is_linear or len(known.rows) > MAX_LABELS:
            return fit_head(parts, known.rows, known.names, known.units, probe)
        widths = [part.shape[1] for part in parts]
        key = features, rows.tobytes()
        if probe.self_training and len(rows) >= MIN_POOL and key not in self.pools:
            self.pools[key] = Unlabelled(gather(parts, rows), widths)
        return fit_ridge_head(gather(parts, known.rows), widths, known, self.pools.get(key), probe.balanced)

    def _pool_rows(self, scored_units: np.ndarray) -> np.ndarray:
        """If units with no label hold enough images, every fold shares those, and their axes are found once."""
        if self.is_apart.sum() >= AMPLE_POOL:
            return np.flatnonzero(self.is_apart)[:MAX_POOL]  # rows are in order of hash, so any are a fair sample
        return np.flatnonzero(self.is_unlabelled & ~self.units.isin(scored_units))[:MAX_POOL]
