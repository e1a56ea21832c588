"""Where training images lie in one branch's features: its scaling, and what counts as far away."""

from typing import Self

import torch
from torch import Tensor, nn

from ststorm.encoders.features import scaling

MAX_AXES, MAX_IMAGES = 64, 4000
FAMILIAR = 0.99  # the share of training images, and of held-out ones, that are not flagged


class FeatureSpace(nn.Module):
    """A Gaussian along the main axes, with one shared variance for all the others."""

    mean: Tensor
    spread: Tensor
    axes: Tensor  # [width, axis]
    variances: Tensor  # along each axis, and last off them all
    limit: Tensor

    def __init__(self, width: int, axes: int) -> None:
        super().__init__()
        shapes = {"mean": [width], "spread": [width], "axes": [width, axes], "variances": [axes + 1], "limit": []}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.ones(shape))

    @classmethod
    def fit(cls, training: Tensor, held_out: Tensor) -> Self:
        training = training[:: -(-len(training) // MAX_IMAGES)]
        width = training.shape[1]
        space = cls(width, max(1, min(MAX_AXES, len(training) // 4, width // 2)))
        space.mean, space.spread = scaling(training)
        centred, count = space.standardise(training), space.axes.shape[1]
        torch.manual_seed(0)
        _, values, space.axes = torch.svd_lowrank(centred, count, niter=4)
        rest = (centred.square().sum() - values.square().sum()) / (width - count)
        space.variances = torch.cat([values.square(), rest[None]]).clamp(min=1e-6) / len(training)
        # Features that were fitted to a small training set spread it wider than any new images.
        limits = [space.novelty(each).quantile(FAMILIAR, interpolation="higher") for each in (training, held_out)]
        space.limit = torch.maximum(*limits).clamp(min=1e-6)
        return space

    def standardise(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.spread

    def embed(self, features: Tensor) -> Tensor:
        """About 1 long whatever the width, so that two branches side by side weigh the same."""
        return self.standardise(features) / len(self.mean) ** 0.5

    def novelty(self, features: Tensor) -> Tensor:
        """[batch]: the Mahalanobis distance from the training images, over `limit`."""
        centred = self.standardise(features)
        along = centred @ self.axes
        off = (centred - along @ self.axes.T).square().sum(dim=1, keepdim=True)
        return (torch.cat([along.square(), off], dim=1) / self.variances).sum(dim=1).sqrt() / self.limit
