"""Logistic regression, solving every fold and penalty of a cross-validation in one go.

It minimises what scikit-learn's does. The problems share each pass over the features, which is
what takes the time, and the features' principal axes make L-BFGS converge in a few dozen steps.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

ITERATIONS = 60
MAX_AXES = 512
LOGITS_PER_BLOCK = 2**24
CURVATURE = 0.05  # a typical p * (1 - p) at the solution


def fit_logistic(
    features: Tensor, targets: Tensor, classes: int, weights: Tensor, strengths: Tensor
) -> tuple[Tensor, Tensor]:
    """Coefficients [problem, class, dim] and intercepts [problem, class], for centred features.

    Problem p minimises sum(weights[p] * cross-entropy) + |coefficients|² / (2 * strengths[p]).
    """
    axes, energy = principal_axes(features)
    # The intercept is one more feature and one more axis, with no penalty.
    features, axes = F.pad(features, (0, 1), value=1), torch.block_diag(axes, torch.ones(1, 1))
    penalty = F.pad((1 / strengths)[:, None, None].expand(-1, 1, len(axes) - 1), (0, 1))  # [problem, 1, dim + 1]
    along = (CURVATURE * energy + penalty[..., :1]).rsqrt()
    elsewhere, along = along[..., -1:], F.pad(along, (0, 1), value=(CURVATURE * len(features)) ** -0.5)

    def even_out(vectors: Tensor) -> Tensor:
        """Shorter steps along the steeper axes."""
        return vectors * elsewhere + ((vectors @ axes) * (along - elsewhere)) @ axes.T

    scaled = torch.zeros(len(strengths), classes, len(axes), requires_grad=True)
    blocks = torch.arange(len(features)).split(max(1, LOGITS_PER_BLOCK // (len(strengths) * classes)))

    def objective() -> Tensor:
        solution = even_out(scaled)
        loss, slope = (penalty * solution.square()).sum() / 2, penalty * solution
        for rows in (slice(int(block[0]), int(block[-1]) + 1) for block in blocks):
            log_chances = (solution @ features[rows].T).log_softmax(dim=1)  # [problem, class, image]
            truth = targets[rows] == torch.arange(classes)[:, None]
            loss -= (log_chances * truth * weights[:, None, rows]).sum()
            slope += ((log_chances.exp() - truth.float()) * weights[:, None, rows]) @ features[rows]
        scaled.grad = even_out(slope)
        return loss

    optimizer = torch.optim.LBFGS(
        [scaled], max_iter=ITERATIONS, history_size=8, tolerance_change=1e-4, line_search_fn="strong_wolfe"
    )
    optimizer.step(torch.no_grad()(objective))
    solution = even_out(scaled.detach())
    return solution[..., :-1], solution[..., -1]


def principal_axes(features: Tensor) -> tuple[Tensor, Tensor]:
    """The main ones, [dim, axis], and the sum of squares along each, falling."""
    _, values, axes = torch.svd_lowrank(features, min(MAX_AXES, *features.shape), niter=1)
    return axes, values.square()
