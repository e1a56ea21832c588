import copy

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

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
    assert all(map(torch.allclose, *outcomes))
