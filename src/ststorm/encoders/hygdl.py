"""What is kept of HyGDL: a ViT whose class token is split into content and style."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ststorm.encoders.base import BRANCHES, Features
from ststorm.encoders.plain import VitEncoder
from ststorm.errors import InputError
from ststorm.stylizers.fourier import OCTAVES, FourierStylizer


def content_direction(first: Tensor, second: Tensor) -> Tensor:
    return F.normalize(F.normalize(first.float()) + F.normalize(second.float()))


def style_residual(token: Tensor, direction: Tensor) -> Tensor:
    """The part of `token` orthogonal to content. The paper prints z - v, which is not."""
    return token - (token * direction).sum(dim=-1, keepdim=True) * direction


class HygdlEncoder(VitEncoder):
    """A style needs two views, so each image is paired with itself in the bank's average style."""

    average_style: Tensor

    def __init__(self, *args: Any, mean_patch: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.vit.net.cls_token is None:
            raise InputError(f"HyGDL splits a class token, and {self.spec['backbone']} has none")
        self.spec["mean_patch"] = mean_patch
        self.stylizer = FourierStylizer()
        self.register_buffer("average_style", torch.zeros(1, 3 * (1 + OCTAVES)))

    def forward(self, images: Tensor, branches: Collection[str] = BRANCHES) -> Features:
        own, patches = self.vit(images)
        features = {"content": torch.cat([own, patches.mean(dim=1)], dim=1) if self.spec["mean_patch"] else own}
        if "style" in branches:
            paired = self.vit(self.stylizer(images, self.average_style.expand(images.shape[0], -1), 1))[0]
            features["style"] = style_residual(own, content_direction(own, paired))
        return features | self.grid(patches, branches)
