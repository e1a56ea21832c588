import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ststorm.data.tiles import Tiling, choose_size, decode_tiles
from tests.helpers import picture

TILING = Tiling(least=128, most=4096, step=14, tile=448)


@given(st.integers(128, 9000), st.integers(128, 9000))
def test_a_picture_keeps_its_shape_and_is_shrunk_only_to_the_limit(width, height):
    scale = min(1, TILING.most / max(width, height))
    for length, (count, each) in zip((width, height), TILING.cut(width, height), strict=True):
        assert (each % 14, each <= 448) == (0, True)
        assert count * each == pytest.approx(length * scale, abs=7 * (count + 1))


def test_tiles_put_together_are_the_picture():
    whole = picture(0, (900, 460)).resize((882, 476))
    tiles = decode_tiles(whole, TILING._replace(tile=294), (0, 0, 0, 0))
    assert tiles.shape == (2, 3, 238, 294, 3)
    assert np.array_equal(np.vstack([np.hstack(list(row)) for row in tiles]), np.asarray(whole))


@pytest.mark.parametrize(
    ("shape", "budget", "size", "reason"),
    [
        ((150, 100), 10**9, 0, "hold little more"),
        ((600, 200), 10**9, 600, "own size"),
        ((600, 200), 4 * 300 * 100, 300, "time budget"),
        ((600, 200), 1000, 0, "would pass the time budget"),
        ((5000, 20), 10**9, 4096, "largest allowed"),
    ],
)
def test_the_size_follows_the_pictures_and_the_budget(tmp_path, shape, budget, size, reason):
    files = [tmp_path / f"{number}.png" for number in range(4)]
    for file in files[1:]:
        Image.new("L", shape).save(file)
    files[0].write_text("damaged")
    found = choose_size(files, 128, budget)
    assert (found[0], reason in found[1]) == (size, True)
