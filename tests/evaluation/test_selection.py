"""The saved model's heads, and the verdict on them."""

import numpy as np
import pandas as pd
import pytest
import torch

from ststorm.evaluation import wording
from ststorm.evaluation.choice import Labelled, choose_features
from ststorm.evaluation.folds import assign_folds
from ststorm.evaluation.outcomes import verdict
from ststorm.evaluation.protocol import Benchmark
from ststorm.evaluation.selection import select_heads
from tests.helpers import make_params


def noise(count, seed, dim=16):
    return torch.randn(count, dim, generator=torch.Generator().manual_seed(seed))


def signal(names, gap=5.0):
    return noise(len(names), 9) + gap * torch.eye(16)[pd.factorize(np.array(list(names)))[0]]


def branches(style, content, prefix=""):
    return {f"{prefix}style": [style], f"{prefix}content": [content], f"{prefix}fused": [style, content]}


def judge(names, sets=None, units=None, given=False):
    """A dot is an image with no label."""
    names, rows = [name.strip(".") for name in names], np.arange(len(names))
    sets = sets or {"content": [signal(names)], "untrained_content": [noise(len(names), 0)]}
    units = rows if units is None else np.array(units)
    split = np.array(["train"] * 7 + ["validation"] + ["test"] * 2)[units % 10]
    splits = pd.DataFrame(
        {"split": split, "unit": units.astype(str), "given": given & (split == "test"), "sampled": True}
    )
    benchmark = Benchmark(pd.DataFrame({"task": names}), splits, pd.DataFrame())
    _, selected = select_heads(sets, benchmark, make_params().probe, seed=0)
    own = selected.get("task")
    return own, own and verdict(own, sets, np.zeros(len(rows), bool), make_params().probe)


def test_two_labels_in_each_of_two_classes_make_a_model_with_a_wide_interval():
    own, found = judge("a......bab" + "." * 30)
    assert own.fitted.rows.tolist() == [0, 7, 8, 9]
    assert (found["estimate"]["images"], found["estimate"]["units"], found["folds"]) == (4, 4, 2)
    assert found["estimate"]["high"] - found["estimate"]["low"] > 0.5


@pytest.mark.parametrize(
    ("names", "units", "said"),
    [
        ("aaaa....", None, "cannot predict task yet"),
        ("a.b.....", None, "from 2 labels, but cannot be scored yet"),
        ("aaabbb", [0, 0, 0, 1, 1, 1], "cannot be scored yet"),
        ("ab", [0, 0], "cannot be scored yet"),
        ("ababab", None, "It covers the 2 classes labelled so far"),
        ("abababc", None, "cannot be scored and count as 0: c."),
    ],
)
def test_what_cannot_be_scored_is_said(names, units, said):
    assert said in " ".join(wording.about_score("task", judge(names, units=units)[1]))


@pytest.mark.slow
def test_plenty_of_labels_keep_the_test_split_out_of_every_choice():
    names = list("abc" * 400)
    sets = branches(signal(names, 1), noise(1200, 1)) | branches(noise(1200, 2), noise(1200, 3), "untrained_")
    own, found = judge(names, sets)
    assert (found["folds"], found["labels"], found["estimate"]["images"]) == (0, 960, 240)
    changed = ["a" if row % 10 == 8 else name for row, name in enumerate(names)]
    other, _ = judge(changed, sets)
    assert all(map(torch.equal, own.head.state_dict().values(), other.head.state_dict().values(), strict=True))


def test_the_users_own_test_split_is_never_learned_from_however_small():
    own, found = judge("ab" * 10, given=True)
    assert (len(own.fitted.rows), found["folds"], found["estimate"]["images"]) == (16, 0, 4)


@pytest.mark.slow
def test_choosing_among_useless_features_does_not_lift_the_estimate():
    estimates = []
    for seed in range(0, 64, 4):
        sets = branches(noise(30, seed), noise(30, seed + 1)) | branches(
            noise(30, seed + 2), noise(30, seed + 3), "untrained_"
        )
        estimates.append(judge("ab" * 15, sets)[1]["estimate"]["macro_f1"])
    assert np.mean(estimates) < 0.54


def test_remembering_a_unit_earns_nothing():
    units = np.arange(40).repeat(5)
    features = noise(40, 0, dim=200)[units] + 0.1 * noise(200, 1, dim=200)
    _, found = judge(np.array(list("ab"))[units % 2], {"content": [features], "untrained_content": [features]}, units)
    assert found["estimate"]["low"] < 0.5 < found["estimate"]["high"] < 0.9
    assert found["estimate"]["units"] == 40


def test_pretraining_is_judged_on_the_same_features_and_the_twin_ships_if_it_is_better():
    names = "abc" * 30
    good, frozen = signal(names), noise(90, 0)
    _, helped = judge(names, branches(good, frozen) | branches(noise(90, 1), frozen, "untrained_"))
    _, harmed = judge(names, branches(noise(90, 1), frozen) | branches(good, frozen, "untrained_"))
    assert "pretraining beat the untrained encoder" in " ".join(wording.about_features(helped, False))
    assert "pretraining did worse than" in " ".join(wording.about_features(harmed, False))
    assert harmed["chosen"].startswith("untrained_")
    assert harmed["estimate"]["macro_f1"] > 0.9


def test_pretraining_is_neither_blamed_nor_credited_for_frozen_features():
    names = "abc" * 30
    sets = branches(noise(90, 0), signal(names)) | branches(noise(90, 1), signal(names), "untrained_")
    _, found = judge(names, sets | {"weak": [noise(90, 2)], "resnet18": [signal(names, 2)]})
    _, first, second = wording.about_features(found, True)
    assert "features frozen, so there it added nothing" in first
    assert "beat the best frozen pretrained features, resnet18" in second


def test_folds_keep_units_whole_and_spread_each_class():
    units = np.arange(24).repeat(3)
    names = np.array(["rare"] * 6 + ["common"] * 66, object)
    for seed in range(10):
        folds = pd.Series(assign_folds(units, names, 5, seed))
        assert folds.groupby(units).nunique().max() == 1
        assert folds.groupby(names).nunique().to_dict() == {"common": 5, "rare": 2}


@pytest.mark.parametrize(("spots", "chosen"), [(0.96, "fused"), (0.9, "spots")])
def test_spots_must_repay_their_time_however_many_labels_there_are(monkeypatch, spots, chosen):
    errors = {"fused": 1.0, "spots": spots}
    monkeypatch.setattr("ststorm.evaluation.choice.ridge_errors", lambda *_: errors)
    assert choose_features(errors, {"t": Labelled(*[np.arange(5000)] * 3)}) == ("", {"t": chosen})
