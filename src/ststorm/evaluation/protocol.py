"""The frozen-probe protocol: every task, feature set, label fraction and label draw."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from torch import Tensor

from ststorm.config import ProbeParams
from ststorm.data.fractions import FRACTIONS, labelled_rows
from ststorm.data.store import chunks
from ststorm.encoders.features import IMAGES_PER_SHARD, FeatureSets, gather
from ststorm.evaluation.intervals import macro_f1_interval
from ststorm.evaluation.metrics import ranked_scores, scores
from ststorm.evaluation.probes import Neighbours, fit_head
from ststorm.evaluation.tables import KEYS, score_table
from ststorm.networks.heads import Head
from ststorm.progress import track

MAX_VOTERS, MAX_ASKED = 8000, 2000  # for the kNN score, whose cost is their product


@dataclass
class Benchmark:
    """Labels and splits. Features have a row per image, then perhaps per stylized test image."""

    labels: pd.DataFrame
    splits: pd.DataFrame
    fractions: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def read(cls, labels: Path, splits: Path, fractions: Path) -> Self:
        return cls(*map(pd.read_parquet, (labels, splits, fractions)))

    def names(self, task: str) -> np.ndarray:
        return self.labels[task].to_numpy(dtype=object)

    def can_fit(self, task: str) -> bool:
        """Whether the training split has labels of two classes."""
        return len(set(self.names(task)[self.splits.split == "train"]) - {""}) > 1

    def subsets(self, task: str, feature_rows: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each scored subset, its rows in the features and its rows in the labels."""
        known = self.names(task) != ""
        rows = {name: np.flatnonzero((self.splits.split == name) & known) for name in ("validation", "test")}
        held_out = self.splits.get("held_out", pd.Series("", self.splits.index))
        rows |= {f"domain_{name}": np.flatnonzero((held_out == name) & known) for name in sorted(set(held_out) - {""})}
        subsets = {name: (own, own) for name, own in rows.items() if len(own)}
        if feature_rows > len(known) and len(rows["test"]):
            place = np.searchsorted(np.flatnonzero(self.splits.restyled), rows["test"])
            subsets["stylized"] = len(known) + place, rows["test"]
        return subsets

    def fit(self, parts: list, task: str, rows: np.ndarray, probe: ProbeParams) -> Head:
        return fit_head(parts, rows, self.names(task)[rows], self.splits.unit.to_numpy()[rows], probe)

    def summarise(self, task: str, rows: np.ndarray, draws: list[np.ndarray]) -> dict[str, float]:
        """Mean scores of ranked guesses over label draws, with their spread and an interval."""
        truth = self.names(task)[rows]
        classes = len(set(self.names(task)) - {""})
        each = pd.DataFrame([ranked_scores(truth, ranked, classes) for ranked in draws])
        low, high = macro_f1_interval(truth, [ranked[:, 0] for ranked in draws], self.splits.unit.to_numpy()[rows])
        return each.mean().to_dict() | {"macro_f1_std": each.macro_f1.std(), "macro_f1_low": low, "macro_f1_high": high}


def rank_classes(head: Head, features: Tensor) -> np.ndarray:
    """[image, up to 5] class names, the likeliest first."""
    return np.array(head.classes, object)[head(features).topk(min(5, len(head.classes))).indices.numpy()]


def evaluate(
    sets: FeatureSets, benchmark: Benchmark, probe: ProbeParams, percents: Iterable[int] = FRACTIONS
) -> pd.DataFrame:
    """One row per `KEYS`. A task with too few labels to fit or to score has none."""
    records = []
    jobs = list(product(filter(benchmark.can_fit, benchmark.labels), sets, percents))
    for task, name, percent in track(jobs, len(jobs), "probing"):
        parts, names = sets[name], benchmark.names(task)
        draws = labelled_rows(benchmark.fractions, task, percent)
        heads = [benchmark.fit(parts, task, rows, probe) for rows in draws]
        voters = [known[:: -(-len(known) // MAX_VOTERS)] for known in draws]
        neighbours = [Neighbours(gather(parts, known), names[known]) for known in voters]
        for subset, (feature_rows, rows) in benchmark.subsets(task, len(parts[0])).items():
            blocks = (gather(parts, block) for block in chunks(feature_rows, IMAGES_PER_SHARD))
            ranked = np.concatenate([[rank_classes(head, block) for head in heads] for block in blocks], axis=1)
            record = benchmark.summarise(task, rows, list(ranked))
            asked = slice(None, None, -(-len(rows) // MAX_ASKED))
            queries = gather(parts, feature_rows[asked])
            votes = pd.DataFrame([scores(names[rows[asked]], each.predict(queries)) for each in neighbours])
            record |= votes[["macro_f1", "accuracy"]].mean().add_prefix("knn_").to_dict()
            records.append(dict(zip(KEYS, (task, name, percent, subset), strict=True)) | record)
    return score_table(records)
