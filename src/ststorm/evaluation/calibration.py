"""Make a head's probabilities mean what they say, without changing which class it picks."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from ststorm.networks.heads import Head


def calibrate(head: Head, features: Tensor, names: np.ndarray, training_names: np.ndarray) -> None:
    """Fit two numbers to held-out images: a temperature, and how far to trust the class frequencies.

    A balanced head acts as if every class were equally common, which no temperature can undo.
    """
    known = np.flatnonzero(pd.Series(names).isin(head.classes)).tolist()
    logits, targets = head(features[known]), torch.tensor(pd.Index(head.classes).get_indexer(names[known]))
    log_prior = torch.tensor(pd.Series(training_names).value_counts()[head.classes].to_numpy()).log().float()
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
