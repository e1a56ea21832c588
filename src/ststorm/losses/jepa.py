"""The terms of a JEPA objective (ST-STORM eq. 20). Tokens are [batch, position, dim]."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ststorm.losses.contrastive import info_nce

EPSILON = 1e-4


def standardise(tokens: Tensor) -> Tensor:
    """Over the batch, so that a constant is never a good prediction."""
    variance, mean = torch.var_mean(tokens.float(), dim=0, correction=0)
    return (tokens - mean) * (variance + EPSILON).rsqrt()


def prediction_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Eq. 21 per element, on the hidden tokens alone."""
    return F.mse_loss(predicted.float(), target.detach().float())


def hidden_contrast_loss(predicted: Tensor, target: Tensor, hidden: Tensor, temperature: float) -> Tensor:
    """Each prediction must pick out its own image's token from the batch's tokens of that scale.

    `predicted` is [batch, hidden, dim], for the positions `hidden` [batch, hidden] of `target`.
    """
    placed = torch.zeros_like(target).scatter(1, hidden[..., None].expand_as(predicted), predicted.to(target))
    losses = info_nce(placed.transpose(0, 1), target.detach().transpose(0, 1), temperature)
    return losses.T.gather(1, hidden).mean()


def view_contrast_loss(tokens: Tensor, target: Tensor, temperature: float) -> Tensor:
    """Each token must pick out the same scale's token of its image's other view."""
    queries, keys = standardise(tokens).transpose(0, 1), target.detach().transpose(0, 1)
    return info_nce(queries, keys, temperature).mean()


def variance_loss(tokens: Tensor) -> Tensor:
    """A hinge on each dimension's spread over the batch, per position."""
    return (1 - (tokens.float().var(dim=0) + EPSILON).sqrt()).relu().mean()


def covariance_loss(tokens: Tensor) -> Tensor:
    """Squared covariances between different dimensions, per position."""
    batch, _, dim = tokens.shape
    centred = (tokens.float() - tokens.float().mean(dim=0)).transpose(0, 1)
    covariance = (centred.mT @ centred).float() / (batch - 1)
    apart = 1 - torch.eye(dim, device=tokens.device)
    return (covariance * apart).square().sum(dim=(1, 2)).mean() / dim


def ijepa_loss(predicted: Tensor, target: Tensor) -> Tensor:
    return F.smooth_l1_loss(predicted.float(), F.layer_norm(target.detach().float(), target.shape[-1:]))
