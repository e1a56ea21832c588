import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ststorm.data.fractions import draw_fractions, labelled_rows
from ststorm.data.pseudo_domains import assign_pseudo_domains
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


def assert_no_leak(manifest, splits):
    used = manifest.assign(split=splits.split)[splits.split.isin(SPLITS)]
    assert (used.groupby("picture").split.nunique() == 1).all()
    assert (used[used.group != ""].groupby("group").split.nunique() == 1).all()


@given(images([""]))
def test_every_image_has_one_split_with_its_copies_and_group(rows):
    manifest, labels = tables(rows)
    splits = assign_splits(manifest, labels, DEFAULT, {})
    assert splits.split.isin(SPLITS).all()
    assert_no_leak(manifest, splits)


@given(images([""]), images([""]))
def test_adding_images_moves_no_old_one(old, new):
    before = assign_splits(*tables(old), DEFAULT, {})
    manifest, labels = tables(old + new)
    after = assign_splits(manifest, labels, DEFAULT, dict(zip(before.sha, before.split, strict=True)))
    assert after.split[: len(old)].tolist() == before.split.tolist()
    assert_no_leak(manifest, after)
    again = assign_splits(manifest, labels, DEFAULT, dict(zip(after.sha, after.split, strict=True)))
    assert again.split.tolist() == after.split.tolist()


@given(images(["train", "train", "validation", "test", ""]))
def test_the_users_split_is_kept_less_what_leaks(rows):
    manifest, labels = tables([*rows, (-1, "", "a", "test"), (-2, "", "a", "validation")])
    splits = assign_splits(manifest, labels, DEFAULT, {})
    assert_no_leak(manifest, splits)
    assert ((splits.split == "test") == (manifest.given == "test")).all()
    assert splits.split[manifest.given == "train"].isin(["train", "left_out"]).all()
    assert splits.split[manifest.given == "validation"].isin(["validation", "left_out"]).all()


@given(images([""]))
def test_fractions_are_nested_training_labels_with_every_class(rows):
    manifest, labels = tables(rows)
    splits = assign_splits(manifest, labels, DEFAULT, {})
    fractions = draw_fractions(splits, labels, 2, 0)
    (everything,) = labelled_rows(fractions, "label", 100)
    assert everything.tolist() == np.flatnonzero((splits.split == "train") & (labels.label != "")).tolist()
    for few, some in zip(labelled_rows(fractions, "label", 1), labelled_rows(fractions, "label", 10), strict=True):
        assert set(few) <= set(some) <= set(everything)
        assert set(labels.label[few]) == set(labels.label[everything])


def test_shares_and_fractions_have_their_sizes():
    manifest, labels = plain(5000)
    splits = assign_splits(manifest, labels, DEFAULT, {})
    assert splits.split.value_counts(normalize=True).to_dict() == pytest.approx(
        {"train": 0.7, "test": 0.2, "validation": 0.1}, abs=0.02
    )
    first, second = labelled_rows(draw_fractions(splits, labels, 2, 0), "label", 10)
    assert len(first) == pytest.approx((splits.split == "train").sum() / 10, abs=1)
    assert set(first) != set(second)


def test_a_new_image_that_links_training_to_test_is_left_out():
    manifest, labels = tables([(0, "x", "a", ""), (1, "y", "a", ""), (1, "x", "a", ""), (1, "", "a", "")])
    splits = assign_splits(manifest, labels, DEFAULT, {"sha0": "train", "sha1": "test"})
    assert splits.split.tolist() == ["train", "test", "left_out", "test"]


def test_with_no_test_labels_the_users_validation_images_are_scored():
    manifest, labels = plain(60, given=["train"] * 50 + ["validation"] * 10)
    splits = assign_splits(manifest, labels, DEFAULT, {})
    assert (set(splits.split[:50]), set(splits.split[50:])) == ({"train", "validation"}, {"test"})


def test_a_held_out_domain_is_the_test_split_and_nothing_else():
    manifest, labels = plain(90, domain=["art", "photo", "sketch"] * 30)
    partition = make_params({"partition.targets": ["Sketch"], "partition.sources": ["art"]}).partition
    found = assign_splits(manifest, labels, partition, {}).groupby(manifest.domain).split.agg(set).to_dict()
    assert found == {"art": {"train", "validation"}, "photo": {"unused"}, "sketch": {"test"}}
    with pytest.raises(InputError, match=r"'oil' is not a domain.*art, photo, sketch"):
        assign_splits(manifest, labels, make_params({"partition.targets": ["oil"]}).partition, {})


def test_a_split_by_date():
    manifest, labels = plain(3, date=["2025-01-31", "2025-02-01", "2025-03-01"])
    partition = make_params({"partition.validation_from": "2025-02-01", "partition.test_from": "2025-03-01"}).partition
    assert assign_splits(manifest, labels, partition, {}).split.tolist() == list(SPLITS)


@pytest.mark.parametrize("seed", range(8))
def test_ten_images_are_enough_and_nine_are_not(seed):
    partition = DEFAULT.model_copy(update={"seed": seed})
    manifest, labels = plain(10)
    splits = assign_splits(manifest, labels, partition, {})
    check_size(splits, labels)
    assert splits.groupby(labels.label).split.nunique().tolist() == [3, 3]
    with pytest.raises(InputError, match="at least 10 are needed"):
        check_size(splits[:9], labels[:9])


@pytest.mark.parametrize("by", ["appearance", "domain"])
def test_pseudo_domains_follow_looks_or_a_column(by):
    store = stack(range(20))
    store[::2] //= 4
    manifest, _ = plain(20, domain=["night", "day"] * 10)
    domains = assign_pseudo_domains(manifest, [store], make_params({"partition.pseudo_domains_by": by}).partition)
    assert domains.tolist() in ([0, 1] * 10, [1, 0] * 10)
