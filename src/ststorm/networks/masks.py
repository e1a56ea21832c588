"""Which tokens are seen and which are hidden, as indices [batch, count] of a fixed shape."""

import torch
from torch import Tensor

from ststorm.data.ranks import draw


def take(tokens: Tensor, indices: Tensor) -> Tensor:
    """[batch, position, dim] to [batch, count, dim]."""
    return tokens.gather(1, indices[..., None].expand(-1, -1, tokens.shape[-1]))


def random_mask(batch: int, positions: int, ratio: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """Visible and hidden indices; each holds at least one."""
    hidden = min(max(1, round(ratio * positions)), positions - 1)
    order = draw(batch, positions, device=device).argsort(dim=1)
    return order[:, hidden:], order[:, :hidden]


def block_mask(batch: int, side: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """I-JEPA's context [batch, count] and four target blocks [batch, 4, count] on a square grid.

    A block is the places nearest to a random centre, so there is no sampling until one fits.
    """
    blocks, area = 4, 0.175
    per_block = max(1, int(area * side**2))
    aspect, x, y = draw(batch, 3, blocks + 1, 1, device=device).unbind(1)
    aspect = 0.75 + 0.75 * aspect
    half_width, half_height = (area / aspect).sqrt() / 2, (area * aspect).sqrt() / 2
    places = torch.arange(side**2, device=device)
    across = ((places % side + 0.5) / side - half_width - x * (1 - 2 * half_width)) / half_width
    down = ((places // side + 0.5) / side - half_height - y * (1 - 2 * half_height)) / half_height
    distance = torch.maximum(across.abs(), down.abs()) + 1e-3 * (across + down / side)  # no ties
    targets = distance[:, :blocks].topk(per_block, largest=False).indices
    free = distance[:, blocks].scatter(1, targets.flatten(1), torch.inf)
    return free.topk(side**2 - blocks * per_block, largest=False).indices, targets
