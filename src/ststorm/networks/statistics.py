"""Means and deviations: of a map, as its style, and of images, to scale them."""

import torch
from torch import Tensor, nn


def mean_and_std(maps: Tensor) -> Tensor:
    """Style statistics: [batch, channels, height, width] to [batch, 2 * channels]."""
    maps = maps.float()
    mean = maps.mean(dim=(2, 3))  # two means are several times faster than var_mean on a CPU
    variance = (maps.square().mean(dim=(2, 3)) - mean.square()).clamp(min=0)
    return torch.cat([mean, (variance + 1e-5).sqrt()], dim=1)


class Normalise(nn.Module):
    """The input scaling that a network's weights expect."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: tuple[float, ...] = (0.45,) * 3, std: tuple[float, ...] = (0.25,) * 3) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std
