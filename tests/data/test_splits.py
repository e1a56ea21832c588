import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ststorm.data.fractions import draw_fractions, labelled_rows
from ststorm.data.pseudo_domains import assign_pseudo_domains
from ststorm.data.related.retakes import no_ties
from ststorm.data.splits import SPLITS, assign_splits, check_size
from ststorm.errors import InputError
from tests.helpers import make_params, stack

DEFAULT = make_params().partition
GROUPS = st.sampled_from([""] * 10 + [f"g{number}" for number in range(25)])
LABELS = st.sampled_from(["a", "b", "c", ""])


def images(splits):
    return st.lists(st.tuples(st.integers(0, 150), GROUPS, LABELS, st.sampled_from(splits)), min_size=8, max_size=120)


def tables(rows, **columns):
    manifest = pd.DataFrame(rows, columns=["picture", "group", "label", "given"])
    manifest = manifest.assign(
        sha=[f"sha{row}" for row in manifest.index], path="file", **{"domain": "", "date": ""} | columns
    )
    return manifest, manifest[["label"]]


def plain(count, **columns):
    return tables([(row, "", "ab"[row % 2], "") for row in range(count)], **columns)


def assign(manifest, labels, partition, ledger):
    return assign_splits(manifest, labels, no_ties(), partition, ledger).table


def ledger_of(splits):
    return dict(zip(splits.sha, splits.drawn, strict=True))


def assert_no_leak(manifest, splits):
    used = manifest.assign(split=splits.split)[splits.split.isin(SPLITS)]
    assert (used.groupby("picture").split.nunique() == 1).all()
    assert (used[used.group != ""].groupby("group").split.nunique() == 1).all()


@given(images([""]))
def test_every_image_has_one_split_with_its_copies_and_group(rows):
    manifest, labels = tables(rows)
    splits = assign(manifest, labels, DEFAULT, {})
    assert splits.split.isin(SPLITS).all()
    assert_no_leak(manifest, splits)


@given(images([""]), images([""]))
@pytest.mark.slow
def test_additions_are_all_used_and_nothing_that_pretraining_sees_is_scored(old, new):
    before = assign(*tables(old), DEFAULT, {})
    manifest, labels = tables(old + new)
    after = assign(manifest, labels, DEFAULT, ledger_of(before))
    assert after.split.isin(SPLITS).all()
    assert set(after.split[after.drawn == "train"]) <= {"train"}
    assert_no_leak(manifest, after)
    assert assign(manifest, labels, DEFAULT, ledger_of(after)).equals(after)


def test_unrelated_additions_move_no_old_image_and_keep_the_shares():
    before = assign(*plain(20), DEFAULT, {})
    for count in range(23, 201, 3):
        after = assign(*plain(count), DEFAULT, ledger_of(before))
        assert after.split[: len(before)].equals(before.split)
        before = after
    assert after.split.value_counts().to_dict() == {"train": 140, "test": 40, "validation": 20}


@given(images([""]), st.randoms())
def test_labels_have_no_say_in_the_splits(rows, random):
    manifest, labels = tables(rows)
    others = labels.assign(label=random.choices(["", "", "x", "y"], k=len(rows)))
    assert assign(manifest, labels, DEFAULT, {}).equals(assign(manifest, others, DEFAULT, {}))


def test_a_ledger_that_pinned_unlabelled_images_to_training_is_repaired():
    manifest, labels = plain(400)
    pinned = dict(zip(manifest.sha, ["test"] * 5 + ["validation"] * 4 + ["train"] * 391, strict=True))
    splits = assign(manifest, labels, DEFAULT, pinned)
    assert splits.split.value_counts().to_dict() == {"train": 280, "test": 80, "validation": 40}
    assert splits.split[:9].tolist() == list(pinned.values())[:9]


def test_a_group_that_arrives_late_redraws_the_splits_only_if_it_must():
    before = assign(*plain(600), DEFAULT, {})
    few = assign(*plain(600, group=[f"g{n // 3}" for n in range(30)] + [""] * 570), DEFAULT, ledger_of(before))
    assert few.drawn.equals(before.drawn)
    manifest, labels = plain(600, group=[f"g{n // 6}" for n in range(600)])
    every = assign(manifest, labels, DEFAULT, ledger_of(before))
    assert every.split.value_counts().to_dict() == {"train": 420, "test": 120, "validation": 60}
    assert_no_leak(manifest, every)


