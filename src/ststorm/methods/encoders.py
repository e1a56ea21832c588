"""Encoders that several methods share."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ststorm.config import MaskedRecipe, Params
from ststorm.data.augment import as_float, resize
from ststorm.data.batches import Shelf
from ststorm.methods.base import BRANCHES, Encoder, Features
from ststorm.networks.backbone import Backbone
from ststorm.networks.statistics import mean_and_std
from ststorm.networks.vit import MaskedVit

PATCHES_TO_WHITEN = 30_000


class TimmEncoder(Encoder):
    """With `style_pooling`, also the mean and deviation of every stage."""

    def __init__(self, backbone: str, style_pooling: bool = False, pretrained: bool = False) -> None:
        super().__init__()
        self.spec = {"backbone": backbone, "style_pooling": style_pooling}
        self.backbone = Backbone(backbone, pretrained)

    def forward(self, images: Tensor, branches: Collection[str] = BRANCHES) -> Features:
        vector, maps = self.backbone(images)
        if not self.spec["style_pooling"]:
            return {"content": vector}
        return {"content": vector, "style": torch.cat([mean_and_std(stage) for stage in maps], dim=1)}


class VitEncoder(Encoder):
    """Content is the mean patch token, since masked prediction does not train the class token."""

    def __init__(self, backbone: str, image_size: int, shape: dict[str, Any], pretrained: bool = False) -> None:
        super().__init__()
        self.spec = {"backbone": backbone, "image_size": image_size, "shape": shape}
        self.vit = MaskedVit(backbone, image_size, pretrained, **shape)

    @classmethod
    def from_params(cls, params: Params, recipe: MaskedRecipe, images: Shelf, **options: Any) -> "VitEncoder":
        shape = recipe.vit.model_dump()
        if params.model.backbone != "auto":  # a backbone that the user names is used whole
            shape |= {"width": None, "depth": None}
        whitens = recipe.whiten and not params.model.pretrained
        shape["edges"] = whitens and recipe.edges
        encoder = cls(params.backbone, params.data.image_size, shape, params.model.pretrained, **options)
        if whitens:
            some = np.random.default_rng(0).permutation(len(images))[: 1 + PATCHES_TO_WHITEN // encoder.vit.side**2]
            encoder.vit.whiten(resize(as_float(images[some].cpu()), params.data.image_size))
        return encoder

    def forward(self, images: Tensor, branches: Collection[str] = BRANCHES) -> Features:
        return {"content": self.vit(images)[1].mean(dim=1)}
