"""A fixed-size memory on the device: MoCo's queue, and the replay buffer."""

import torch
from torch import Tensor, nn


class Ring(nn.Module):
    items: Tensor
    oldest: Tensor

    def __init__(self, start: Tensor) -> None:
        super().__init__()
        self.register_buffer("items", start)
        self.register_buffer("oldest", torch.zeros((), dtype=torch.long))

    @torch.no_grad()
    def push(self, new: Tensor) -> None:
        new = new[: len(self.items)]
        slots = (self.oldest + torch.arange(len(new), device=new.device)) % len(self.items)
        self.items.index_copy_(0, slots, new.to(self.items.dtype))
        self.oldest += len(new)

    def sample(self, count: int) -> Tensor:
        """The same items on every rank."""
        return self.items[(torch.rand(count, device=self.items.device) * len(self.items)).long() % len(self.items)]
