"""ST-STORM's generator: a U-Net carries structure, and SPADE paints style (eq. 5, 11 to 14)."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LARGE_MAP = 2**17  # values in one image's map


class InstanceNorm(nn.Module):
    """Both ways are several times faster than the channels-last kernel."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.is_cpu and maps.shape[1:].numel() >= LARGE_MAP:
            gain = torch.ones(maps.shape[1])  # in fp32, which keeps the statistics so too
            return torch.cat([F.batch_norm(each, None, None, gain, training=True) for each in maps.split(1)])
        normalised = torch.group_norm(maps.contiguous(), maps.shape[1])
        return normalised.to(maps.dtype, memory_format=torch.channels_last)


class EdgeConv(nn.Conv2d):
    """3 x 3, over a map whose edges are repeated. Under autocast, PyTorch's own would pad a copy in fp32."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 3, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        if torch.compiler.is_compiling():  # it expects the wrong layout from replication's gradient on a CPU
            for axis in (2, 3):
                input = torch.cat([input.narrow(axis, 0, 1), input, input.narrow(axis, -1, 1)], dim=axis)
            return super().forward(input)
        with torch.autocast(input.device.type, enabled=False):
            padded = F.pad(input, (1, 1, 1, 1), mode="replicate")
        return super().forward(padded)


class Spade(nn.Module):
    """Gain and bias are computed on the small style map and then enlarged, which costs little."""

    def __init__(self, channels: int, map_channels: int, token_dim: int) -> None:
        super().__init__()
        self.norm = InstanceNorm()
        self.from_map = nn.Sequential(
            nn.Conv2d(map_channels, channels, 1), nn.ReLU(), nn.Conv2d(channels, 2 * channels, 1)
        )
        self.from_token = nn.Linear(token_dim, 2 * channels)

    def forward(self, activations: Tensor, style_map: Tensor, token: Tensor) -> Tensor:
        gamma, beta = (self.from_map(style_map) + self.from_token(token)[:, :, None, None]).chunk(2, dim=1)
        gain, bias = (enlarge(small, activations) for small in (1 + gamma, beta))
        return torch.addcmul(bias, self.norm(activations), gain)


def coarse_maps(maps: list[Tensor], grid: int) -> list[Tensor]:
    """Style maps too small to carry the reference's shapes."""
    return [F.adaptive_avg_pool2d(each, min(grid, each.shape[-1])) for each in maps]


def enlarge(small: Tensor, like: Tensor) -> Tensor:
    """Bilinear upsampling as a matrix product for each axis, whose backward pass is as quick."""

    def weights(axis: int) -> Tensor:  # [large, small]
        identity = torch.eye(small.shape[axis], device=small.device)[None]
        return F.interpolate(identity, like.shape[axis], mode="linear")[0].T.to(small.dtype)

    widened = weights(3) @ small.permute(0, 2, 3, 1)  # [batch, small height, width, channels]
    enlarged = torch.bmm(weights(2).expand(small.shape[0], -1, -1), widened.flatten(2))
    return enlarged.unflatten(2, widened.shape[2:]).permute(0, 3, 1, 2)


class ContentEncoder(nn.Module):
    """A thin full-size map for sharp edges, then the five skips at strides 2 to 32."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.widths = [max(8, widths[0] // 4), *widths]
        self.stages = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(inputs, outputs, 3, 2, padding=1, bias=False) if level else EdgeConv(3, outputs, bias=False),
                InstanceNorm(),
                nn.LeakyReLU(0.2, inplace=True),
            )
            for level, (inputs, outputs) in enumerate(pairwise([3, *self.widths]))
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        skips = [images - 0.5]
        for stage in self.stages:
            skips.append(stage(skips[-1]))
        return skips[1:]


class SpadeDecoder(nn.Module):
    def __init__(self, widths: list[int], map_widths: list[int], token_dim: int) -> None:
        super().__init__()
        self.spades = nn.ModuleList(
            Spade(width, map_width, token_dim)
            for width, map_width in zip(widths, [map_widths[0], *map_widths], strict=True)
        )
        # Each convolution narrows its scale to the width of the next finer one; the last gives RGB.
        self.convs = nn.ModuleList(
            EdgeConv(coarse, fine) if fine == 3 else nn.Conv2d(coarse, fine, 3, padding=1)
            for fine, coarse in pairwise([3, *widths])
        )

    def forward(self, skips: list[Tensor], maps: list[Tensor], tokens: Tensor) -> Tensor:
        """Scale i takes map i and token i; the full-size layer takes the global token."""
        maps, tokens = [maps[0], *maps], tokens.roll(1, dims=1)
        hidden = skips[-1]
        for level in reversed(range(len(skips))):
            if level < len(skips) - 1:
                hidden = skips[level] + F.interpolate(hidden, scale_factor=2, mode="bilinear")
            hidden = self.spades[level](hidden, maps[level], tokens[:, level])
            hidden = self.convs[level](F.leaky_relu_(hidden, 0.2))
        return hidden.float().sigmoid()
