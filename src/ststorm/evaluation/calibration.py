"""Make a head's probabilities mean what they say, without changing which class it picks."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from ststorm.networks.heads import Head


def calibrate(head: Head, logits: Tensor, names: np.ndarray, learned: np.ndarray | None = None) -> None:
    """Fit two numbers to held-out `logits` of the head's labels: a temperature, and the class frequencies' weight.

    A balanced head acts as if every class were equally common, which no temperature can undo.
    `learned` are the labels that give the frequencies, if `names` are not all of them.
    """
    targets = torch.tensor(pd.Index(head.classes).get_indexer(names))
    counts = pd.Series(names if learned is None else learned).value_counts()
    log_prior = torch.tensor(counts[head.classes].to_numpy()).log()
    was_known = (targets >= 0) & logits[torch.arange(len(targets)), targets].isfinite()  # a head may lack the class
    logits, targets = logits[was_known].clamp(min=-100), targets[was_known]
    fitted = torch.zeros(2, requires_grad=True)  # the log of the sharpness, and the prior's weight
    optimizer = torch.optim.LBFGS([fitted], max_iter=50, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(logits * fitted[0].exp() + fitted[1] * log_prior, targets, reduction="sum")
        loss = loss + 2 * fitted.square().sum()  # a few images, all of them right, do not prove certainty
        loss.backward()
        return loss

    optimizer.step(objective)
    head.sharpness, head.prior = fitted[0].detach().exp(), fitted[1].detach() * log_prior
