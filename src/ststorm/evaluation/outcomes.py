"""What the chosen heads do on held-out images, and whether pretraining was worth it."""

from typing import Any

import numpy as np
import pandas as pd

from ststorm.evaluation.features import FeatureSets, gather
from ststorm.evaluation.metrics import macro_f1_gain
from ststorm.evaluation.protocol import Benchmark, rank_classes
from ststorm.evaluation.tables import OWN_FEATURES
from ststorm.networks.heads import Head

MAX_RARE = 20


def held_out_predictions(head: Head, parts: list, task: str, benchmark: Benchmark) -> pd.DataFrame:
    """Validation and test images by their row. `p=NAME` is the probability of each rare class."""
    names, split = benchmark.names(task), benchmark.splits.split.to_numpy()
    rows = np.flatnonzero(np.isin(split, ["validation", "test"]) & (names != ""))
    logits = head(gather(parts, rows))
    picked, chances = logits.argmax(dim=1).numpy(), head.probabilities(logits).numpy()
    counts = pd.Series(names[(split == "train") & (names != "")]).value_counts()
    rare = counts[counts < 0.8 * counts.mean()].index[::-1][:MAX_RARE]
    columns = {
        "split": split[rows],
        "actual": names[rows],
        "predicted": np.array(head.classes, object)[picked],
        "confidence": chances[np.arange(len(rows)), picked],
    }
    return pd.DataFrame(columns | {f"p={name}": chances[:, head.classes.index(name)] for name in rare}, rows)


def verdict(
    task: str,
    chosen: str,
    scores: pd.DataFrame,
    sets: FeatureSets,
    heads: dict[tuple[str, str], Head],
    benchmark: Benchmark,
) -> dict[str, Any]:
    """The trained encoder against its twin and against frozen models, on the same test images.

    Each side is represented by its best features on validation data.
    """
    full = scores[(scores.task == task) & (scores.percent == 100) & (scores.subset == "validation")]
    sides = [
        "trained" if name in OWN_FEATURES else "twin" if name.startswith("untrained_") else "frozen"
        for name in full.features
    ]
    best = full.set_index("features").macro_f1.groupby(np.array(sides)).idxmax().to_dict()
    rows, _ = benchmark.subsets(task, len(benchmark.splits))["test"]
    guesses = {side: rank_classes(heads[task, name], gather(sets[name], rows))[:, 0] for side, name in best.items()}
    truth, units = benchmark.names(task)[rows], benchmark.splits.unit.to_numpy()[rows]
    gains = {
        side: {"features": best[side]} | macro_f1_gain(truth, guesses["trained"], guesses[side], units)
        for side in ("twin", "frozen")
        if side in best
    }
    return {"chosen": chosen, "trained": best["trained"], "against": gains}
