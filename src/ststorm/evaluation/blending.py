"""How much each of two branches should weigh in one classifier.

Side by side at equal weight, a weak branch drags a strong one down, and with few labels neither a gate
nor cross-validation can tell which is which. The marginal likelihood of a linear model can.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

SHARES = torch.tensor([0.002, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.998])  # of the first branch
NOISES = torch.logspace(-2, 1, 10)
MAX_IMAGES = 500


def blend_gains(features: Tensor, widths: list[int], targets: Tensor, weights: Tensor, units: np.ndarray) -> Tensor:
    """A factor [dim] for standardised `features`. A branch that takes all the weight keeps its scale.

    `weights` are the classes', as in the head's own fit.
    """
    firsts = np.unique(units, return_index=True)[1]  # two images of one group would reward remembering it
    rows = torch.from_numpy(firsts)[:: -(-len(firsts) // MAX_IMAGES)]
    share = _first_share(features[rows].split(widths, dim=1), targets[rows], weights[targets[rows]])
    shares, sizes = torch.stack([share, 1 - share]), torch.tensor(widths)
    return (shares * (shares * sizes).sum() / sizes).sqrt().repeat_interleave(sizes)


def _first_share(branches: tuple[Tensor, ...], targets: Tensor, weights: Tensor) -> Tensor:
    """Its posterior mean, when one-hot labels are a Gaussian process on the blend of the branches' kernels."""
    weights = (weights / weights.mean())[:, None]
    labels = F.one_hot(targets.unique(return_inverse=True)[1]).float()
    *centred, labels = ((part - (weights * part).mean(dim=0)) * weights.sqrt() for part in (*branches, labels))
    first, second = (part @ part.T / part.shape[1] for part in centred)
    values, axes = torch.linalg.eigh(second + SHARES[:, None, None] * (first - second))
    # Centring leaves one direction empty. Both are [share, noise, direction].
    variances = values[:, None, 1:].clamp(min=0) + NOISES[:, None]
    energies = (axes.mT @ labels).square().sum(dim=2)[:, None, 1:]
    surprise = ((energies / variances).mean(dim=2).log() + variances.log().mean(dim=2)).amin(dim=1)
    evidence = -surprise * (len(labels) - 1) * (labels.shape[1] - 1) / 2
    return evidence.nan_to_num().softmax(dim=0) @ SHARES  # with one class, every share is as likely
