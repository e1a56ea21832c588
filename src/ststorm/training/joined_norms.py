"""Batch norm with the statistics of all ranks' images together, for the span of a training step's forward pass."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from timm.layers import convert_sync_batchnorm
from torch import Tensor, nn

from ststorm.data.ranks import JoinedBatch, join


class JoinedNorms:
    """Stand-ins share each layer's weights and statistics. Outside a step, one rank must be able to run it alone."""

    def __init__(self, net: nn.Module, is_gpu: bool) -> None:
        stand_in = convert_sync_batchnorm if is_gpu else CpuSyncBatchNorm
        self.swaps = [
            (parent, name, norm, stand_in(norm))
            for parent in net.modules()
            for name, norm in parent.named_children()
            if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d) and norm.training
        ]

    @contextmanager
    def in_place(self) -> Iterator[None]:
        for parent, name, _, joined in self.swaps:
            setattr(parent, name, joined)
        try:
            yield
        finally:
            for parent, name, norm, _ in self.swaps:
                setattr(parent, name, norm)


class CpuSyncBatchNorm(nn.Module):
    """PyTorch's `SyncBatchNorm` runs on GPUs alone."""

    def __init__(self, norm: Any) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, inputs: Tensor) -> Tensor:
        norm, axes, shape = self.norm, [0, *range(2, inputs.ndim)], [-1, *[1] * (inputs.ndim - 2)]
        variances, means = join(torch.stack(torch.var_mean(inputs.float(), axes, correction=0))[None]).unbind(1)
        mean, variance = means.mean(dim=0), variances.mean(dim=0) + means.var(dim=0, correction=0)
        count = JoinedBatch.ranks * inputs.numel() / len(mean)
        norm.running_mean.lerp_(mean.detach(), norm.momentum)
        norm.running_var.lerp_(variance.detach() * count / (count - 1), norm.momentum)
        gain = (variance + norm.eps).rsqrt() * (norm.weight if norm.affine else 1)
        shift = (norm.bias if norm.affine else 0) - mean * gain
        outputs = torch.addcmul(shift.view(shape), inputs, gain.view(shape)).to(inputs.dtype)
        return norm.act(norm.drop(outputs)) if hasattr(norm, "act") else outputs  # timm's layers hold their activation
