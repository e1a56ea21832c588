"""What is kept of ST-STORM: the style pyramid and the content backbone."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from ststorm.encoders.base import BRANCHES, PATCHES, Encoder, Features
from ststorm.networks.backbone import Backbone, patch_features
from ststorm.networks.pyramid import StylePyramid
from ststorm.networks.statistics import mean_and_std


class StormEncoder(Encoder):
    def __init__(
        self,
        backbone: str,
        pyramid: dict[str, Any],
        backbone_statistics: bool = False,
        extra_statistics: bool = False,
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        self.spec = {"backbone": backbone, "pyramid": pyramid}
        self.spec |= {"backbone_statistics": backbone_statistics, "extra_statistics": extra_statistics}
        self.style = StylePyramid(**pyramid, pretrained=pretrained)
        self.content = Backbone(backbone, pretrained)

    def forward(self, images: Tensor, branches: Collection[str] = BRANCHES) -> Features:
        if set(branches) == {"style"} and not self.spec["backbone_statistics"]:
            return self.pyramid()(images)
        content, maps = self.content(images)
        features = {"content": content} | ({PATCHES: patch_features(maps)} if PATCHES in branches else {})
        if "style" not in branches:
            return features
        stages = [mean_and_std(stage) for stage in maps if self.spec["backbone_statistics"]]
        return features | self.combine(self.pyramid()(images), content, stages)

    def patch_network(self) -> nn.Module:
        return self.content

    def combine(self, pyramid: Features, content: Tensor, stages: list[Tensor]) -> Features:
        """From the pyramid's features, and the backbone's vector and its statistics of each stage."""
        borrowed = stages[:-1] if self.spec["backbone_statistics"] else []  # the deepest is content itself
        return pyramid | {"content": content, "style": torch.cat([pyramid["style"], *borrowed], dim=1)}

    def pyramid(self) -> Encoder:
        return PyramidEncoder(self.style, self.spec["extra_statistics"])

    def learning(self) -> Encoder:
        return self if any(weight.requires_grad for weight in self.content.parameters()) else self.pyramid()


class PyramidEncoder(Encoder):
    def __init__(self, style: StylePyramid, extra: bool) -> None:
        super().__init__()
        self.style, self.extra = style, extra

    def forward(self, images: Tensor, branches: Collection[str] = BRANCHES) -> Features:
        style = self.style(images, self.extra)
        return {"style": style.statistics, "tokens": style.tokens}
