"""What the training loop asks of anything that it trains."""

import math
from collections.abc import Iterator

import numpy as np
from torch import Tensor, nn

from ststorm.config import Params
from ststorm.data.batches import Batch, TrainingSet
from ststorm.encoders.base import Encoder
from ststorm.networks.backbone import Backbone
from ststorm.networks.vit import MaskedVit
from ststorm.stylizers.bank import StyleBank
from ststorm.stylizers.base import Stylizer

Losses = dict[str, Tensor]
PICTURES = 8  # columns of the picture grid


class Objective(nn.Module):
    weights: dict[str, float]  # of each named loss
    rank, ranks = 0, 1  # for `load`, which runs outside the step

    def load(self, positions: np.ndarray, step: int, rng: np.random.Generator) -> Batch:
        """The host's share of a step: gather these images and whatever goes with them."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Losses:
        """The device's share. `batch["progress"]` runs from 0 to 1 over training.

        Shapes stay fixed and nothing is read back, so a GPU can replay the step as a graph.
        """
        raise NotImplementedError

    def parts(self, batch: Batch) -> Iterator[Losses]:
        """The losses in groups that share no activations. Each group's are freed before the next is made."""
        yield self(batch)

    def after_step(self, progress: float) -> None:
        """Update whatever gradients do not, such as teachers."""

    def lr_scales(self) -> dict[nn.Module, float]:
        return {}

    def muon_scales(self) -> dict[nn.Module, float]:
        """The networks whose matrices Muon steps, if it is the optimiser, and their multiples of its rate."""
        return {self: 1.0}


class Method(Objective):
    encoder: Encoder

    def __init__(self, params: Params, data: TrainingSet, bank: StyleBank) -> None:
        super().__init__()
        self.data, self.bank = data, bank
        self.size = params.data.image_size
        self.backbone_lr = params.model.pretrained_lr if params.model.pretrained else 1.0

    def lr_scales(self) -> dict[nn.Module, float]:
        return {net: self.backbone_lr for net in self.encoder.modules() if isinstance(net, Backbone | MaskedVit)}

    def load(self, positions: np.ndarray, step: int, rng: np.random.Generator) -> Batch:
        return {"images": self.data.images[positions]}

    def pictures(self, batch: Batch) -> dict[str, Tensor]:
        """Named rows of images that show what the method does with this batch."""
        raise NotImplementedError

    def stylizer(self, encoder: Encoder) -> Stylizer:
        """What `ststorm stylize` uses, given the encoder as it is saved."""
        return self.bank.stylizer


def nonzero(weights: dict[str, float]) -> dict[str, float]:
    return {name: weight for name, weight in weights.items() if weight}


def rising_momentum(start: float, progress: float) -> float:
    return 1 - (1 - start) * (1 + math.cos(math.pi * progress)) / 2
