"""ST-STORM on a frozen backbone."""

import numpy as np
import pytest
import torch

from ststorm import InputError
from ststorm.encoders.features import scaling
from ststorm.methods.ststorm.closed_form import LinearBranch
from tests.helpers import make_params

DEFAULTS = {"preset": "cpu-pretrained"}


def scenes(count=400):
    """Two classes differ a little along one direction, and framing differs far more along eight others."""
    torch.manual_seed(0)
    classes, mixing = torch.arange(count) % 2, torch.linalg.qr(torch.randn(24, 24))[0]

    def shot():
        hidden = torch.cat([2.0 * classes[:, None] - 1, 3 * torch.randn(count, 8), torch.zeros(count, 15)], dim=1)
        return list(((hidden + 0.1 * torch.randn(count, 24)) @ mixing).split([10, 14], dim=1))

    return classes, shot(), shot()


def one_label_each(tokens, classes):
    """The accuracy of the nearer of two labelled images, after a probe's standardisation."""
    mean, spread = scaling(tokens)
    tokens = (tokens - mean) / spread
    nearest = [torch.cdist(tokens, tokens[first : first + 2]).argmin(dim=1) for first in range(0, 40, 2)]
    return (torch.stack(nearest) == classes).float().mean()


@torch.no_grad()
def test_solving_keeps_what_views_share_and_that_survives_a_probes_standardisation():
    classes, images, views = scenes()
    branch = LinearBranch(images, [1.0, 1.0], dim=12)
    before = branch.projection()(images).sum(dim=1)
    untrained_error = branch.solve(views, np.arange(400), 0, 0)
    assert torch.allclose(torch.pdist(branch.projection()(images).sum(dim=1)), torch.pdist(before), atol=1e-2)
    assert branch.solve(views, np.arange(400), invariance=30, variance=1) < untrained_error / 2
    after = branch.projection()(images).sum(dim=1)
    assert after.std(dim=0, correction=0) == pytest.approx(torch.ones(16), abs=1e-3)
    assert one_label_each(before, classes) < 0.7 < 0.9 < one_label_each(after, classes)


@torch.no_grad()
def test_two_equal_images_give_finite_tokens():
    images = [torch.ones(2, 40)]
    branch = LinearBranch(images, [1.0], dim=16)
    branch.solve(images, np.arange(2), 1, 1)
    assert branch.projection()([torch.randn(3, 40)]).isfinite().all()


@pytest.mark.parametrize(
    ("settings", "is_frozen", "takes_steps"),
    [
        ({}, True, False),
        ({"loss.fft": 0.1}, True, True),
        ({"ststorm.pyramid": True}, True, True),
        ({"ststorm.frozen": False}, False, True),
        ({"model.pretrained": False}, False, True),
        ({"method": "moco"}, False, True),
    ],
)
def test_what_trains_under_the_defaults(settings, is_frozen, takes_steps):
    params = make_params(DEFAULTS | settings)
    assert (params.is_frozen, params.takes_steps) == (is_frozen, takes_steps)


@pytest.mark.parametrize(
    ("key", "value", "need"),
    [
        ("loss.content_nce", 1, "frozen=false"),
        ("ststorm.jitter", 0.3, "pyramid=true"),
        ("loss.jepa_views", 0, "pyramid"),
    ],
)
def test_a_setting_that_the_frozen_recipe_would_ignore_is_refused(key, value, need):
    with pytest.raises(InputError, match=f"{key} has no effect without ststorm.{need}"):
        make_params(DEFAULTS | {key: value})
