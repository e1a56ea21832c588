"""How far a stylized image's look is from its reference's."""

import torch
from torch import Tensor
from torch.nn import functional as F


def token_consistency_loss(stylized: Tensor, reference: Tensor) -> Tensor:
    """ST-STORM eq. 19 per element, over each scale's spread. Tokens are [batch, scale, dim]."""
    reference = reference.detach().float()
    spread = (reference.var(dim=0).mean(dim=-1, keepdim=True) + 1e-4).sqrt()
    return ((stylized - reference).abs() / spread).mean()


def fft_loss(stylized: Tensor, reference: Tensor) -> Tensor:
    """ST-STORM eq. 35 and 36."""

    def log_amplitude(images: Tensor) -> Tensor:
        return (torch.fft.fft2(images.float(), norm="ortho").abs() + 1e-3).log()

    return F.l1_loss(log_amplitude(stylized), log_amplitude(reference))


def laplacian_pyramid(images: Tensor, levels: int) -> list[Tensor]:
    bands = []
    for _ in range(levels):
        smaller = F.avg_pool2d(images, 2)
        bands.append(images - F.interpolate(smaller, images.shape[-2:], mode="bilinear"))
        images = smaller
    return bands


def swd_loss(stylized: Tensor, reference: Tensor, directions: Tensor, levels: int = 3) -> Tensor:
    """Sliced Wasserstein distance between each pair's patches, over a Laplacian pyramid.

    `directions` [slices, 3, patch, patch] are unit vectors, so projecting is a convolution.
    """
    bands = laplacian_pyramid(torch.cat([stylized, reference]), levels)
    slices = [F.conv2d(band, directions, stride=2).flatten(2).float().sort().values for band in bands]
    return torch.stack([F.l1_loss(both[: len(stylized)], both[len(stylized) :]) for both in slices]).mean()
