"""Encoders that several methods share."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from ststorm.encoders.base import BRANCHES, PATCHES, Encoder, Features
from ststorm.networks.backbone import Backbone, patch_features
from ststorm.networks.statistics import mean_and_std
from ststorm.networks.vit import MaskedVit


class TimmEncoder(Encoder):
    """A timm network's own vector, or with `style_pooling` the mean and deviation of each of its stages."""

    def __init__(
        self, backbone: str, style_pooling: bool = False, whole_patches: bool = False, pretrained: bool = False
    ) -> None:
        super().__init__()
        self.spec = {"backbone": backbone, "style_pooling": style_pooling, "whole_patches": whole_patches}
        self.backbone = Backbone(backbone, pretrained, whole_patches)

    def forward(self, images: Tensor, branches: Collection[str] = BRANCHES) -> Features:
        vector, maps = self.backbone(images)
        content = torch.cat([mean_and_std(stage) for stage in maps], dim=1) if self.spec["style_pooling"] else vector
        return {"content": content} | self.grid(maps, branches)

    def grid(self, maps: list[Tensor], branches: Collection[str]) -> Features:
        return {PATCHES: patch_features(maps)} if PATCHES in branches else {}

    def patch_network(self) -> nn.Module:
        return self.backbone


class VitEncoder(Encoder):
    """Content is the mean patch token, since masked prediction does not train the class token."""

    def __init__(self, backbone: str, image_size: int, shape: dict[str, Any], pretrained: bool = False) -> None:
        super().__init__()
        self.spec = {"backbone": backbone, "image_size": image_size, "shape": shape}
        self.vit = MaskedVit(backbone, image_size, pretrained, **shape)

    def forward(self, images: Tensor, branches: Collection[str] = BRANCHES) -> Features:
        patches = self.vit(images)[1]
        return {"content": patches.mean(dim=1)} | self.grid(patches, branches)

    def grid(self, patches: Tensor, branches: Collection[str]) -> Features:
        return {PATCHES: patches.unflatten(1, (self.vit.side, -1))} if PATCHES in branches else {}

    def patch_network(self) -> nn.Module:
        return self.vit

    def tile_sides(self, image_size: int) -> tuple[int, int]:
        return image_size, image_size


class StagePooling(Encoder):
    """A backbone's own vector and then the mean and deviation of each stage, side by side as "pooled"."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, images: Tensor, branches: Collection[str] = BRANCHES) -> Features:
        vector, maps = self.backbone(images)
        return {"pooled": torch.cat([vector.float(), *map(mean_and_std, maps)], dim=1)}
