"""`torch.compile` for a method's networks."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ststorm.networks.backbone import Backbone
from ststorm.networks.generator import ContentEncoder, SpadeDecoder
from ststorm.networks.predictor import Predictor
from ststorm.networks.pyramid import StylePyramid
from ststorm.networks.vit import MaskedVit

COMPILED = (StylePyramid, Backbone, ContentEncoder, SpadeDecoder, MaskedVit, Predictor)


def compile_networks(net: nn.Module) -> None:
    """The networks, and not the code between them, which is cheap and would break the graph."""
    torch._dynamo.config.recompile_limit = 64  # students and teachers share their code
    if not isinstance(net, COMPILED):
        for child in net.children():
            compile_networks(child)
        return
    for conv in net.modules():
        if isinstance(conv, nn.Conv2d) and (conv.padding_mode, conv.padding) == ("replicate", (1, 1)):
            conv.__class__ = _EdgeRepeatingConv
    net.compile(dynamic=False)


class _EdgeRepeatingConv(nn.Conv2d):
    """Pads by slicing. The compiler expects the wrong layout from replication padding's gradient on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        for axis in (2, 3):
            input = torch.cat([input.narrow(axis, 0, 1), input, input.narrow(axis, -1, 1)], dim=axis)
        return F.conv2d(input, self.weight, self.bias, self.stride, 0, self.dilation, self.groups)
