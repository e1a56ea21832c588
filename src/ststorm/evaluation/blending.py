"""How much of style and how much of content a task needs, judged from its labels alone."""

import torch
from torch import Tensor
from torch.nn import functional as F

SHARES = (0.0, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0)
NOISES = torch.logspace(-1.5, 1.5, 7)
MAX_IMAGES = 500


def blend_scales(features: Tensor, widths: list[int], targets: Tensor) -> Tensor:
    """A factor for each standardised feature. A branch that adds nothing gets 0, which leaves the other as it was."""
    every = -(-len(features) // MAX_IMAGES)
    kernels = [part @ part.T / part.shape[1] for part in features[::every].double().split(widths, dim=1)]
    answers = F.one_hot(targets[::every]).double()
    answers = (answers - answers.mean(dim=0)) / (answers.std(dim=0, correction=0) + 1e-6)  # rare classes count as much
    share = min(SHARES, key=lambda share: _surprise(torch.lerp(kernels[1], kernels[0], share), answers))
    shares, sizes = torch.tensor([share, 1 - share]), torch.tensor(widths)
    return (shares / sizes * (shares * sizes).sum()).sqrt().repeat_interleave(sizes)


def _surprise(kernel: Tensor, answers: Tensor) -> float:
    """A Gaussian process's negative log evidence. Unlike cross-validation, it works with a label a class."""
    energy, axes = torch.linalg.eigh(kernel)
    variances = energy.clamp(min=0) + NOISES[:, None]  # [noise, image]
    error = ((axes.T @ answers).square().sum(dim=1) / variances).mean(dim=1)
    return (error.log() + variances.log().mean(dim=1)).min().item()
