"""An exponential moving average of a network (ST-STORM eq. 23)."""

import copy
from typing import Any, Self

import torch
from torch import nn


class Teacher(nn.Module):
    """Its batch norms use the student's averaged statistics, unless `batch_statistics`."""

    def __init__(self, student: nn.Module, batch_statistics: bool = False) -> None:
        super().__init__()
        self.batch_statistics = batch_statistics
        self.net = copy.deepcopy(student).requires_grad_(False)
        self.pairs: tuple[list[torch.Tensor], list[torch.Tensor]] | None = None
        self.train()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and self.batch_statistics)

    def forward(self, *inputs: Any) -> Any:
        return self.net(*inputs)

    @torch.no_grad()
    def follow(self, student: nn.Module, momentum: float) -> None:
        def floats(net: nn.Module) -> list[torch.Tensor]:
            return [*net.parameters(), *(buffer for buffer in net.buffers() if buffer.is_floating_point())]

        # Listed once: walking the modules takes longer than a GPU's update.
        self.pairs = self.pairs or (floats(self.net), floats(student))
        torch._foreach_lerp_(*self.pairs, 1 - momentum)
