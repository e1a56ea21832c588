"""From one task's logits to its answer, with any operating point applied."""

from typing import NamedTuple

import torch
from torch import Tensor

from ststorm.inference.readout import Screen
from ststorm.networks.heads import Head


class Answer(NamedTuple):
    """Each is [batch], but `probabilities` is [batch, class]."""

    picked: Tensor
    probabilities: Tensor
    margin: Tensor  # how far, in logits, another answer is
    score: Tensor | None = None  # the probability of the classes that are screened for
    flagged: Tensor | None = None


def answer(head: Head, logits: Tensor, screen: Screen | None, thresholds: Tensor | None = None) -> Answer:
    """A flagged image gets the likeliest of the screened classes, and any other image the likeliest of the rest."""
    probabilities = head.probabilities(logits)
    if screen is None:
        return Answer(logits.argmax(dim=1), probabilities, _lead(logits))
    is_wanted = torch.tensor([name in screen.classes for name in head.classes])
    threshold = torch.tensor(screen.threshold) if thresholds is None else thresholds
    score = (probabilities * is_wanted).sum(dim=1)
    flagged = score >= threshold
    allowed = logits.clamp(min=-1e4).masked_fill(is_wanted != flagged[:, None], -1e9)
    to_threshold = (score.logit(1e-7) - threshold.logit(1e-7)).abs() / head.sharpness
    return Answer(allowed.argmax(dim=1), probabilities, torch.minimum(_lead(allowed), to_threshold), score, flagged)


def _lead(logits: Tensor) -> Tensor:
    best = logits.topk(2).values
    return best[:, 0] - best[:, 1]
