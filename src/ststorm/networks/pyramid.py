"""ST-STORM's style encoder (eq. 6 to 10)."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ststorm.errors import InputError
from ststorm.networks.backbone import Backbone
from ststorm.networks.statistics import Normalise, mean_and_std

SCALES = 5
TOKENS = SCALES + 1


class Style(NamedTuple):
    maps: list[Tensor]  # five of [batch, channels, height, width]
    tokens: Tensor  # [batch, 6, dim]: the five scales, then the global token
    statistics: Tensor  # [batch, features]: what the tokens are projected from, then any extra ones


class ConvPyramid(nn.Module):
    """Batch norm, because instance norm would erase the contrast and brightness that style is."""

    def __init__(self, widths: list[int], depths: list[int]) -> None:
        super().__init__()

        def layer(inputs: int, outputs: int, stride: int) -> nn.Module:
            conv = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
            return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))

        self.normalise = Normalise()
        self.stages = nn.ModuleList(
            nn.Sequential(layer(inputs, outputs, 2), *(layer(outputs, outputs, 1) for _ in range(depth - 1)))
            for (inputs, outputs), depth in zip(pairwise([3, *widths]), depths, strict=True)
        )
        _start_with_cosines(self.stages.get_submodule("0.0.0").weight)  # type: ignore[arg-type]

    def forward(self, images: Tensor) -> tuple[None, list[Tensor]]:
        maps = [self.normalise(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return None, maps[1:]


@torch.no_grad()
def _start_with_cosines(weight: Tensor) -> None:
    """Each colour axis by each 3 x 3 cosine, with both signs; any further filters stay random.

    Random filters all answer to brightness, which drowns fine texture and faint tints. These answer
    to one thing each, and batch norm then makes them equally loud.
    """
    waves = F.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]))
    filters = torch.einsum("ac,bh,dw->bdachw", waves, waves, waves).flatten(0, 2)[: len(weight) // 2]
    weight[: 2 * len(filters)] = torch.cat([filters, -filters])


def extra_statistics(maps: list[Tensor], at_half_size: list[Tensor]) -> list[Tensor]:
    """Each map's peaks, which see a small spot, and its means for the same images at half the size."""
    return [each.amax(dim=(2, 3)).float() for each in maps] + [each.float().mean(dim=(2, 3)) for each in at_half_size]


class StylePyramid(nn.Module):
    def __init__(
        self, backbone: str | None, widths: list[int], depths: list[int], token_dim: int, pretrained: bool = False
    ) -> None:
        super().__init__()
        self.trunk = Backbone(backbone, pretrained) if backbone else ConvPyramid(widths, depths)
        self.widths = [shape[0] for shape in self.trunk.shapes(64)[1]] if isinstance(self.trunk, Backbone) else widths
        if len(self.widths) != SCALES:
            raise InputError(f"ststorm.style_backbone needs five scales; {backbone} has {len(self.widths)}")
        self.to_tokens = nn.ModuleList(nn.Linear(2 * width, token_dim) for width in self.widths)
        self.to_global_token = nn.Linear(self.widths[-1], token_dim)

    def forward(self, images: Tensor, extra: bool = False) -> Style:
        _, maps = self.trunk(images)
        pooled = [mean_and_std(feature_map) for feature_map in maps]
        tokens = [project(summary) for project, summary in zip(self.to_tokens, pooled, strict=True)]
        tokens.append(self.to_global_token(pooled[-1][:, : self.widths[-1]]))
        if extra:
            pooled += extra_statistics(maps, self.trunk(F.avg_pool2d(images, 2))[1])
        return Style(maps, torch.stack(tokens, dim=1).float(), torch.cat(pooled, dim=1))
