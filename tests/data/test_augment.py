import pytest
import torch

from ststorm.data import augment

IMAGE = torch.rand(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "change",
    [
        lambda x: augment.random_crop(x, 16, 0.1),
        lambda x: augment.recolour(x, 0.4),
        lambda x: augment.recolour(x, 0, hue=0.1),
    ],
)
def test_each_image_gets_its_own_draw(change):
    assert len(change(IMAGE.expand(8, -1, -1, -1)).flatten(1).unique(dim=0)) == 8


def test_boxes_cut_where_they_say_even_under_autocast():
    with torch.autocast("cpu"):
        assert torch.allclose(
            augment.crop(IMAGE, torch.tensor([[0.5, 0.5, 0.5, -0.5]]), 16), IMAGE[..., :16, 16:], atol=1e-5
        )
        assert torch.allclose(augment.crop(IMAGE, torch.tensor([[-1.0, 1, 0, 0]]), 32), IMAGE.flip(3), atol=1e-5)


@pytest.mark.parametrize(("ground", "figure"), [(0.1, 0.9), (0.9, 0.1), (0.4, 0.6)])
def test_an_outline_draws_a_shapes_border_and_not_its_faint_texture(ground, figure):
    image = ground + 0.02 * IMAGE
    image[..., 8:24, 8:24] += figure - ground
    across = augment.outline(image, torch.tensor(1.0))[0, 0, 16]
    assert across[[7, 8, 23, 24]].max() < 0.3
    assert across[[*range(5), *range(11, 21), *range(27, 32)]].min() == 1


def test_a_flat_image_has_no_outline():
    assert augment.outline(torch.full((1, 3, 16, 16), 0.3), torch.tensor(1.0)).min() == 1


def test_boxes_stay_inside_the_image():
    boxes = augment.random_boxes(torch.empty(500, 0), 0.2)
    assert (boxes[:, :2].abs() + boxes[:, 2:].abs()).max() <= 1 + 1e-6
    assert boxes[:, :2].prod(dim=1).abs().min() >= 0.2 - 1e-6


def test_neutral_settings_change_nothing_and_blur_keeps_the_mean():
    assert torch.allclose(augment.solarize(augment.blur(augment.recolour(IMAGE, 0), 0), 0), IMAGE, atol=1e-6)
    assert augment.recolour(IMAGE, 0, greyscale=1).std(dim=1).max() < 1e-6
    large = torch.rand(8, 3, 224, 224)
    assert augment.blur(large, 1).std() < 0.9 * large.std()
    assert augment.blur(large, 1).mean() == pytest.approx(0.5, abs=0.01)
