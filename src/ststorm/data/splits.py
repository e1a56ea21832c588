"""Train, validation and test splits that never share a picture or a group, and that stay put."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from ststorm.config import PartitionParams
from ststorm.data.files import fold
from ststorm.errors import InputError

SPLITS = ("train", "validation", "test")  # in a clash, the later one keeps its images
LEFT_OUT = "left_out"
UNUSED = "unused"
MIN_PER_CLASS = 5


def uniform(keys: Iterable[str], salt: object) -> np.ndarray:
    """A number in [0, 1) per key, which depends on no other key."""
    digests = (hashlib.blake2b(f"{salt}/{key}".encode(), digest_size=6).digest() for key in keys)
    return np.array([int.from_bytes(digest) for digest in digests]) / 2**48


def assign_splits(
    manifest: pd.DataFrame, labels: pd.DataFrame, params: PartitionParams, earlier: Mapping[str, str]
) -> pd.DataFrame:
    """Columns sha, split and unit. `earlier` maps a sha to the split that it had last time.

    A unit is a set of images tied together by being copies or by sharing a group.
    """
    labelled = (labels != "").any(axis=1).to_numpy()
    given = _given_splits(manifest, labelled, params)
    shares = {name: 0 if name in given else getattr(params, name) for name in SPLITS[1:]}
    drawn = {"train", *(name for name, share in shares.items() if share)}
    before = [earlier.get(sha, "") for sha in manifest.sha]
    fixed = [
        name if name in SPLITS[1:] else old if old in drawn else "" for name, old in zip(given, before, strict=True)
    ]
    ties = [
        [f"picture {picture}", *([f"group {group}"] if group else [])]
        for picture, group in zip(manifest.picture, manifest.group, strict=True)
    ]
    units = _Units(closed=set(SPLITS) - drawn)
    split = np.full(len(manifest), LEFT_OUT, dtype=object)
    split[given == UNUSED] = UNUSED
    # Test images claim their pictures and groups first, and new images last.
    order = {"test": 0, "validation": 1, "train": 2, "": 3}
    rows = sorted(np.flatnonzero(given != UNUSED).tolist(), key=lambda row: order[fixed[row]])
    members = defaultdict(list)
    for row in [row for row in rows if units.join(ties[row], fixed[row])]:
        members[units.sets[ties[row][0]]].append(row)

    # A unit's name comes from its content, so that its draw does not depend on other images.
    own_names = np.where(manifest.group != "", "group " + manifest.group, manifest.sha)
    names = {root: min(own_names[rows]) for root, rows in members.items()}
    unit = own_names.copy()
    fresh = {}
    for (root, rows), draw in zip(members.items(), uniform(names.values(), params.seed), strict=True):
        unit[rows] = names[root]
        split[rows] = units.splits.get(root, "train")
        # Holding out an image with no label would only take it from pretraining.
        if root not in units.splits and labelled[rows].any():
            fresh[draw] = rows
            if draw < shares["test"] + shares["validation"]:
                split[rows] = "test" if draw < shares["test"] else "validation"
    _fill_gaps(split, [fresh[draw] for draw in sorted(fresh)], labels, drawn)
    return pd.DataFrame({"sha": manifest.sha, "split": split, "unit": unit})


class _Units:
    """Sets of tied images, each in at most one split."""

    def __init__(self, closed: set[str]) -> None:
        self.sets = DisjointSet()
        self.splits: dict[str, str] = {}
        self.closed = closed  # splits that the user chose, which no other image may enter

    def join(self, ties: list[str], split: str) -> bool:
        """Add an image, unless it would link two splits."""
        for tie in ties:
            self.sets.add(tie)
        reached = {self.splits.get(self.sets[tie], "") for tie in ties} - {""}
        if len(reached | {split} - {""}) > 1 or (not split and reached & self.closed):
            return False
        self.sets.merge(ties[0], ties[-1])
        if split or reached:
            self.splits[self.sets[ties[0]]] = split or reached.pop()
        return True


def _given_splits(manifest: pd.DataFrame, labelled: np.ndarray, params: PartitionParams) -> np.ndarray:
    """The split that held-out domains, dates or the user's own folders fix, or ""."""
    if params.targets:
        domains = manifest.domain.map(fold)
        known = sorted(set(manifest.domain) - {""})
        for name in params.targets + params.sources:
            if fold(name) not in map(fold, known):
                raise InputError(f"{name!r} is not a domain; data.domain gives: {', '.join(known) or 'none'}")
        is_source = domains.isin(map(fold, params.sources or known))
        return np.select([domains.isin(map(fold, params.targets)), is_source], ["test", "train"], UNUSED)
    if params.test_from:
        dates, test_from = manifest.date, str(params.test_from)
        if (dates == "").any():
            raise InputError(
                f"partition.test_from is set, but data.date gives no date for {manifest.path[dates == ''].iloc[0]}"
            )
        if not (dates >= test_from).any() or (dates >= test_from).all():
            raise InputError(f"partition.test_from must lie within the dates, {dates.min()} to {dates.max()}")
        validation_from = str(params.validation_from or test_from)
        return np.select([dates >= test_from, dates >= validation_from], ["test", "validation"], "train")
    given = manifest.given.to_numpy(dtype=object, copy=True)
    if labelled.any() and not labelled[given == "test"].any():
        # As on ImageNet: with no test labels, the user's validation images are the ones to score.
        given[given == "test"] = UNUSED
        given[given == "validation"] = "test"
    return given


