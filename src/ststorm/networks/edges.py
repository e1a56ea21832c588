"""A fixed first layer that sees an outline alike in a photograph, a painting and a sketch."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

DIRECTIONS = 6
EDGE_CHANNELS = DIRECTIONS + 3
NEIGHBOURHOOD = 5  # cells on a side, over which contrast is evened out
FAINT = 0.01  # slopes well below this are noise, and stay quiet


def edge_maps(images: Tensor, cell: int) -> Tensor:
    """Each cell's edge strength by direction, then its mean colour: [batch, 9, height / cell, width / cell].

    An edge counts the same from dark to light as from light to dark, and about the same faint as strong.
    """
    grey = F.pad(images.mean(dim=1, keepdim=True), [1] * 4, mode="replicate")
    across, down = grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2], grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1]
    # A slope of length m at an angle a from a direction adds m * cos(a) ** 4 to it.
    shrink = (across.square() + down.square() + 1e-6).rsqrt().sqrt()
    shrink = shrink * shrink.sqrt()
    across, down = across * shrink, down * shrink

    def along(angle: float) -> Tensor:
        return _pool(across.add(down, alpha=math.tan(angle)).square_().square_(), cell) * math.cos(angle) ** 4

    edges = torch.cat([along(math.pi * (number + 0.5) / DIRECTIONS) for number in range(DIRECTIONS)], dim=1)
    energy = edges.square().mean(dim=1, keepdim=True)
    nearby = F.avg_pool2d(energy, NEIGHBOURHOOD, 1, NEIGHBOURHOOD // 2, count_include_pad=False).sqrt()
    return torch.cat([(edges / (nearby + FAINT) + 1e-3).sqrt(), _pool(images, cell)], dim=1)


def _pool(maps: Tensor, cell: int) -> Tensor:
    """As avg_pool2d, which is slower on a CPU."""
    return maps.unflatten(2, (-1, cell)).sum(dim=3).unflatten(3, (-1, cell)).sum(dim=4) / cell**2
