"""Reconstruction of hidden patches."""

from torch import Tensor
from torch.nn import functional as F


def masked_patch_loss(predicted: Tensor, patches: Tensor, normalise: bool) -> Tensor:
    """Both [batch, hidden, pixels]. MAE normalises each patch, which would erase HyGDL's styles."""
    if normalise:
        count = patches.shape[-1]  # MAE divides by the unbiased deviation
        patches = F.layer_norm(patches, [count], eps=1e-6) * ((count - 1) / count) ** 0.5
    return F.mse_loss(predicted.float(), patches)