def _fill_gaps(split: np.ndarray, fresh: list[list[int]], labels: pd.DataFrame, drawn: set[str]) -> None:
    """Chance can leave a small class out of a split: move in one new unit that others can spare."""
    unit_of = np.full(len(split), -1)
    for number, rows in enumerate(fresh):
        unit_of[rows] = number
    settled: set[int] = set()
    for task in labels:
        for name, rows in labels.groupby(task).indices.items():
            for lacking in ("train", "test", "validation"):
                if name == "" or lacking not in drawn or (split[rows] == lacking).any():
                    continue
                for number in np.unique(unit_of[rows][unit_of[rows] >= 0]):
                    home = split[fresh[number][0]]
                    spare = ((split[rows] == home) & (unit_of[rows] != number)).any()
                    if number not in settled and (spare or lacking == "train"):
                        split[fresh[number]] = lacking
                        settled.add(number)
                        break


def check_size(splits: pd.DataFrame, labels: pd.DataFrame) -> None:
    """Refuse a set too small to train on, or to give a score that means anything."""
    counts = splits.split.value_counts()
    left_out = (
        f" ({counts[LEFT_OUT]} were left out for sharing a picture or a data.group with held-out images)"
        if LEFT_OUT in counts
        else ""
    )
    for task in labels:
        known = splits[(labels[task] != "") & splits.split.isin(SPLITS)].assign(label=labels[task])
        per_class = known.groupby("label").size().sort_values(ascending=False)
        if (per_class >= MIN_PER_CLASS).sum() < 2:
            have = ", ".join(f"{name} has {count}" for name, count in per_class.head(5).items())
            raise InputError(
                f"too few images to evaluate {task}: at least {2 * MIN_PER_CLASS} are needed, "
                f"{MIN_PER_CLASS} in each of two classes; {have or 'none has a label'}{left_out}"
            )
        for name, needed in zip(SPLITS, (2, 1, 1), strict=True):
            if known.label[known.split == name].nunique() < needed:
                raise InputError(
                    f"too few classes of {task} in the {name} split{left_out}: at least 3 separate "
                    "pictures or groups per class are needed, and there are "
                    f"{known.unit.nunique()} in all"
                )
    if counts.get("train", 0) < 2:
        raise InputError(f"at least 2 training images are needed; there are {counts.get('train', 0)}{left_out}")
