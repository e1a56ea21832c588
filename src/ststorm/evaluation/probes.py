"""Fit one head to frozen features. Settings are fixed or cross-validated on the labels given."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ststorm.config import ProbeParams
from ststorm.data.splits import uniform
from ststorm.encoders.features import gather, scaling
from ststorm.evaluation.blending import blend_gains
from ststorm.evaluation.logistic import fit_logistic, principal_axes
from ststorm.evaluation.metrics import scores
from ststorm.networks.heads import Head

STRENGTHS = torch.tensor([0.001, 0.004, 0.015, 0.06, 0.25])  # scikit-learn's C
FIXED_STRENGTH = torch.tensor([0.03])
FOLDS = 4
LEANS = torch.tensor([0, 0.25, 0.5])  # shares of the classes' log frequencies
CLEAR_GAIN = 0.01
MIN_PER_CLASS_TO_TUNE = 10  # on average
MAX_TO_TUNE, AXES_TO_TUNE = 3000, 256
MAX_LOGITS_TO_TUNE = 200_000  # images times classes
KEPT = 0.8  # of the features, by dropout
NEIGHBOURS = 20


def class_weights(targets: Tensor, balanced: bool) -> Tensor:
    counts = targets.bincount()
    return len(targets) / (len(counts) * counts) if balanced else torch.ones(len(counts))


def fit_head(parts: list, rows: np.ndarray, names: np.ndarray, units: np.ndarray, probe: ProbeParams) -> Head:
    """`names` are the classes of those `rows` of the features; a fold never splits one of `units`."""
    classes, codes = np.unique(names, return_inverse=True)
    targets = torch.from_numpy(codes)
    weights = class_weights(targets, probe.balanced)
    widths = [part.shape[1] for part in parts]
    if len(widths) > 2:
        widths = [sum(widths[:-1]), widths[-1]]  # the whole picture, and spots
    blends = len(widths) == 2 and probe.fusion == "blend"

    features = gather(parts, rows)  # the stage's largest array, so it is changed in place
    mean, spread = scaling(features)
    features.sub_(mean).div_(spread)
    if blends:
        gains = blend_gains(features, widths, targets, weights, units)
        features *= gains
        spread /= gains

    torch.manual_seed(0)
    head = Head(probe.head, [sum(widths)] if blends else widths, classes.tolist())
    if probe.head == "linear" and (blends or len(widths) == 1):
        strength, lean = _tune(features, targets, weights, units)
        slopes, intercepts = fit_logistic(features, targets, len(classes), weights[targets][None], strength)
        head.classifier[0].load_state_dict({"weight": slopes[0], "bias": intercepts[0] + lean})
    else:
        _descend(head, features, targets, weights)
    head.mean, head.spread = mean, spread  # only now, since it learned from features that were already scaled
    return head.eval().requires_grad_(False)


def _tune(features: Tensor, targets: Tensor, weights: Tensor, units: np.ndarray) -> tuple[Tensor, Tensor]:
    """The strength whose held-out predictions are most often right by the fit's class weights, and its `_lean`."""
    every = -(-len(features) // min(MAX_TO_TUNE, MAX_LOGITS_TO_TUNE // len(weights)))
    features, targets = features[::every], targets[::every]
    folds = torch.from_numpy(uniform(units[::every], "fold") * FOLDS).long()
    if len(features) < MIN_PER_CLASS_TO_TUNE * len(weights) or len(folds.unique()) < FOLDS:
        return FIXED_STRENGTH, torch.zeros(len(weights))
    features = features @ principal_axes(features, AXES_TO_TUNE)  # the rest of a wide vector would only cost time
    fitted = (folds != torch.arange(FOLDS)[:, None]) * weights[targets]  # [fold, image]
    slopes, intercepts = fit_logistic(
        features, targets, len(weights), fitted.repeat(len(STRENGTHS), 1), STRENGTHS.repeat_interleave(FOLDS)
    )
    logits = (features @ slopes.mT + intercepts[:, None]).unflatten(0, (len(STRENGTHS), FOLDS))
    held_out = logits[:, folds, torch.arange(len(folds))]  # [strength, image, class]
    best = ((held_out.argmax(dim=2) == targets) * weights[targets]).sum(dim=1).argmax()
    return STRENGTHS[best][None], _lean(held_out[best], targets, weights)


def _lean(held_out: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Logits that give back part of the common classes' advantage, if that clearly raises macro-F1.

    Under equal weights, false alarms from a common class can swamp a rare one's precision.
    """
    leans = -LEANS[:, None] * weights.log()
    f1 = [scores(targets.numpy(), (held_out + lean).argmax(dim=1).numpy())["macro_f1"] for lean in leans]
    return leans[np.argmax(f1) if max(f1) > f1[0] + CLEAR_GAIN else 0]


@torch.enable_grad()
def _descend(head: Head, features: Tensor, targets: Tensor, weights: Tensor) -> None:
    """A fixed recipe for heads with a hidden layer or a gate."""
    batch_size = 128
    steps = max(100, 20 * len(features) // batch_size)
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=1.0, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, total_steps=steps, pct_start=0.1)
    # Rare classes are drawn more often, which is steadier than weighing them in the loss.
    for rows in weights[targets].double().multinomial(steps * batch_size, replacement=True).view(steps, -1):
        kept = torch.rand(batch_size, features.shape[1]) < KEPT
        noisy = features[rows] * kept / KEPT
        optimizer.zero_grad()
        F.cross_entropy(head(noisy), targets[rows]).backward()
        optimizer.step()
        schedule.step()


class Neighbours:
    """Votes of the nearest labelled images, weighed by cosine similarity."""

    def __init__(self, known: Tensor, names: np.ndarray) -> None:
        self.classes, codes = np.unique(names, return_inverse=True)
        self.targets = torch.from_numpy(codes)
        self.mean, self.spread = scaling(known)
        self.known = self._directions(known)

    def predict(self, queries: Tensor) -> np.ndarray:
        similarity = self._directions(queries) @ self.known.T
        nearness, nearest = similarity.topk(min(NEIGHBOURS, len(self.known)))
        votes = torch.zeros(len(queries), len(self.classes))
        votes.scatter_add_(1, self.targets[nearest], (nearness / 0.07).exp())
        return self.classes[votes.argmax(dim=1).numpy()]

    def _directions(self, features: Tensor) -> Tensor:
        return F.normalize((features - self.mean).div_(self.spread))
