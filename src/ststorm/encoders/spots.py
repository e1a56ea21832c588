"""Features that keep a small spot: a picture's most unusual patches, pooled apart from all the others."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

KEPT = 32  # patches of each picture
ODDEST = 3  # of them give its oddity


class Spots(nn.Module):
    """A patch is as unusual as it is far from the nearest of the ordinary `centres`.

    A picture's `spots` say, for each of the `kinds` of unusual patch that the training images have, how well its own
    unusual patches match it; and then how unusual those are.
    """

    mean: Tensor
    spread: Tensor
    centres: Tensor  # [centre, width]
    axes: Tensor  # [width, axis], in which kinds are matched
    kinds: Tensor  # [kind, axis], each of length 1
    level: Tensor  # the mean and spread of the kept patches' distances
    typical: Tensor  # the training images' mean spots
    limit: Tensor  # a greater oddity is unfamiliar

    def __init__(self, width: int, centres: int, axes: int, kinds: int) -> None:
        super().__init__()
        self.spec = {"width": width, "centres": centres, "axes": axes, "kinds": kinds}
        shapes = {"mean": [width], "spread": [width], "centres": [centres, width], "axes": [width, axes]}
        shapes |= {"kinds": [kinds, axes], "level": [2], "typical": [kinds + KEPT], "limit": []}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.ones(shape))

    def measure(self, patches: Tensor) -> Tensor:
        """[..., width] to [..., 1 + width]: each patch's distance, and then the patch, standardised."""
        patches = (patches.float() - self.mean) / self.spread
        nearest = (self.centres.square().sum(dim=1) - 2 * patches @ self.centres.T).amin(dim=-1, keepdim=True)
        distances = (nearest + patches.square().sum(dim=-1, keepdim=True)).clamp(min=0).sqrt()
        return torch.cat([distances, patches], dim=-1)

    def nothing_kept(self, count: int) -> Tensor:
        return self.mean.new_zeros(count, KEPT, 1 + len(self.mean))

    def keep(self, kept: Tensor, patches: Tensor) -> Tensor:
        """[batch, KEPT, 1 + width]: the most unusual first, of those `kept` and of `patches` [batch, ..., width]."""
        both = torch.cat([kept, self.measure(patches.flatten(1, -2))], dim=1)
        return both.gather(1, both[..., :1].topk(KEPT, dim=1).indices.expand(-1, -1, both.shape[2]))

    def keep_of(self, tiles: Iterable[Tensor]) -> Tensor:
        """The same for one picture, from each of its tiles' patches in turn."""
        kept = self.nothing_kept(1)
        for patches in tiles:
            kept = self.keep(kept, patches[None])
        return kept

    def matches(self, measured: Tensor) -> Tensor:
        """[..., kind], from 0 to 1. An ordinary patch matches none."""
        likeness = F.normalize(measured[..., 1:] @ self.axes, dim=-1) @ self.kinds.T
        return likeness.relu().square() * self.unusualness(measured)[..., None].sigmoid()

    def unusualness(self, measured: Tensor) -> Tensor:
        """In deviations from that of a typical kept patch."""
        return (measured[..., 0] - self.level[0]) / self.level[1]

    def oddity(self, kept: Tensor) -> Tensor:
        """[batch, 1]."""
        return kept[:, :ODDEST, :1].mean(dim=1)

    def forward(self, kept: Tensor) -> Tensor:
        """The spots [batch, kinds + KEPT]. Distances are scaled down to about the matches' spread."""
        return torch.cat([self.matches(kept).amax(dim=1), self.unusualness(kept) / 16], dim=1) - self.typical
