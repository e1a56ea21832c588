"""The baselines' encoders, pooled as ST-STORM's and HyGDL's are, so that a comparison is of what each has learned."""

from collections.abc import Collection
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn import functional as F

from ststorm.encoders.base import BRANCHES, Features
from ststorm.encoders.plain import TimmEncoder, VitEncoder
from ststorm.networks.backbone import five_depths
from ststorm.networks.pyramid import extra_statistics
from ststorm.networks.statistics import mean_and_std


def style_of(maps: list[Tensor], at_half_size: list[Tensor]) -> Tensor:
    return torch.cat([*map(mean_and_std, maps), *extra_statistics(maps, at_half_size)], dim=1)


class PooledTimm(TimmEncoder):
    def __init__(self, backbone: str, pretrained: bool = False) -> None:
        super().__init__(backbone, whole_patches=True, pretrained=pretrained)
        self.spec = {"backbone": backbone}

    def forward(self, images: Tensor, branches: Collection[str] = BRANCHES) -> Features:
        vector, maps = self.backbone(images)
        features = {"content": vector} | self.grid(maps, branches)
        if "style" in branches:
            at_half_size = self.backbone(F.avg_pool2d(images, 2))[1] if self.backbone.takes_any_size else []
            features["style"] = style_of(maps, at_half_size)
        return features


class PooledVit(VitEncoder):
    """Content holds the class token beside the mean patch token. It takes images of one size alone."""

    def forward(self, images: Tensor, branches: Collection[str] = BRANCHES) -> Features:
        vit = self.vit
        depths = list(accumulate(vit.net.blocks, lambda tokens, block: block(tokens), initial=vit.embed(images)))
        own, patches = vit.finish(depths[-1])
        features = {"content": torch.cat([own, patches.mean(dim=1)], dim=1)} | self.grid(patches, branches)
        if "style" in branches:
            maps = [tokens[:, -(vit.side**2) :].mT.unflatten(2, (vit.side, -1)) for tokens in five_depths(depths)]
            features["style"] = style_of(maps, [])
        return features
