"""Reconstruction of hidden patches."""

import torch
from torch import Tensor
from torch.nn import functional as F


def masked_patch_loss(predicted: Tensor, patches: Tensor, normalise: bool) -> Tensor:
    """Both [batch, hidden, pixels]. MAE normalises each patch, which would erase HyGDL's styles."""
    if normalise:
        variance, mean = torch.var_mean(patches, dim=-1, keepdim=True)
        patches = (patches - mean) * (variance + 1e-6).rsqrt()
    return F.mse_loss(predicted.float(), patches)
