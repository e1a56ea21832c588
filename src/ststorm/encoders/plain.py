"""Encoders that several methods share."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from ststorm.encoders.base import BRANCHES, Encoder, Features
from ststorm.networks.backbone import Backbone
from ststorm.networks.statistics import mean_and_std
from ststorm.networks.vit import MaskedVit


class TimmEncoder(Encoder):
    """A timm network's own vector. Saved specs hold `style_pooling`, which was never on."""

    def __init__(self, backbone: str, style_pooling: bool = False, pretrained: bool = False) -> None:
        super().__init__()
        self.spec = {"backbone": backbone}
        self.backbone = Backbone(backbone, pretrained)

    def forward(self, images: Tensor, branches: Collection[str] = BRANCHES) -> Features:
        return {"content": self.backbone(images)[0]}


class VitEncoder(Encoder):
    """Content is the mean patch token, since masked prediction does not train the class token."""

    def __init__(self, backbone: str, image_size: int, shape: dict[str, Any], pretrained: bool = False) -> None:
        super().__init__()
        self.spec = {"backbone": backbone, "image_size": image_size, "shape": shape}
        self.vit = MaskedVit(backbone, image_size, pretrained, **shape)

    def forward(self, images: Tensor, branches: Collection[str] = BRANCHES) -> Features:
        return {"content": self.vit(images)[1].mean(dim=1)}


class StagePooling(Encoder):
    """A backbone's own vector and then the mean and deviation of each stage, side by side as "pooled"."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, images: Tensor, branches: Collection[str] = BRANCHES) -> Features:
        vector, maps = self.backbone(images)
        return {"pooled": torch.cat([vector.float(), *map(mean_and_std, maps)], dim=1)}
