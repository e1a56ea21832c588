"""`torch.compile` for a method's networks."""

import torch
from torch import nn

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
    net.compile(dynamic=False)
