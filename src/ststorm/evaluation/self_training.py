"""A linear head that also learns from unlabelled images, by taking its surest guesses for labels."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ststorm.encoders.features import principal_space, scaling
from ststorm.evaluation.choice import INTERCEPT, best_ridge
from ststorm.networks.heads import Head

AXES = 192
SHARES = (0.25, 0.5, 0.75)  # of each class's guesses that each round takes
HEADROOM = 1.2  # a class takes at most this multiple of its share of the labels, so it cannot swallow another
GUESS_WEIGHT, GUESS_GROWTH = 30.0, 0.4  # all guesses together weigh as much as 30 n^0.4 labels
LABELS_ONLY = 0.3  # the weight of the head that saw no guess
BALANCE = 0.75  # a label weighs its class's count to minus this power
RIDGE, MIN_TO_TUNE = 0.5, 150
SHARPNESS = 8.0  # from ridge scores, which span about 1, to logits


class Unlabelled:
    """Features [images, width] of unlabelled images, on their main axes. Branches of these `widths` weigh alike."""

    def __init__(self, features: Tensor, widths: list[int]) -> None:
        sizes = torch.tensor(widths)
        self.mean, spread = scaling(features)
        self.spread = spread * (sizes * len(widths)).sqrt().repeat_interleave(sizes)
        self.axes = principal_space(self.standardise(features), AXES)
        self.points = self.standardise(features) @ self.axes

    def standardise(self, features: Tensor) -> Tensor:
        """About 1 long."""
        return (features - self.mean) / self.spread


def fit_self_trained(features: Tensor, names: np.ndarray, units: np.ndarray, pool: Unlabelled, balanced: bool) -> Head:
    """Ridge regression to one-hot classes. `names` and `units` belong to the rows of `features`."""
    classes, codes = np.unique(names, return_inverse=True)
    targets, labelled = torch.from_numpy(codes), pool.standardise(features)
    weights = _weights(targets, BALANCE * balanced, total=len(targets))
    ridge = best_ridge(labelled, names, units) if len(targets) >= MIN_TO_TUNE else RIDGE
    plain = _fit_ridge(labelled, targets, weights, ridge)  # [width + 1, class]

    points, scores = labelled @ pool.axes, pool.points @ (pool.axes.T @ plain[:-1]) + INTERCEPT * plain[-1]
    most = HEADROOM * len(pool.points) * (targets.bincount() + 0.5) / len(targets)
    for share in SHARES:
        rows, guesses = _surest(scores, share, most)
        guess_weights = _weights(guesses, float(balanced), total=GUESS_WEIGHT * len(targets) ** GUESS_GROWTH)
        inputs, outputs = torch.cat([points, pool.points[rows]]), torch.cat([targets, guesses])
        taught = _fit_ridge(inputs, outputs, torch.cat([weights, guess_weights]), ridge)
        scores = _with_intercept(pool.points) @ taught

    taught = torch.cat([pool.axes @ taught[:-1], taught[-1:]])
    solution = SHARPNESS * (taught + LABELS_ONLY * plain) / (1 + LABELS_ONLY)
    head = Head("linear", [features.shape[1]], classes.tolist())
    head.mean, head.spread = pool.mean.clone(), pool.spread.clone()
    head.classifier[0].load_state_dict({"weight": solution[:-1].T, "bias": INTERCEPT * solution[-1]})
    return head.eval().requires_grad_(False)


def margins(scores: Tensor) -> Tensor:
    """[images]: how far the best of `scores` [images, class] lies above the next."""
    best = scores.topk(min(2, scores.shape[1])).values
    return best[:, 0] - best[:, -1]


def _surest(scores: Tensor, share: float, most: Tensor) -> tuple[Tensor, Tensor]:
    """Rows and their classes. Each class takes its own surest, so that a common one cannot crowd out a rare one."""
    order = margins(scores).argsort(descending=True)
    guesses = F.one_hot(scores.argmax(dim=1)[order], scores.shape[1])
    quotas = (share * torch.minimum(guesses.sum(dim=0), most)).ceil()
    places, classes = (guesses * (guesses.cumsum(dim=0) <= quotas)).nonzero().T
    return order[places], classes


def _weights(targets: Tensor, balance: float, total: float) -> Tensor:
    weights = targets.bincount()[targets].float() ** -balance
    return weights * total / weights.sum()


def _with_intercept(features: Tensor) -> Tensor:
    return F.pad(features, (0, 1), value=INTERCEPT)


def _fit_ridge(features: Tensor, targets: Tensor, weights: Tensor, ridge: float) -> Tensor:
    """[width + 1, class], solved over the images or over the features, whichever are fewer."""
    one_hot, roots = F.one_hot(targets).float(), weights.sqrt()[:, None]
    inputs, outputs = roots * _with_intercept(features), roots * (one_hot - weights @ one_hot / weights.sum())
    count, width = inputs.shape
    if count < width:
        return inputs.T @ torch.linalg.solve(inputs @ inputs.T + ridge * torch.eye(count), outputs)
    return torch.linalg.solve(inputs.T @ inputs + ridge * torch.eye(width), inputs.T @ outputs)
