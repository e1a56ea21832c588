"""The head for few labels: ridge regression, which also takes its surest guesses of unlabelled images for labels."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ststorm.encoders.features import principal_space, scaling
from ststorm.evaluation.choice import INTERCEPT, Labelled, best_ridge
from ststorm.networks.heads import Head

AXES = 192
SHARES = (0.25, 0.5, 0.75)  # of each class's guesses that each round takes
HEADROOM = 1.2  # a class takes at most this multiple of its share of the labels, so it cannot swallow another
GUESS_WEIGHT, GUESS_GROWTH = 30.0, 0.4  # all guesses together weigh as much as 30 n^0.4 labels
LEAST_TRUST, MOST_TRUST, MAX_TO_JUDGE = 0.15, 0.77, 300
BALANCE = 0.75  # a label weighs its class's count to minus this power
RIDGE, MIN_TO_TUNE = 0.5, 150
SHARPNESS = 8.0  # from ridge scores, which span about 1, to logits


class Unlabelled:
    """Features [images, width] of unlabelled images, on their main axes."""

    def __init__(self, features: Tensor, widths: list[int]) -> None:
        self.mean, self.spread = unit_scaling(features, widths)
        self.axes = principal_space(self.standardise(features), AXES)
        self.points = self.standardise(features) @ self.axes

    def standardise(self, features: Tensor) -> Tensor:
        """About 1 long."""
        return (features - self.mean) / self.spread


def unit_scaling(features: Tensor, widths: list[int]) -> tuple[Tensor, Tensor]:
    """The mean and spread that make `features` about 1 long, with branches of these `widths` weighing alike."""
    mean, spread = scaling(features)
    sizes = torch.tensor(widths)
    return mean, spread * (sizes * len(widths)).sqrt().repeat_interleave(sizes)


def fit_ridge_head(
    features: Tensor, widths: list[int], known: Labelled, pool: Unlabelled | None, balanced: bool
) -> Head:
    """Ridge regression to one-hot classes. `features` are those of the `known` images."""
    classes, codes = np.unique(known.names, return_inverse=True)
    mean, spread = (pool.mean, pool.spread) if pool else unit_scaling(features, widths)
    targets, labelled = torch.from_numpy(codes), (features - mean) / spread
    weights = _weights(targets, BALANCE * balanced, total=len(targets))
    ridge = best_ridge(labelled, known.names, known.units) if len(targets) >= MIN_TO_TUNE else RIDGE
    solution = _fit_ridge(labelled, targets, weights, ridge)  # [width + 1, class]
    if pool:
        taught = _self_train(solution, labelled @ pool.axes, targets, weights, ridge, pool)
        solution = solution.lerp(taught, _trust(labelled, targets, weights))
    head = Head("linear", [features.shape[1]], classes.tolist())
    head.mean, head.spread = mean.clone(), spread.clone()
    slopes, intercepts = SHARPNESS * solution[:-1].T, SHARPNESS * INTERCEPT * solution[-1]
    head.classifier[0].load_state_dict({"weight": slopes, "bias": intercepts})
    return head.eval().requires_grad_(False)


def _self_train(
    solution: Tensor, points: Tensor, targets: Tensor, weights: Tensor, ridge: float, pool: Unlabelled
) -> Tensor:
    """From the labels' own `solution` to one that has also learned from guesses. `points` lie on the pool's axes."""
    taught = torch.cat([pool.axes.T @ solution[:-1], solution[-1:]])
    most = HEADROOM * len(pool.points) * (targets.bincount() + 0.5) / len(targets)
    for share in SHARES:
        rows, guesses = _surest(_with_intercept(pool.points) @ taught, share, most)
        guess_weights = _weights(guesses, balance=1.0, total=GUESS_WEIGHT * len(targets) ** GUESS_GROWTH)
        inputs, outputs = torch.cat([points, pool.points[rows]]), torch.cat([targets, guesses])
        taught = _fit_ridge(inputs, outputs, torch.cat([weights, guess_weights]), ridge)
    return torch.cat([pool.axes @ taught[:-1], taught[-1:]])


def _trust(labelled: Tensor, targets: Tensor, weights: Tensor) -> float:
    """The self-trained head's share. Guesses mislead unless they beat always guessing the commonest class."""
    step = -(-len(targets) // MAX_TO_JUDGE)
    inputs, targets, weights = _with_intercept(labelled[::step]), targets[::step], weights[::step]
    outputs = _centred_classes(targets, weights)
    inverse = torch.linalg.inv(inputs @ inputs.T + RIDGE * torch.diag(1 / weights))
    left_out = outputs - inverse @ outputs / inverse.diag()[:, None]  # each image's scores without its own label
    accuracy, commonest = (left_out.argmax(dim=1) == targets).float().mean(), targets.bincount().max() / len(targets)
    skill = (accuracy - commonest) / (1 - commonest + 1e-6)
    return (LEAST_TRUST + 2 * skill).clamp(LEAST_TRUST, MOST_TRUST).item()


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


def _centred_classes(targets: Tensor, weights: Tensor) -> Tensor:
    one_hot = F.one_hot(targets).float()
    return one_hot - weights @ one_hot / weights.sum()


def _fit_ridge(features: Tensor, targets: Tensor, weights: Tensor, ridge: float) -> Tensor:
    """[width + 1, class], solved over the images or over the features, whichever are fewer."""
    roots = weights.sqrt()[:, None]
    inputs, outputs = roots * _with_intercept(features), roots * _centred_classes(targets, weights)
    count, width = inputs.shape
    if count < width:
        return inputs.T @ torch.linalg.solve(inputs @ inputs.T + ridge * torch.eye(count), outputs)
    return torch.linalg.solve(inputs.T @ inputs + ridge * torch.eye(width), inputs.T @ outputs)
