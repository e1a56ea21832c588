import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support

from ststorm.data.fractions import draw_fractions, labelled_rows
from ststorm.encoders.features import IMAGES_PER_SHARD, effective_rank, gather
from ststorm.evaluation.blending import blend_gains
from ststorm.evaluation.disentanglement import restyle_shift
from ststorm.evaluation.logistic import fit_logistic
from ststorm.evaluation.metrics import class_scores, ranked_scores, scores
from ststorm.evaluation.probes import class_weights, fit_head
from ststorm.evaluation.protocol import Benchmark, evaluate
from ststorm.evaluation.tables import headlines
from tests.helpers import make_params


def blobs(count=400, dim=12, classes=3, gap=4.0):
    rng = np.random.default_rng(0)
    codes = np.arange(count) % classes
    return torch.tensor(rng.normal(size=(count, dim)) + gap * np.eye(classes, dim)[codes], dtype=torch.float32), codes


def benchmark(names):
    count = len(names)
    split = np.array(["train"] * 7 + ["validation"] + ["test"] * 2)[np.arange(count) % 10]
    splits = pd.DataFrame({"sha": np.arange(count).astype(str), "split": split, "unit": np.arange(count).astype(str)})
    splits = splits.assign(restyled=split == "test", sampled=True)
    labels = pd.DataFrame({"task": names})
    return Benchmark(labels, splits, draw_fractions(splits, labels, 2, 0))


@pytest.mark.parametrize(("count", "dim"), [(200, 12), (30, 80), (560, 600)])
def test_logistic_regression_matches_scikit_learn(count, dim):
    features, codes = blobs(count, dim, gap=1)
    features -= features.mean(dim=0)
    weights, strengths = (torch.rand(2, count, generator=torch.Generator().manual_seed(0)), torch.tensor([0.01, 0.3]))
    slopes, intercepts = fit_logistic(features, torch.from_numpy(codes), 3, weights, strengths)
    for problem in range(2):
        theirs = LogisticRegression(alpha=1 / float(strengths[problem]), tol=1e-8).fit(
            features, codes, weights[problem]
        )
        ours = (features @ slopes[problem].T + intercepts[problem]).softmax(dim=1)
        assert np.allclose(ours, theirs.predict_proba(features), atol=5e-3)


def test_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    truth, guesses = rng.choice(list("bbcd"), 90), rng.choice(list("abc"), 90)
    assert scores(truth, guesses) == pytest.approx(
        {
            "macro_f1": f1_score(truth, guesses, labels=list("bcd"), average="macro"),
            "weighted_f1": f1_score(truth, guesses, average="weighted"),
            "accuracy": accuracy_score(truth, guesses),
        }
    )


def test_top_5_is_given_for_many_classes():
    truth, ranked = np.array(list("az")), np.array([list("bcdea")] * 2)
    assert ranked_scores(truth, ranked, classes=26)["top_5"] == 0.5
    assert "top_5" not in ranked_scores(truth, ranked, classes=6)


def test_a_benchmark_with_many_classes_reports_top_5():
    features, codes = blobs(2100, dim=30, classes=21, gap=2)
    table = evaluate({"f": [features]}, benchmark(codes.astype(str)), make_params().probe, [100])
    cell = headlines(table, "test")["task"]["f"]["labels_100"]
    assert 0.3 < cell["accuracy"] < cell["top_5"] < 1


def test_each_classs_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"actual": rng.choice(list("bcd"), 90), "predicted": rng.choice(list("abc"), 90), "unit": 0})
    theirs = precision_recall_fscore_support(
        table.actual, table.predicted, labels=list("bcd"), average=None, zero_division=0
    )
    assert np.allclose(class_scores(table)[["precision", "recall", "f1", "images"]].T, theirs)


@pytest.mark.parametrize("fusion", ["blend", "gate"])
@pytest.mark.parametrize("head", ["linear", "mlp"])
def test_heads_learn_from_signal_and_not_from_noise(head, fusion):
    signal, codes = blobs()
    noise = torch.randn(400, 12, generator=torch.Generator().manual_seed(0))
    sets = {"signal": [signal], "noise": [noise], "fused": [noise, signal]}
    probe = make_params({"probe.head": head, "probe.fusion": fusion}).probe
    table = evaluate(sets, benchmark(codes.astype(str)), probe, [100])
    test = table[table.subset == "test"].set_index("features")
    assert min(test.macro_f1.signal, test.macro_f1.fused, test.knn_macro_f1.signal) > 0.9
    assert max(test.macro_f1.noise, test.knn_macro_f1.noise) < 0.5


@pytest.mark.parametrize("order", [1, -1])
def test_a_wide_useless_branch_does_not_drag_a_good_one_down_with_few_labels(order):
    signal, codes = blobs(3000, gap=3)
    noise = torch.randn(3000, 600, generator=torch.Generator().manual_seed(0))
    sets = {"alone": [signal], "fused": [signal, noise][::order], "joined": [torch.cat([signal, noise], dim=1)]}
    table = evaluate(sets, benchmark(codes.astype(str)), make_params().probe, [1])
    f1 = table[table.subset == "test"].set_index("features").macro_f1
    assert f1.joined + 0.2 < f1.fused > f1.alone - 0.03


