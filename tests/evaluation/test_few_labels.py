"""What the unlabelled images add, which images are asked for, and the score of labels that were chosen."""

import numpy as np
import pandas as pd
import pytest
import torch

from ststorm.evaluation import wording
from ststorm.evaluation.choice import Labelled
from ststorm.evaluation.fitting import HeadFitter
from ststorm.evaluation.metrics import scores
from ststorm.evaluation.outcomes import held_out_predictions, verdict
from ststorm.evaluation.protocol import Benchmark, rank_classes
from ststorm.evaluation.selection import select_heads
from ststorm.evaluation.suggestion import suggest
from ststorm.report.sections import suspects
from tests.helpers import make_params

PROBE = make_params().probe


class Blobs:
    """A cloud of features for each class, of which 70% are training images."""

    def __init__(self, sizes, gap=4.0, dim=48, per_unit=1):
        rng = np.random.default_rng(0)
        codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
        self.truth, self.rows = np.array(list("abcdefgh"), object)[codes], np.arange(len(codes))
        self.features = torch.tensor(rng.normal(size=(len(codes), dim)) + gap * np.eye(dim)[codes]).float()
        self.sets = {"content": [self.features], "untrained_content": [self.features]}
        units = self.rows // per_unit
        split = np.array(["train"] * 7 + ["validation"] + ["test"] * 2)[units % 10]
        columns = {"sha": self.rows.astype(str), "unit": units.astype(str), "split": split}
        self.splits = pd.DataFrame(columns).assign(given=False, sampled=True)

    def names(self, rows):
        return np.where(np.isin(self.rows, rows), self.truth, "")

    def first(self, each):
        return np.concatenate([np.flatnonzero(self.truth == name)[:each] for name in sorted(set(self.truth))])

    def head(self, rows, probe=PROBE, scored=()):
        known = Labelled(rows, self.truth[rows], self.splits.unit.to_numpy(object)[rows])
        names = self.names([*rows, *scored])
        return HeadFitter(self.sets, self.splits, names, probe)("content", known, self.splits.unit[list(scored)])

    def guesses(self, head):
        return rank_classes(head, self.features)[:, 0]

    def judge(self, names):
        _, selected = select_heads(self.sets, Benchmark(pd.DataFrame({"t": names}), self.splits), PROBE, 0)
        return selected["t"], verdict(selected["t"], self.sets, np.zeros(len(names), bool), PROBE)

    def suggest(self, rows, count):
        names = self.names(rows)
        labels = pd.DataFrame({"t": names} if len(rows) else {}, self.rows)
        return suggest(self.sets, Benchmark(labels, self.splits), names == "", count, PROBE, 0)


def test_unlabelled_images_improve_a_head_without_inventing_or_starving_a_class():
    blobs = Blobs([500, 400, 300, 40])
    alone = blobs.guesses(blobs.head(blobs.first(2), PROBE.model_copy(update={"self_training": False})))
    helped = blobs.guesses(blobs.head(blobs.first(2)))
    assert scores(blobs.truth, helped)["macro_f1"] > scores(blobs.truth, alone)["macro_f1"] + 0.05
    is_rare = blobs.truth == "d"
    assert (helped[is_rare] == "d").mean() >= (alone[is_rare] == "d").mean()
    assert blobs.head(blobs.first(2)[:4]).classes == ["a", "b"]


@pytest.mark.parametrize("size", [60, 600])
def test_a_head_touches_no_image_of_a_scored_unit_or_of_a_held_out_split(size):
    blobs, known, scored = Blobs([size, size], per_unit=4), np.arange(8), [8, 12]
    before = blobs.head(known, scored=scored).state_dict()
    blobs.features[8:16] += 5
    blobs.features[(blobs.splits.split != "train").to_numpy().copy()] -= 5
    assert all(map(torch.equal, before.values(), blobs.head(known, scored=scored).state_dict().values(), strict=True))
    blobs.features[16] += 5
    assert not all(
        map(torch.equal, before.values(), blobs.head(known, scored=scored).state_dict().values(), strict=True)
    )


def test_with_no_labels_the_picks_cover_every_kind_and_some_are_random():
    blobs = Blobs([400, 300, 200, 30, 30], gap=8, dim=16)
    picks = blobs.suggest([], 15)
    assert picks.why.value_counts().to_dict() == {"coverage": 12, "random": 3}
    assert set(blobs.truth[picks.index[picks.why == "coverage"]]) == set("abcde")
    assert ((blobs.splits.split[picks.index] == "train") == (picks.why == "coverage")).all()


def test_later_picks_are_doubtful_or_rare_or_of_a_kind_that_no_class_fits():
    blobs = Blobs([500, 500, 40, 25], gap=5, dim=16)
    known = np.concatenate([blobs.first(20)[:40], blobs.first(2)[4:6]])
    picks = blobs.suggest(known, 30)
    assert not set(picks.index) & set(known)
    assert set(picks["guess/t"]) <= set("abc")
    assert "d" in blobs.truth[picks.index[picks.why != "random"]]
    assert (picks.why == "rare").sum() >= 5


def test_a_unit_is_asked_for_once_until_there_is_no_other():
    blobs = Blobs([100, 100], per_unit=5)
    units = blobs.splits.unit[blobs.suggest(np.arange(6), 38).index]
    assert (units.nunique(), {"0", "1"} & set(units)) == (38, set())
    assert [len(blobs.suggest([], count)) for count in (1, 60, 500)] == [1, 60, 200]


def test_your_own_test_images_are_never_suggested():
    blobs = Blobs([50, 50])
    blobs.splits["given"] = blobs.splits.split == "test"
    assert set(blobs.splits.split[blobs.suggest([], 100).index]) == {"train", "validation"}


def test_the_estimate_allows_for_labels_that_were_picked_for_being_hard():
    blobs = Blobs([1000, 1000], gap=2, dim=8)
    is_training, closeness = blobs.splits.split == "train", (blobs.features[:, 0] - blobs.features[:, 1]).abs()
    hard = [row for row in closeness.argsort().tolist() if is_training[row]][:400:4]
    selected, found = blobs.judge(blobs.names([*range(100), *hard]))
    actual = scores(blobs.truth, blobs.guesses(selected.head))["macro_f1"]
    assert found["unweighed"] < actual - 0.07
    assert found["estimate"]["macro_f1"] == pytest.approx(actual, abs=0.04)
    assert "labelled images being harder than the rest" in " ".join(wording.about_score("t", found))


def test_the_curve_rises_with_the_labels_and_ends_at_the_estimate():
    blobs = Blobs([100] * 4, gap=2.5)
    found = blobs.judge(blobs.truth)[1]
    assert [point["labels"] for point in found["curve"]] == [50, 100, 200, 400]
    assert found["curve"][0]["macro_f1"] + 0.05 < found["curve"][-1]["macro_f1"] == found["estimate"]["macro_f1"]
    assert "a model of 200" in wording.about_labels(found)[0]


def test_flipped_labels_lead_the_suspects_with_their_true_class_proposed():
    blobs = Blobs([60] * 3, gap=6, dim=16)
    names, flipped = blobs.truth.copy(), [3, 50, 97, 120]
    names[flipped] = [{"a": "b", "b": "c", "c": "a"}[name] for name in names[flipped]]
    names[7] = "only one"  # no head that lacks it can judge it
    doubted = suspects(held_out_predictions(blobs.judge(names)[0]))
    assert doubted.predicted[:4].to_dict() == {row: blobs.truth[row] for row in flipped}
    assert 7 not in doubted.index
