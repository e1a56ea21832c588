"""Retakes are tied by name and by appearance, and different things are not."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageEnhance, ImageOps

from ststorm.data import store
from ststorm.data.related import candidates, retakes
from ststorm.data.related.names import name_ties
from ststorm.data.related.retakes import find_retakes
from ststorm.data.related.units import components
from ststorm.data.splits import SPLITS, assign_splits
from tests.helpers import RETAKES, make_params, scene

DEFAULT = make_params().partition


def pixels(images):
    return np.stack([np.asarray(image.resize((80, 80))) for image in images])


def split(images, partition=DEFAULT, ledger=None, **columns):
    manifest = pd.DataFrame({"picture": range(len(images)), "sha": [f"sha{row}" for row in range(len(images))]})
    manifest = manifest.assign(**{"path": manifest.sha, "group": "", "domain": "", "date": "", "given": ""} | columns)
    ties = find_retakes(pixels(images))
    return assign_splits(manifest, manifest[[]], ties, partition, ledger or {}).table


def numbered(units):
    return pd.factorize(np.asarray(units))[0].tolist()


def camera(seed, count):
    """One view under changing light, with other things passing through."""
    view = scene(seed)
    passing = (Image.blend(view, scene(1000 * seed + 500 + number), 0.15) for number in range(count))
    return [ImageEnhance.Brightness(frame).enhance(0.6 + number % 7 / 12) for number, frame in enumerate(passing)]


@pytest.mark.parametrize("kind", RETAKES)
def test_each_kind_of_retake_joins_its_source_and_no_other(kind):
    sources = [scene(seed) for seed in range(20)]
    assert numbered(split(sources + list(map(RETAKES[kind], sources))).unit) == [*range(20)] * 2


def test_the_search_still_finds_retakes_when_the_set_is_divided(monkeypatch):
    monkeypatch.setattr(candidates, "CELL", 60)
    for module in (store, candidates):
        monkeypatch.setattr(module, "BLOCK", 24)
    monkeypatch.setattr(retakes, "SEARCHED_TOGETHER", 64)
    sources = [scene(seed) for seed in range(100)]
    assert numbered(split(sources + list(map(ImageOps.mirror, sources))).unit) == [*range(100)] * 2


def test_a_pan_is_one_unit_though_its_ends_share_nothing():
    frames = [scene(clip, 256).crop((x, 60, x + 96, 156)) for clip in range(5) for x in range(0, 160, 5)]
    assert numbered(split(frames).unit) == np.arange(5).repeat(32).tolist()


def test_blank_and_tiny_sets_are_no_trouble():
    blank = [Image.new("RGB", (8, 8), colour) for colour in ("black", "white", "grey")]
    assert split([*blank, scene(0)]).unit.nunique() >= 2
    assert len(split([scene(0)])) == 1


@pytest.mark.parametrize("cameras", [1, 2])
def test_a_fixed_camera_does_not_swallow_the_set(cameras):
    splits = split([frame for seed in range(cameras) for frame in camera(seed, 200 // cameras)])
    assert splits.unit.value_counts().max() <= 24
    assert splits.split.value_counts().to_dict() == pytest.approx({"train": 140, "test": 40, "validation": 20}, abs=6)
    assert splits.is_cut.all() or cameras == 1


def test_a_fixed_cameras_own_split_loses_no_image():
    frames = [frame for seed in range(4) for frame in camera(seed, 30)]
    by_folder = split(frames, given=["train", "train", "test"] * 40)
    by_date = split(
        frames, make_params({"partition.test_from": "2025-02-01"}).partition, date=["2025-01", "2025-03"] * 60
    )
    assert by_folder.split.isin(SPLITS).all()
    assert by_date.split.isin(SPLITS).all()


def test_a_retake_of_a_test_image_is_left_out_of_the_users_training_split():
    images = [*map(scene, range(20)), ImageOps.mirror(scene(0))]
    splits = split(images, given=["test"] * 5 + ["train"] * 16)
    assert splits.index[splits.split == "left_out"].tolist() == [20]


def test_retakes_that_come_later_join_their_units_and_none_is_lost():
    images = [retake(scene(seed)) for retake in RETAKES.values() for seed in range(20)]
    before = split(images[:40])
    after = split(images, ledger=dict(zip(before.sha, before.drawn, strict=True)))
    assert after.split.tolist() == before.split[:20].tolist() * len(RETAKES)


def test_the_search_can_be_turned_off():
    partition = make_params({"partition.retakes": False}).partition
    assert split([scene(0)] * 9, partition, path=[f"a_frame{n}.jpg" for n in range(9)]).unit.nunique() == 9


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("a/s1_jpg.rf.0a1b.jpg b/s1_jpg.rf.9f8e.jpg a/s10_jpg.rf.77aa.jpg", [0, 0, 1]),
        ("road_mp4-3_jpg.rf.0a.jpg road_mp4-41_jpg.rf.1b.jpg lane_mp4-3_jpg.rf.2c.jpg", [0, 0, 1]),
        ("rain/video01_frame0001.jpg loose/video01_frame0020.jpg rain/video02_frame0001.jpg", [0, 0, 1]),
        ("rain/clip1_001.jpg rain/clip1_002.jpg snow/clip1_001.jpg", [0, 0, 1]),
        ("Beach-Frame-1.png beach-frame-2.png mainframe3.png mainframe4.png", [0, 0, 1, 2]),
        ("a/frame_1.jpg a/frame_2.jpg b/frame_1.jpg", [0, 0, 1]),
        ("leaf7.jpg leaf7_flip.jpg leaf7_rot90_aug2.jpg aug_3_leaf7.jpg leaf8.jpg", [0, 0, 0, 0, 1]),
        ("IMG_0001.jpg IMG_0002.jpg a/1.jpg b/1.jpg rain_(1).jpg rain_(2).jpg", [0, 1, 2, 3, 4, 5]),
        ("black_rot_1.jpg black_rot_2.jpg crop_1.jpg crop_2.jpg video_1.jpg video_2.jpg", [0, 1, 2, 3, 4, 5]),
    ],
)
def test_names_tie_by_known_schemes_alone(names, expected):
    assert numbered(components(np.arange(len(expected)), name_ties(names.split()))) == expected


def test_a_clips_frames_stay_together_by_name_however_they_look():
    paths = [f"video{number // 8:02}_frame{number % 8:04}.jpg" for number in range(64)]
    assert numbered(split(list(map(scene, range(64))), path=paths).unit) == [number // 8 for number in range(64)]


def test_an_exports_copies_stay_together_by_name_however_they_look():
    paths = [f"train/shot{number // 3}_jpg.rf.{number:032x}.jpg" for number in range(30)]
    splits = split(list(map(scene, range(30))), path=paths, given="train")
    assert numbered(splits.unit) == [number // 3 for number in range(30)]
