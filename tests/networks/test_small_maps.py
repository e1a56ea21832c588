import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from ststorm.hardware import Hardware
from ststorm.networks.small_maps import SmallMapConv


@given(st.integers(1, 4), st.integers(1, 4), st.integers(1, 2), st.booleans())
def test_it_gives_the_outputs_and_gradients_of_a_convolution(height, width, stride, bias):
    plain = nn.Conv2d(128, 5, 3, stride, 1, bias=bias).double()
    quick = copy.deepcopy(plain)
    SmallMapConv.adopt(quick)
    maps = torch.randn(3, 128, height, width, dtype=torch.double, requires_grad=True)
    outcomes = []
    for conv in (plain, quick):
        output = conv(maps)
        outcomes.append([output, *torch.autograd.grad(output.sin().sum(), [maps, *conv.parameters()])])
    assert isinstance(quick, SmallMapConv)
    assert all(map(torch.allclose, *outcomes, strict=True))


@pytest.mark.parametrize(("kernel", "groups"), [(3, 1), (3, 16), (5, 1), (7, 16)])
def test_a_stride_over_one_place_has_the_right_gradients_in_bf16(kernel, groups):
    torch.manual_seed(0)
    plain = nn.Conv2d(16, 16, kernel, 2, kernel // 2, groups=groups)
    quick = Hardware("cpu", "bf16").place(copy.deepcopy(plain))
    for _ in range(10):  # PyTorch's own depend on what was in memory
        maps = torch.randn(16, 16, 1, 1, requires_grad=True)
        with torch.autocast("cpu"):
            output = quick(maps)
        ours = torch.autograd.grad(output.float().square().sum(), [maps, quick.weight])
        exact = torch.autograd.grad(plain(maps).square().sum(), [maps, plain.weight])
        assert all((one - other).norm() < 0.05 * other.norm() for one, other in zip(ours, exact, strict=True))
