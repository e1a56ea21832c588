"""One batch spread over several ranks, computed as if it were whole.

Rank r holds rows r, r + ranks, r + 2 * ranks, ... of the joined batch. So a rank's leading rows are
leading rows of the whole, and joining commutes with `torch.cat`. Outside `JoinedBatch`, which spans
a training step's forward pass, every function here acts on the local batch alone.
"""

from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor

from ststorm.errors import InputError


class JoinedBatch:
    rank, ranks = 0, 1

    def __enter__(self) -> Self:
        JoinedBatch.rank, JoinedBatch.ranks = dist.get_rank(), dist.get_world_size()
        return self

    def __exit__(self, *error: Any) -> None:
        JoinedBatch.rank, JoinedBatch.ranks = 0, 1


def own(joined: Tensor) -> Tensor:
    """This rank's rows."""
    return joined if JoinedBatch.ranks == 1 else joined[JoinedBatch.rank :: JoinedBatch.ranks]


def leading(rows: int, share: float) -> int:
    """How many of this rank's `rows` lie in the first `share` of the joined batch."""
    return len(range(JoinedBatch.rank, round(share * rows * JoinedBatch.ranks), JoinedBatch.ranks))


def evenly(count: int, ranks: int, setting: str) -> int:
    """Each rank's part of `count` rows of the joined batch. Rounding it would change the method."""
    if count % ranks:
        raise InputError(
            f"{setting} takes {count} images of a batch, which {ranks} ranks cannot share evenly: "
            "change it, the batch size or train.devices"
        )
    return count // ranks


def join(rows: Tensor) -> Tensor:
    """Every rank's rows. Gradients flow back to the rank that made each."""
    if JoinedBatch.ranks == 1:
        return rows
    return _AllGather.apply(rows)


def draw(rows: int, *shape: int, device: torch.device) -> Tensor:
    """Uniform [rows, *shape]. Ranks share one seed, so each takes its part of one joined draw."""
    return own(torch.rand(rows * JoinedBatch.ranks, *shape, device=device))


class _AllGather(torch.autograd.Function):
    """PyTorch's own differentiable gather is deprecated, and its successor is private."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        ctx.own = slice(JoinedBatch.rank, None, JoinedBatch.ranks)
        parts = [rows.new_empty(rows.shape) for _ in range(JoinedBatch.ranks)]
        dist.all_gather(parts, rows.contiguous())
        return torch.stack(parts, dim=1).flatten(0, 1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:  # type: ignore[override]
        total = gradient.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total[ctx.own]
