"""An encoder with a linear layer on the features that are probed, and what training one always needs."""

from collections.abc import Collection
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from ststorm.config import ProbeParams
from ststorm.data.augment import as_float, random_crop
from ststorm.data.batches import Batch, ImageSet
from ststorm.encoders.base import BRANCHES, Encoder, Features
from ststorm.encoders.features import extract, feature_sets
from ststorm.evaluation.tables import usual_features
from ststorm.hardware import Hardware
from ststorm.methods.base import Objective
from ststorm.networks.heads import Head

MAX_TO_START = 2000  # images


class Classifier(Encoder):
    """It gives the probed "features", and the "logits" of a linear layer on them."""

    def __init__(
        self, encoder: Encoder, outputs: int, size: int, probe: ProbeParams, keeps_scaling: bool = False
    ) -> None:
        """Without `keeps_scaling`, each training batch scales its own features."""
        super().__init__()
        self.keeps_scaling = keeps_scaling
        self.encoder, self.recipe = encoder, (probe.style_features, probe.token_weights)
        with torch.no_grad():
            width = self.probed(encoder.eval()(torch.zeros(1, 3, size, size))).shape[1]
        self.norm, self.linear = nn.BatchNorm1d(width, affine=False), nn.Linear(width, outputs)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.norm.train(mode and not self.keeps_scaling)
        return self

    def probed(self, features: Features) -> Tensor:
        sets = feature_sets(features, *self.recipe)
        return torch.cat(sets[usual_features(sets)], dim=1).float()

    def forward(self, images: Tensor, branches: Collection[str] = BRANCHES) -> Features:
        features = self.probed(self.encoder(images))
        return {"features": features, "logits": self.linear(self.norm(features))}

    def scale_to(self, images: ImageSet, size: int, hardware: Hardware) -> tuple[slice, Tensor]:
        """Takes its scaling from some of the images. Returns which, and their standardised features.

        The linear layer should start fitted to those, as a random one's first gradients would undo good features.
        """
        some = slice(None, None, -(-len(images) // MAX_TO_START))
        features = extract(self, [ImageSet(images.store, images.rows[some])], size, hardware)["features"]
        mean, variance = features.mean(dim=0), features.var(dim=0, correction=0)
        self.norm.load_state_dict({"running_mean": mean, "running_var": variance}, strict=False)
        return some, (features - mean) / (variance + self.norm.eps).sqrt()

    def as_head(self, classes: list[str], outputs: slice = slice(None)) -> Head:
        """The same sums, as a saved model holds them."""
        head, norm = Head("linear", [self.linear.in_features], classes), self.norm
        assert norm.running_mean is not None
        assert norm.running_var is not None
        head.mean, head.spread = norm.running_mean.cpu().clone(), (norm.running_var + norm.eps).sqrt().cpu()
        head.classifier[0].load_state_dict({"weight": self.linear.weight[outputs], "bias": self.linear.bias[outputs]})
        return head.eval().requires_grad_(False)


class ToTargets(Objective):
    """A classifier learns each image's target from crops of it."""

    min_area: float

    def __init__(self, classifier: Classifier, images: ImageSet, targets: Tensor, size: int) -> None:
        super().__init__()
        self.classifier, self.images, self.targets, self.size = classifier, images, targets, size

    def load(self, positions: np.ndarray, step: int, rng: np.random.Generator) -> Batch:
        return {"images": self.images[positions], "targets": self.targets[positions]}

    def logits(self, batch: Batch) -> Tensor:
        return self.classifier(random_crop(as_float(batch["images"]), self.size, self.min_area))["logits"].float()
