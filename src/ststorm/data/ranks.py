"""One batch spread over several ranks, computed as if it were whole.

Rank r holds rows r, r + ranks, r + 2 * ranks, ... of the joined batch. So a rank's leading rows are
leading rows of the whole, and joining commutes with `torch.cat`. Outside `JoinedBatch`, which spans
a training step's forward pass, every function here acts on the local batch alone.
"""

from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


class JoinedBatch(TorchFunctionMode):
    """Also gives batch norm the joined statistics, which SyncBatchNorm does on GPUs alone."""

    rank, ranks = 0, 1

    def __enter__(self) -> Self:
        JoinedBatch.rank, JoinedBatch.ranks = dist.get_rank(), dist.get_world_size()
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        JoinedBatch.rank, JoinedBatch.ranks = 0, 1
        super().__exit__(*error)

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if func is F.batch_norm and kwargs.pop("training"):
            return _batch_norm(*args, **kwargs)
        return func(*args, **kwargs)


def own(joined: Tensor) -> Tensor:
    """This rank's rows."""
    return joined if JoinedBatch.ranks == 1 else joined[JoinedBatch.rank :: JoinedBatch.ranks]


def leading(rows: int, share: float) -> int:
    """How many of this rank's `rows` lie in the first `share` of the joined batch."""
    return len(range(JoinedBatch.rank, round(share * rows * JoinedBatch.ranks), JoinedBatch.ranks))


def join(rows: Tensor) -> Tensor:
    """Every rank's rows. Gradients flow back to the rank that made each."""
    if JoinedBatch.ranks == 1:
        return rows
    slots = [rows if rank == JoinedBatch.rank else torch.zeros_like(rows) for rank in range(JoinedBatch.ranks)]
    return _Sum.apply(torch.stack(slots, dim=1).flatten(0, 1))


def draw(rows: int, *shape: int, device: torch.device) -> Tensor:
    """Uniform [rows, *shape]. Ranks share one seed, so each takes its part of one joined draw."""
    return own(torch.rand(rows * JoinedBatch.ranks, *shape, device=device))


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> Tensor:  # type: ignore[override]
        return _Sum.forward(ctx, slope)


def _batch_norm(
    inputs: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float,
    eps: float,
) -> Tensor:
    axes, shape = [0, *range(2, inputs.ndim)], [-1, *[1] * (inputs.ndim - 2)]
    variances, means = join(torch.stack(torch.var_mean(inputs.float(), axes, correction=0))[None]).unbind(1)
    mean, variance = means.mean(dim=0), variances.mean(dim=0) + means.var(dim=0, correction=0)
    if running_mean is not None and running_var is not None:
        count = JoinedBatch.ranks * inputs.numel() / len(mean)
        running_mean.lerp_(mean.detach(), momentum)
        running_var.lerp_(variance.detach() * count / (count - 1), momentum)
    gain = (variance + eps).rsqrt() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - mean * gain
    return torch.addcmul(shift.view(shape), inputs, gain.view(shape)).to(inputs.dtype)
