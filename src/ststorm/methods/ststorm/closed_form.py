"""Either branch's objective for a linear map on frozen features, where it can be solved outright.

An image and a view of it should have the same token, and tokens should vary between images. So directions in which
views differ from their images are shrunk, and those in which images still differ from one another are stretched.
"""

import numpy as np
import torch
from scipy.linalg import hadamard
from torch import Tensor

from ststorm.encoders.features import principal_space, scaling
from ststorm.encoders.tokens import Projection

STRETCH = 0.5  # a direction's length is multiplied by at most this power of its variance


class LinearBranch:
    """It starts as the projection of standardised features onto their `dim` principal axes."""

    def __init__(self, parts: list[Tensor], gains: list[float], dim: int) -> None:
        """`parts` are [images, width] each, and `gains` say how much each one's features weigh."""
        self.widths = [part.shape[1] for part in parts]
        self.mean, spread = scaling(torch.cat(parts, dim=1))
        self.spread = spread / torch.tensor(gains).repeat_interleave(torch.tensor(self.widths))
        self.axes = principal_space(self._standardise(parts), dim)
        self.images = self._standardise(parts) @ self.axes
        self.mapping = torch.eye(self.axes.shape[1])

    def solve(self, views: list[Tensor], sources: np.ndarray, invariance: float, variance: float) -> float:
        """From `views` of the images at `sources`. Returns how far they move a token, over the tokens' variance."""
        changes = self._standardise(views) @ self.axes - self.images[sources]
        changes -= changes.mean(dim=0)  # all views are smaller than their images, which tells nothing
        noises, directions = _spectrum(changes)
        shrink = directions * (1 + invariance * noises).rsqrt()
        signals, directions = _spectrum(self.images @ shrink)
        stretch = directions * (signals + 1e-3) ** (STRETCH * variance / (1 + variance))
        self.mapping = shrink @ stretch
        return (_length(changes @ self.mapping) / _length(self.images @ self.mapping)).square().item()

    def projection(self) -> Projection:
        """Its outputs are mixed until all have a variance of 1, which makes their count a power of two.

        Probes standardise each feature. Along the principal axes, that would undo all that `solve` did.
        """
        tokens, dim = self.images @ self.mapping, len(self.mapping)
        mixing = torch.from_numpy(hadamard(1 << (dim - 1).bit_length())[:dim]).float()
        weight = self.axes @ self.mapping @ _spectrum(tokens)[1] @ mixing / _length(tokens)
        projection = Projection(self.widths, weight.shape[1])
        projection.load_state_dict({"mean": self.mean, "spread": self.spread, "weight": weight})
        return projection

    def _standardise(self, parts: list[Tensor]) -> Tensor:
        return (torch.cat(parts, dim=1) - self.mean) / self.spread


def _length(tokens: Tensor) -> Tensor:
    return tokens.square().sum(dim=1).mean().sqrt() + 1e-9


def _spectrum(centred: Tensor) -> tuple[Tensor, Tensor]:
    """Variances over their mean, and their directions as columns."""
    variances, directions = torch.linalg.eigh((centred.T @ centred).double())
    return (variances.clamp(min=0) / (variances.mean() + 1e-12)).float(), directions.float()