@given(images(["train", "train", "validation", "test", ""]))
def test_the_users_split_is_kept_less_what_leaks(rows):
    manifest, labels = tables([*rows, (-1, "", "a", "test"), (-2, "", "a", "validation")])
    splits = assign(manifest, labels, DEFAULT, {})
    assert_no_leak(manifest, splits)
    assert ((splits.split == "test") == (manifest.given == "test")).all()
    assert splits.split[manifest.given == "train"].isin(["train", "left_out"]).all()
    assert splits.split[manifest.given == "validation"].isin(["validation", "left_out"]).all()


@given(images([""]))
def test_fractions_are_nested_training_labels_with_every_class(rows):
    manifest, labels = tables(rows)
    splits = assign(manifest, labels, DEFAULT, {})
    fractions = draw_fractions(splits, labels, 2, 0)
    (everything,) = labelled_rows(fractions, "label", 100)
    assert everything.tolist() == np.flatnonzero((splits.split == "train") & (labels.label != "")).tolist()
    for few, some in zip(labelled_rows(fractions, "label", 1), labelled_rows(fractions, "label", 10), strict=True):
        assert set(few) <= set(some) <= set(everything)
        assert set(labels.label[few]) == set(labels.label[everything])


def test_shares_and_fractions_have_their_sizes():
    manifest, labels = plain(5000)
    splits = assign(manifest, labels, DEFAULT, {})
    assert splits.split.value_counts(normalize=True).to_dict() == pytest.approx(
        {"train": 0.7, "test": 0.2, "validation": 0.1}, abs=0.02
    )
    first, second = labelled_rows(draw_fractions(splits, labels, 2, 0), "label", 10)
    assert len(first) == pytest.approx((splits.split == "train").sum() / 10, abs=1)
    assert set(first) != set(second)


def test_a_test_image_that_turns_out_related_to_training_is_neither_scored_nor_pretrained_on():
    manifest, labels = plain(100)
    before = assign(manifest, labels, DEFAULT, {})
    linked = [before.split.tolist().index(name) for name in ("train", "test")]
    manifest.loc[linked, "group"] = "one patient"
    after = assign(manifest, labels, DEFAULT, ledger_of(before))
    assert after.split[linked].tolist() == ["train", "train"]
    assert after.drawn.equals(before.drawn)


def test_labelling_a_test_folder_changes_what_is_scored_but_not_what_is_pretrained_on():
    manifest, labels = plain(100, given=["train"] * 80 + ["test"] * 20)
    labelled = assign(manifest, labels, DEFAULT, {})
    unlabelled = assign(manifest, labels.where(manifest.given == "train", ""), DEFAULT, {})
    assert unlabelled.drawn.equals(labelled.drawn)
    assert (set(unlabelled.split[:80]), set(unlabelled.split[80:])) == (set(SPLITS), {"unused"})
    assert set(unlabelled.drawn[unlabelled.split == "test"]) == {"validation"}


def test_with_no_test_labels_the_users_validation_images_are_scored():
    manifest, labels = plain(60, given=["train"] * 50 + ["validation"] * 10)
    splits = assign(manifest, labels, DEFAULT, {})
    assert (set(splits.split[:50]), set(splits.split[50:])) == ({"train", "validation"}, {"test"})


def test_a_held_out_domain_is_the_test_split_and_nothing_else():
    manifest, labels = plain(90, domain=["art", "photo", "sketch"] * 30)
    partition = make_params({"partition.targets": ["Sketch"], "partition.sources": ["art"]}).partition
    found = assign(manifest, labels, partition, {}).groupby(manifest.domain).split.agg(set).to_dict()
    assert found == {"art": {"train", "validation"}, "photo": {"unused"}, "sketch": {"test"}}
    with pytest.raises(InputError, match=r"'oil' is not a domain.*art, photo, sketch"):
        assign(manifest, labels, make_params({"partition.targets": ["oil"]}).partition, {})


def test_a_split_by_date():
    manifest, labels = plain(3, date=["2025-01-31", "2025-02-01", "2025-03-01"])
    partition = make_params({"partition.validation_from": "2025-02-01", "partition.test_from": "2025-03-01"}).partition
    assert assign(manifest, labels, partition, {}).split.tolist() == list(SPLITS)


def test_four_images_are_enough_and_one_is_not():
    check_size(assign(*plain(4), DEFAULT, {}))
    with pytest.raises(InputError, match="at least 2 training images"):
        check_size(assign(*plain(1), DEFAULT, {}))


@pytest.mark.parametrize("by", ["appearance", "domain"])
def test_pseudo_domains_follow_looks_or_a_column(by):
    store = stack(range(20))
    store[::2] //= 4
    manifest, _ = plain(20, domain=["night", "day"] * 10)
    domains = assign_pseudo_domains(manifest, [store], make_params({"partition.pseudo_domains_by": by}).partition)
    assert domains.tolist() in ([0, 1] * 10, [1, 0] * 10)
