"""Logistic regression, solving every fold and penalty of a cross-validation in one go.

It minimises what scikit-learn's does. The problems share each pass over the features, which is
what takes the time, and the features' principal axes make L-BFGS converge in a few dozen steps.
"""

import torch
from torch import Tensor

ITERATIONS = 60
LOGITS_PER_BLOCK = 2**24
CURVATURE = 0.05  # a typical p * (1 - p) at the solution


def fit_logistic(
    features: Tensor, targets: Tensor, classes: int, weights: Tensor, strengths: Tensor
) -> tuple[Tensor, Tensor]:
    """Coefficients [problem, class, dim] and intercepts [problem, class], for centred features.

    Problem p minimises sum(weights[p] * cross-entropy) + |coefficients|² / (2 * strengths[p]).
    """
    axes, energy = _principal_axes(features)
    rotated = torch.cat([features @ axes, torch.ones(len(features), 1)], dim=1)  # [image, axis + 1]
    penalty = torch.outer(1 / strengths, torch.cat([torch.ones(len(energy)), torch.zeros(1)]))[:, None]
    energy = torch.cat([energy, torch.tensor([len(features)])])
    step = (CURVATURE * energy + penalty).rsqrt()  # [problem, 1, axis + 1]
    scaled = torch.zeros(len(strengths), classes, len(energy), requires_grad=True)
    blocks = torch.arange(len(features)).split(max(1, LOGITS_PER_BLOCK // (len(strengths) * classes)))

    def objective() -> Tensor:
        solution = scaled * step
        loss, slope = (penalty * solution.square()).sum() / 2, penalty * solution
        for rows in (slice(int(block[0]), int(block[-1]) + 1) for block in blocks):
            log_chances = (solution @ rotated[rows].T).log_softmax(dim=1)  # [problem, class, image]
            truth = targets[rows] == torch.arange(classes)[:, None]
            loss -= (log_chances * truth * weights[:, None, rows]).sum()
            slope += ((log_chances.exp() - truth.float()) * weights[:, None, rows]) @ rotated[rows]
        scaled.grad = slope * step
        return loss

    optimizer = torch.optim.LBFGS(
        [scaled], max_iter=ITERATIONS, history_size=8, tolerance_change=1e-4, line_search_fn="strong_wolfe"
    )
    optimizer.step(torch.no_grad()(objective))
    solution = scaled.detach() * step
    return solution[..., :-1] @ axes.T, solution[..., -1]


def _principal_axes(features: Tensor) -> tuple[Tensor, Tensor]:
    """[dim, axis], and the sum of squares along each axis."""
    if len(features) < features.shape[1]:
        _, values, axes = torch.linalg.svd(features, full_matrices=False)
        return axes.T, values.square()
    energy, axes = torch.linalg.eigh(features.T @ features)
    return axes, energy.clamp(min=0)
