"""Convolution over maps of a few places, as matrix products that skip the padding.

Small images end in such maps, under the widest layers. On a 2 x 2 map, five ninths of a 3 x 3 kernel's
products are with padding, and the CPU's kernels spend longer repacking the weights than using them.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MAX_PLACES, MIN_CHANNELS = 16, 128
Region = tuple[slice, slice]


class SmallMapConv(nn.Conv2d):
    @classmethod
    def adopt(cls, conv: nn.Conv2d) -> None:
        """Its weights and their names stay as they are."""
        half = conv.kernel_size[0] // 2
        centred = half > 0 and (conv.kernel_size, conv.padding) == ((2 * half + 1,) * 2, (half, half))
        if type(conv) is nn.Conv2d and centred and (conv.dilation, conv.padding_mode) == ((1, 1), "zeros"):
            conv.__class__ = cls

    def forward(self, input: Tensor) -> Tensor:
        if torch.compiler.is_compiling() or not input.is_cpu:
            return super().forward(input)
        if self.groups > 1 and torch.is_grad_enabled() and torch.is_autocast_enabled("cpu"):
            with torch.autocast("cpu", enabled=False):  # a depthwise kernel's gradient is far slower in bf16
                return self.forward(input.float()).to(input.dtype)
        places, half = input.shape[2] * input.shape[3], self.kernel_size[0] // 2
        # bf16 kernels are quick enough that only the ninefold saving on one place is sure to pay.
        limit = 1 if torch.is_autocast_enabled("cpu") else MAX_PLACES
        if (half, self.groups) == (1, 1) and self.in_channels >= MIN_CHANNELS and places <= limit:
            with torch.autocast("cpu", enabled=False):
                output = _Taps.apply(input.to(self.weight.dtype), self.weight, self.stride)
            return output if self.bias is None else output + self.bias[:, None, None]
        if places == 1:  # with a stride and padding, the CPU's bf16 kernel gives wrong gradients here
            return F.conv2d(input, self.weight[:, :, half, half, None, None], self.bias, groups=self.groups)
        return super().forward(input)


def _taps(size: torch.Size, stride: tuple[int, int]) -> Iterator[tuple[int, int, Region, Region]]:
    """Each place of the kernel that meets the map, with the inputs that it reads and the outputs that it feeds."""

    def along(length: int, step: int) -> Iterator[tuple[int, slice, slice]]:
        for tap in range(3):
            fed = [place for place in range((length - 1) // step + 1) if 0 <= place * step + tap - 1 < length]
            if fed:
                yield tap, slice(fed[0] * step + tap - 1, fed[-1] * step + tap, step), slice(fed[0], fed[-1] + 1)

    for (row, *down), (column, *across) in product(*map(along, size, stride, strict=True)):
        yield row, column, (down[0], across[0]), (down[1], across[1])


class _Taps(torch.autograd.Function):
    """Inside, maps are [height, width, batch, channels], so that each place is one whole matrix."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, stride: tuple[int, int]) -> Tensor:
        inputs = images.permute(2, 3, 0, 1).contiguous()
        size = [(length - 1) // step + 1 for length, step in zip(inputs.shape, stride, strict=False)]
        outputs = inputs.new_zeros(*size, len(images), len(weight))
        for row, column, read, fed in _taps(inputs.shape[:2], stride):
            outputs[fed] += (inputs[read].flatten(0, 2) @ weight[:, :, row, column].T).view_as(outputs[fed])
        ctx.save_for_backward(inputs, weight)
        ctx.stride = stride
        return outputs.permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:  # type: ignore[override]
        inputs, weight = ctx.saved_tensors
        gradient, to_inputs = gradient.permute(2, 3, 0, 1).contiguous(), torch.zeros_like(inputs)
        to_weight = torch.zeros_like(weight) if ctx.needs_input_grad[1] else None
        for row, column, read, fed in _taps(inputs.shape[:2], ctx.stride):
            to_outputs = gradient[fed].flatten(0, 2)
            to_inputs[read] += (to_outputs @ weight[:, :, row, column]).view_as(inputs[read])
            if to_weight is not None:
                to_weight[:, :, row, column].addmm_(to_outputs.T, inputs[read].flatten(0, 2))
        return to_inputs.permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last), to_weight, None