def test_a_blend_uses_both_branches_where_each_knows_half():
    codes = np.arange(800) % 4
    noise = torch.randn(2, 800, 8, generator=torch.Generator().manual_seed(0))
    parts = [own + 2 * torch.tensor(half)[:, None] for own, half in zip(noise, divmod(codes, 2), strict=True)]
    table = evaluate({"fused": parts}, benchmark(codes.astype(str)), make_params().probe, [10])
    assert table.macro_f1.min() > 0.9


def test_a_blend_weighs_rare_classes_as_its_head_does():
    """The first branch knows the two rare classes, and the second tells the two common ones apart."""
    codes = torch.tensor([0] * 230 + [1] * 230 + [2] * 20 + [3] * 20)
    noise = torch.randn(2, 500, 20, generator=torch.Generator().manual_seed(0))
    noise[0, :, :2] += 3 * torch.eye(4)[codes, 2:]
    noise[1, :, 0] += 3 * (codes == 0) - 3 * (codes == 1).float()
    features = torch.cat(list(noise), dim=1)
    features = (features - features.mean(dim=0)) / features.std(dim=0)
    plain, balanced = (
        blend_gains(features, [20, 20], codes, class_weights(codes, each), np.arange(500)) for each in (False, True)
    )
    assert balanced[0] > 1.2 * plain[0]


@pytest.mark.parametrize(("names", "units"), [("aaaa", "1234"), ("abab", "1111"), ("ab", "12")])
def test_a_blend_survives_labels_that_say_nothing(names, units):
    features = blobs(len(names))[0]
    parts, rows = features.split([4, 8], dim=1), np.arange(len(names))
    head = fit_head(parts, rows, np.array(list(names)), np.array(list(units)), make_params().probe)
    assert head(features).isfinite().all()


def test_false_alarms_do_not_swamp_a_rare_class():
    """Equal weights would cut halfway between the means, where macro-F1 is 0.58; the best cut gives 0.72."""
    codes = (np.arange(9000) % 31 == 0).astype(int)
    features = torch.randn(9000, 1, generator=torch.Generator().manual_seed(0)) + 2.0 * torch.tensor(codes)[:, None]
    table = evaluate({"f": [features]}, benchmark(codes.astype(str)), make_params().probe, [100])
    assert table.set_index("subset").macro_f1.test > 0.66


@pytest.mark.parametrize("branches", [1, 2])
def test_rare_classes_neither_vanish_nor_take_over(branches):
    codes = np.repeat([0, 1, 2], [1900, 50, 50])
    features = torch.randn(2000, 12, generator=torch.Generator().manual_seed(0)) + 4 * torch.eye(3).repeat(1, 4)[codes]
    table = evaluate({"f": [features] * branches}, benchmark(codes.astype(str)), make_params().probe, [100])
    assert table.macro_f1.min() > 0.85


def test_a_head_depends_on_nothing_outside_its_fraction():
    features, codes = blobs(1200, gap=1)
    data, probe = benchmark(codes.astype(str)), make_params().probe
    rows = labelled_rows(data.fractions, "task", 10)[0]
    before = data.fit([features], "task", rows, probe)
    outside = np.setdiff1d(np.arange(1200), rows)
    data.labels.loc[outside, "task"] = np.roll(codes[outside], 1).astype(str)
    features[outside] *= 5
    assert torch.equal(before(features), data.fit([features], "task", rows, probe)(features))


def test_classes_are_matched_by_name_across_splits():
    features, codes = blobs(800, classes=4, gap=9)
    data = benchmark(np.array(list("abcd"))[codes])
    is_train = data.splits.split == "train"
    data.labels.loc[(data.labels.task == "d") & is_train, "task"] = ""
    data.labels.loc[(data.labels.task == "a") & ~is_train, "task"] = ""
    data.fractions = draw_fractions(data.splits, data.labels, 1, 0)
    table = evaluate({"f": [features]}, data, make_params().probe, [100])
    truth = data.labels.task[(data.splits.split == "test") & (data.labels.task != "")]
    assert table.set_index("subset").accuracy.test == pytest.approx((truth != "d").mean())


def test_effective_rank_sees_collapse():
    features, _ = blobs(gap=0)
    assert effective_rank(features) > 11.5
    assert effective_rank(features[:, :1].expand(-1, 12)) == pytest.approx(1, abs=0.01)


def test_restyle_shift_runs_from_unmoved_to_unrelated():
    features, codes = blobs(2000, gap=0)
    splits = benchmark(codes.astype(str)).splits
    test = features[np.flatnonzero(splits.split == "test")]
    assert restyle_shift([torch.cat([features, test])], splits) == 0
    assert restyle_shift([torch.cat([features, test.roll(1, 0)])], splits) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("count", [0, 5, IMAGES_PER_SHARD, 2 * IMAGES_PER_SHARD + 1])
def test_gathered_parts_lie_side_by_side_in_the_order_asked(count):
    features, rows = blobs()[0], np.random.default_rng(0).integers(400, size=count)
    assert torch.equal(gather([features[:, :4], features[:, 4:].numpy()], rows), features[rows])


@pytest.mark.parametrize("head", ["linear", "mlp"])
def test_a_head_reads_raw_features_and_its_fit_leaves_them_alone(head):
    features, codes = blobs()
    features = 50 * features + 1000
    before, rows = features.clone(), np.arange(len(codes))
    fitted = fit_head([features], rows, codes.astype(str), rows, make_params().probe.model_copy(update={"head": head}))
    assert torch.equal(features, before)
    assert (fitted(features).argmax(dim=1).numpy() == codes).mean() > 0.95
