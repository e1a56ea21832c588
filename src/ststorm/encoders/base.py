"""What every encoder does."""

from collections.abc import Collection
from typing import Any

from torch import Tensor, nn

from ststorm.networks.backbone import Backbone

Features = dict[str, Tensor]
BRANCHES = ("style", "content")
PATCHES = "patches"
TILE = 448  # attention's cost grows with its square, and a smaller one shows too little around a patch


class Encoder(nn.Module):
    """What is kept of a method. `type(encoder)(**encoder.spec)` rebuilds it, with no download.

    It maps images to "content" [batch, dim] and, where it has them, "style" and style "tokens".
    It may skip the work of a branch that is not asked for, and gives `PATCHES` [batch, height, width, channels]
    only if they are.
    """

    spec: dict[str, Any]

    def forward(self, images: Tensor, branches: Collection[str] = BRANCHES) -> Features:
        raise NotImplementedError

    def patch_network(self) -> nn.Module:
        """The part that gives `PATCHES`."""
        raise NotImplementedError

    def tile_sides(self, image_size: int) -> tuple[int, int]:
        """For `PATCHES` alone, an image's sides may be any multiples of the first, up to the second."""
        network = self.patch_network()
        assert isinstance(network, Backbone)
        return (network.stride, TILE) if network.takes_any_size else (image_size, image_size)

    def learning(self) -> Encoder:
        """Without any frozen network, which would be slow to watch and would hide a collapse."""
        return self
