"""InfoNCE, and the losses built on it."""

import torch
from torch import Tensor
from torch.nn import functional as F


def info_nce(queries: Tensor, keys: Tensor, temperature: float) -> Tensor:
    """The loss of each query [..., n, dim] against keys [..., m, dim]; key i is its positive."""
    queries, keys = F.normalize(queries.float(), dim=-1), F.normalize(keys.float(), dim=-1)
    logits = (queries @ keys.mT).float() / temperature
    return logits.logsumexp(dim=-1) - logits.diagonal(dim1=-2, dim2=-1)


def moco_loss(queries: Tensor, keys: Tensor, queue: Tensor, temperature: float) -> Tensor:
    """ST-STORM eq. 22. The batch's other keys count as the newest entries of the queue."""
    return info_nce(queries, torch.cat([keys.detach(), queue]), temperature).mean()


def moco_v3_loss(queries: Tensor, keys: Tensor, temperature: float) -> Tensor:
    """Each view's queries against the other view's keys, both [2, batch, dim]."""
    return 2 * temperature * info_nce(queries, keys.detach().flip(0), temperature).mean(dim=1).sum()


def patch_nce_loss(sources: list[Tensor], stylized: list[Tensor], temperature: float = 0.07) -> Tensor:
    """ST-STORM eq. 26. Each layer is [batch, place, dim]; an image's other places are negatives."""
    layers = zip(sources, stylized, strict=True)
    return torch.stack([info_nce(query, key, temperature).mean() for query, key in layers]).sum()
