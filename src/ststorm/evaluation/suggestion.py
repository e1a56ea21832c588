"""Which images to label next. Each pick is the one most like the wanted images that nothing labelled is like yet."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from ststorm.config import ProbeParams
from ststorm.data.splits import uniform
from ststorm.encoders.features import FeatureSets, gather
from ststorm.evaluation.choice import choose_features
from ststorm.evaluation.fitting import MAX_POOL, HeadFitter
from ststorm.evaluation.protocol import Benchmark
from ststorm.evaluation.selection import divide
from ststorm.evaluation.self_training import Unlabelled, margins
from ststorm.evaluation.tables import usual_features

RANDOM, UNUSUAL = 0.2, 0.1  # shares of the picks
MAX_CANDIDATES = 2000
LABELS_TO_TRUST = 30  # with fewer, doubt counts for less than coverage
RARE = 0.5  # of the mean count of labels


@dataclass
class Opinion:
    """One task's head on the open images."""

    guesses: np.ndarray
    doubt: Tensor  # how much each image is wanted, with a mean of 1
    fit: Tensor  # the rank of its best class's score, 0 to 1
    is_rare: np.ndarray


def suggest(
    sets: FeatureSets, benchmark: Benchmark, is_open: np.ndarray, count: int, probe: ProbeParams, seed: int
) -> pd.DataFrame:
    """Up to `count` rows of the images that `is_open`: `why` each was picked, and `guess/TASK` where there is one.

    Random picks come from the held-out splits and chosen ones from training, so that those stay a fair sample.
    """
    splits, features = benchmark.splits, _best_features(sets, benchmark)
    is_labelled = (benchmark.labels != "").any(axis=1).to_numpy()
    rows = np.flatnonzero(is_open & splits.sampled & splits.split.isin(["train", "validation", "test"]) & ~splits.given)
    rows = rows[uniform(splits.sha[rows], f"{seed}/suggest").argsort()]
    if not len(rows):
        return pd.DataFrame(columns=["why"])
    opinions = {task: _ask(sets, features, benchmark, task, rows, probe) for task in benchmark.labels}
    known = {task: opinion for task, opinion in opinions.items() if opinion}

    parts = sets[features]
    space = Unlabelled(gather(parts, rows[:MAX_POOL]), [part.shape[1] for part in parts])
    labelled = np.flatnonzero(is_labelled & (splits.split == "train"))[:MAX_POOL]
    points, covered = (F.normalize(space.standardise(gather(parts, own)) @ space.axes) for own in (rows, labelled))
    is_done = (benchmark.labels != "").all(axis=1).to_numpy() & is_labelled
    picker = _Picker(points, covered, splits.iloc[rows], set(splits.unit[is_done]))

    picker.at_random(round(RANDOM * count))
    if known:
        worst_fit = torch.stack([opinion.fit for opinion in known.values()]).amin(dim=0)
        picker.by_coverage(round(UNUSUAL * count), (worst_fit <= UNUSUAL).float(), "unusual")
    wanted = sum((opinion.doubt for opinion in known.values()), torch.full((len(rows),), 1e-3))
    while len(picker.picks) < min(count, len(rows)):
        picker.by_coverage(count - len(picker.picks), wanted, "doubt" if known else "coverage")
        picker.at_random(count - len(picker.picks))
        picker.used_units.clear()  # there are fewer units than picks

    places = np.array(sorted(picker.picks))
    why = np.array([picker.picks[place] for place in places.tolist()], object)
    for opinion in known.values():
        why[(why == "doubt") & opinion.is_rare[places]] = "rare"
    guesses = {f"guess/{task}": opinion.guesses[places] for task, opinion in known.items()}
    return pd.DataFrame({"why": why} | guesses, rows[places])


def _best_features(sets: FeatureSets, benchmark: Benchmark) -> str:
    """Spots, once the labels show that the answer lies in them."""
    usual, fitted = usual_features(sets), [divide(benchmark, task)[0] for task in benchmark.labels]
    if "spots" not in sets or not fitted or len(set(fitted[0].names)) < 2:
        return usual
    return choose_features({name: sets[name] for name in (usual, "spots", "fused_spots")}, {"": fitted[0]})[1][""]


def _ask(
    sets: FeatureSets, features: str, benchmark: Benchmark, task: str, rows: np.ndarray, probe: ProbeParams
) -> Opinion | None:
    fitted, _ = divide(benchmark, task)
    if len(set(fitted.names)) < 2:
        return None
    head = HeadFitter(sets, benchmark.splits, benchmark.names(task), probe)(features, fitted)
    scores = head(gather(sets[features], rows))
    counts = torch.tensor(pd.Series(fitted.names).value_counts()[head.classes].to_numpy())
    picked = scores.argmax(dim=1)
    trust = min(1, len(fitted.rows) / LABELS_TO_TRUST)
    doubt = ((1 - _ranks(margins(scores))) ** 2 / (counts[picked] + 1)) ** trust
    is_rare = counts[picked] < RARE * counts.float().mean()
    guesses = np.array(head.classes, object)[picked.numpy()]
    return Opinion(guesses, doubt / doubt.mean(), _ranks(scores.amax(dim=1)), is_rare.numpy())


def _ranks(values: Tensor) -> Tensor:
    return values.argsort().argsort() / len(values)


class _Picker:
    """Of the open images, which are in random order. `points` and `covered` are unit vectors."""

    def __init__(self, points: Tensor, covered: Tensor, splits: pd.DataFrame, used_units: set[str]) -> None:
        self.points, self.units, self.used_units = points, splits.unit.to_numpy(object), used_units
        self.is_training = (splits.split == "train").to_numpy()
        self.cover = F.pad(points @ covered.T, (0, 1)).amax(dim=1)  # each one's likeness to the nearest labelled one
        self.picks: dict[int, str] = {}

    def at_random(self, count: int) -> None:
        for place in pd.Series(self.units)[self._is_free() & ~self.is_training].drop_duplicates().index[:count]:
            self._take(place, "random")

    def by_coverage(self, count: int, wanted: Tensor, why: str) -> None:
        """Greedy: MaxHerding, with a weight for each image to be covered."""
        places = torch.from_numpy(np.flatnonzero(self._is_free() & self.is_training))
        places = places[wanted[places].argsort(descending=True, stable=True)[:MAX_CANDIDATES]]
        likeness, units = self.points[places] @ self.points[places].T, self.units[places.numpy()]
        is_free = wanted[places] > 0
        for _ in range(count):
            if not is_free.any():
                return
            gains = (likeness - self.cover[places]).relu_() @ wanted[places]
            best = int(gains.masked_fill(~is_free, -1).argmax())
            self._take(int(places[best]), why)
            is_free &= torch.from_numpy(units != units[best])

    def _is_free(self) -> np.ndarray:
        return np.array([unit not in self.used_units and at not in self.picks for at, unit in enumerate(self.units)])

    def _take(self, place: int, why: str) -> None:
        self.picks[place] = why
        self.used_units.add(self.units[place])
        self.cover = torch.maximum(self.cover, self.points @ self.points[place])
