"""Augmentation of whole batches on their device, with its own random draw for every image.

Images are float [batch, 3, height, width] in 0 to 1. Nothing here multiplies matrices, so
autocast cannot round positions or colours.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ststorm.data.ranks import draw


def as_float(stored: Tensor) -> Tensor:
    """From the store's uint8 [batch, side, side, 3]."""
    return stored.permute(0, 3, 1, 2).float().div_(255)


def as_stored(images: Tensor) -> Tensor:
    return images.mul(255).round_().clamp_(0, 255).byte().permute(0, 2, 3, 1).contiguous()


def resize(images: Tensor, size: int) -> Tensor:
    if images.shape[-2:] == (size, size):
        return images
    return F.interpolate(images, size, mode="bilinear", antialias=True)


def per_image(images: Tensor, low: float = 0, high: float = 1) -> Tensor:
    """Uniform draws, [batch, 1, 1, 1]."""
    return low + (high - low) * draw(len(images), 1, 1, 1, device=images.device)


def random_boxes(images: Tensor, min_area: float) -> Tensor:
    """[batch, 4]: half-width (negative mirrors), half-height and centre, in a -1 to 1 frame."""
    area, aspect, mirror, x, y = draw(len(images), 5, device=images.device).T
    area = min_area + (1 - min_area) * area
    aspect = (4 / 3) ** (2 * aspect - 1)
    width, height = (area * aspect).sqrt().clamp(max=1), (area / aspect).sqrt().clamp(max=1)
    centre = [(2 * x - 1) * (1 - width), (2 * y - 1) * (1 - height)]
    return torch.stack([torch.where(mirror < 0.5, -width, width), height, *centre], dim=1)


def crop(images: Tensor, boxes: Tensor, size: int) -> Tensor:
    """Boxes are relative, so they cut the same region from an image and from its stylization."""
    steps = (torch.arange(size, device=images.device) * 2 + 1) / size - 1
    x, y = (steps * boxes[:, axis, None] + boxes[:, axis + 2, None] for axis in (0, 1))
    grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), dim=-1)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def random_crop(images: Tensor, size: int, min_area: float) -> Tensor:
    return crop(images, random_boxes(images, min_area), size)


def grey(images: Tensor) -> Tensor:
    return 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]


def recolour(images: Tensor, jitter: float, hue: float = 0, greyscale: float = 0) -> Tensor:
    """Brightness, contrast and saturation within 1 ± jitter; `hue` is a share of a full turn."""
    if hue:
        # A rotation about the grey axis (Rodrigues' formula).
        angle = per_image(images, -hue, hue) * math.tau
        axis = images.mean(dim=1, keepdim=True)
        across = (images.roll(1, dims=1) - images.roll(-1, dims=1)) / math.sqrt(3)
        images = axis + (images - axis) * angle.cos() + across * angle.sin()
    brightness, contrast, saturation = (per_image(images, 1 - jitter, 1 + jitter) for _ in range(3))
    if greyscale:
        saturation = saturation * (per_image(images) >= greyscale)
    luma = grey(images)
    level = luma.mean(dim=(2, 3), keepdim=True)
    gain = brightness * contrast
    base = torch.addcmul(brightness * (1 - contrast) * level, luma, gain * (1 - saturation))
    return torch.addcmul(base, images, gain * saturation).clamp_(0, 1)


def blur(images: Tensor, chance: float) -> Tensor:
    """Gaussian, with the usual 0.1 to 2 pixels at 224 px scaled to this size."""
    size = images.shape[-1]
    sigma = per_image(images, 0.1, 2) * size / 224 * (per_image(images) < chance) + 1e-3
    radius = math.ceil(4 * size / 224)
    taps = torch.stack([-0.5 * (shift / sigma) ** 2 for shift in range(-radius, radius + 1)]).softmax(0)
    images = F.pad(images, [radius] * 4, mode="reflect")
    for axis in (2, 3):
        images = sum(
            (tap * images.narrow(axis, start, size) for start, tap in enumerate(taps)), start=taps.new_zeros(())
        )
    return images


def outline(images: Tensor, thresholds: Tensor) -> Tensor:
    """Dark lines on white, [batch, 1, height, width], where slopes pass `thresholds` times the image's usual one."""
    padded = F.pad(images, [1] * 4, mode="replicate")
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    smooth = (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9  # so that fine texture draws no line
    across, down = smooth[..., 1:-1, 2:] - smooth[..., 1:-1, :-2], smooth[..., 2:, 1:-1] - smooth[..., :-2, 1:-1]
    energy = F.pad(across.square_().addcmul_(down, down).mean(dim=1, keepdim=True), [1] * 4)
    slopes = energy.sqrt() / (energy.mean(dim=(2, 3), keepdim=True).sqrt() + 1e-3)
    return 1 - (0.7 * (slopes - thresholds)).clamp_(0, 1)


def solarize(images: Tensor, chance: float) -> Tensor:
    return torch.where((per_image(images) < chance) & (images >= 0.5), 1 - images, images)
