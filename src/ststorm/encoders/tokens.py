"""What is kept of ST-STORM on a frozen backbone: that backbone, and a learned linear map for each branch."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from ststorm.encoders.base import BRANCHES, PATCHES, Encoder, Features
from ststorm.encoders.ststorm import PyramidEncoder
from ststorm.networks.backbone import Backbone, patch_features
from ststorm.networks.pyramid import SCALES, StylePyramid
from ststorm.networks.statistics import mean_and_std


class Projection(nn.Module):
    """Standardises features that come in parts, and maps each part into one shared space."""

    mean: Tensor
    spread: Tensor

    def __init__(self, widths: list[int], dim: int) -> None:
        super().__init__()
        self.spec = {"widths": widths, "dim": dim}
        self.widths = widths
        self.register_buffer("mean", torch.zeros(sum(widths)))
        self.register_buffer("spread", torch.ones(sum(widths)))
        self.weight = nn.Parameter(torch.randn(sum(widths), dim) / sum(widths) ** 0.5)

    def forward(self, parts: list[Tensor]) -> Tensor:
        """[batch, part, dim]."""
        standardised = (torch.cat(parts, dim=1).float() - self.mean) / self.spread
        pairs = zip(standardised.split(self.widths, dim=1), self.weight.split(self.widths), strict=True)
        with torch.autocast(standardised.device.type, enabled=False):
            return torch.stack([part @ weight for part, weight in pairs], dim=1)


class TokenEncoder(Encoder):
    """Each scale's mean and deviation give a style token. Their sum is the global token, and the style.

    `style` and `content` are the arguments of each branch's `Projection`. With a `pyramid`, its statistics
    are the last part of style, and add to the global token alone.
    """

    def __init__(
        self,
        backbone: str,
        style: dict[str, Any],
        content: dict[str, Any],
        pyramid: dict[str, Any] | None = None,
        extra_statistics: bool = False,
    ) -> None:
        super().__init__()
        self.spec = {"backbone": backbone, "style": style, "content": content, "pyramid": pyramid}
        self.spec["extra_statistics"] = extra_statistics
        self.content = Backbone(backbone, pretrained=False, whole_patches=True)
        self.style = StylePyramid(**pyramid) if pyramid else None
        self.to_tokens, self.to_content = Projection(**style), Projection(**content)

    def forward(self, images: Tensor, branches: Collection[str] = BRANCHES) -> Features:
        vector, maps = self.content(images)
        features, pyramid = {PATCHES: patch_features(maps)} if PATCHES in branches else {}, self.pyramid()
        if set(branches) == {PATCHES}:
            return features
        stages = [mean_and_std(stage) for stage in maps]
        return features | self.combine(pyramid(images) if pyramid else {}, vector, stages)

    def patch_network(self) -> nn.Module:
        return self.content

    def combine(self, pyramid: Features, content: Tensor, stages: list[Tensor]) -> Features:
        """From the pyramid's features, and the backbone's vector and its statistics of each stage."""
        parts = self.to_tokens([*stages, pyramid["style"]] if pyramid else stages)
        style = parts.sum(dim=1, keepdim=True)
        lacking = [torch.zeros_like(style)] * (SCALES - len(stages))  # some backbones have fewer scales
        tokens = torch.cat([*lacking, parts[:, : len(stages)], style], dim=1)
        return {"style": style[:, 0], "tokens": tokens, "content": self.to_content([content])[:, 0]}

    def pyramid(self) -> Encoder | None:
        return PyramidEncoder(self.style, self.spec["extra_statistics"]) if self.style else None
