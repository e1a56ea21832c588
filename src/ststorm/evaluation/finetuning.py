"""Train an encoder together with a classifier on the features that are probed."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ststorm.config import ProbeParams
from ststorm.data.augment import as_float, random_crop
from ststorm.data.batches import Batch, ImageSet
from ststorm.data.ranks import join
from ststorm.encoders.base import BRANCHES, Encoder, Features
from ststorm.encoders.features import extract, feature_sets
from ststorm.evaluation.logistic import fit_logistic
from ststorm.evaluation.probes import FIXED_STRENGTH, class_weights
from ststorm.evaluation.tables import usual_features
from ststorm.hardware import Hardware
from ststorm.methods.base import Losses, Objective
from ststorm.networks.heads import Head
from ststorm.training.checkpoint import Checkpoint
from ststorm.training.freezing import frozen_copy
from ststorm.training.loop import Plan, fit

MIN_AREA = 0.5
MAX_TO_START = 2000  # images


class Classifier(Encoder):
    """It gives the probed "features", and the "logits" of a linear layer on them."""

    def __init__(self, encoder: Encoder, outputs: int, size: int, probe: ProbeParams) -> None:
        super().__init__()
        self.encoder, self.recipe = encoder, (probe.style_features, probe.token_weights)
        with torch.no_grad():
            width = self.probed(encoder.eval()(torch.zeros(1, 3, size, size))).shape[1]
        self.norm, self.linear = nn.BatchNorm1d(width, affine=False), nn.Linear(width, outputs)

    def probed(self, features: Features) -> Tensor:
        sets = feature_sets(features, *self.recipe)
        return torch.cat(sets[usual_features(sets)], dim=1).float()

    def forward(self, images: Tensor, branches: Collection[str] = BRANCHES) -> Features:
        features = self.probed(self.encoder(images))
        return {"features": features, "logits": self.linear(self.norm(features))}

    def as_head(self, classes: list[str], outputs: slice = slice(None)) -> Head:
        """The same sums, as a saved model holds them."""
        head, norm = Head("linear", [self.linear.in_features], classes), self.norm
        assert norm.running_mean is not None
        assert norm.running_var is not None
        head.mean, head.spread = norm.running_mean.cpu().clone(), (norm.running_var + norm.eps).sqrt().cpu()
        head.classifier[0].load_state_dict({"weight": self.linear.weight[outputs], "bias": self.linear.bias[outputs]})
        return head.eval().requires_grad_(False)


class Supervised(Objective):
    balance: Tensor

    def __init__(self, classifier: Classifier, images: ImageSet, targets: Tensor, size: int) -> None:
        super().__init__()
        self.classifier, self.images, self.targets, self.size = classifier, images, targets, size
        self.weights = {"cross_entropy": 1.0}
        self.register_buffer("balance", class_weights(targets, balanced=True))

    def load(self, positions: np.ndarray, step: int, rng: np.random.Generator) -> Batch:
        return {"images": self.images[positions], "targets": self.targets[positions]}

    def forward(self, batch: Batch) -> Losses:
        logits = self.classifier(random_crop(as_float(batch["images"]), self.size, MIN_AREA))["logits"]
        return {"cross_entropy": F.cross_entropy(join(logits.float()), join(batch["targets"]), self.balance)}


def finetune(
    encoder: Encoder,
    images: ImageSet,
    names: np.ndarray,
    size: int,
    plan: Plan,
    probe: ProbeParams,
    hardware: Hardware,
    checkpoint: Checkpoint | None = None,
) -> tuple[Classifier, list[str]]:
    """The last epoch's classifier, so no held-out label picks it, and its class names."""
    classes, codes = np.unique(names, return_inverse=True)
    classifier, targets = Classifier(encoder, len(classes), size, probe), torch.from_numpy(codes)
    _start_as_probe(classifier, images, targets, size, hardware)
    images.move_if_it_fits(hardware.device)
    fit(Supervised(classifier, images, targets, size), plan, hardware, checkpoint=checkpoint)
    return frozen_copy(classifier, images, size, hardware), classes.tolist()


@torch.no_grad()
def _start_as_probe(classifier: Classifier, images: ImageSet, targets: Tensor, size: int, hardware: Hardware) -> None:
    """A random classifier's first gradients would undo good features."""
    step = -(-len(images) // MAX_TO_START)
    features = extract(classifier, [ImageSet(images.store, images.rows[::step])], size, hardware)["features"]
    mean, variance = features.mean(dim=0), features.var(dim=0, correction=0)
    standardised, weights = (features - mean) / (variance + classifier.norm.eps).sqrt(), class_weights(targets, True)
    some = targets[::step]
    slopes, intercepts = fit_logistic(standardised, some, len(weights), weights[some][None], FIXED_STRENGTH)
    classifier.linear.load_state_dict({"weight": slopes[0], "bias": intercepts[0]})
    classifier.norm.load_state_dict({"running_mean": mean, "running_var": variance}, strict=False)


def rank_images(
    classifier: Classifier, classes: list[str], images: ImageSet, size: int, hardware: Hardware
) -> np.ndarray:
    """[image, up to 5] class names, the likeliest first."""
    logits = extract(classifier, [images], size, hardware)["logits"]
    return np.array(classes, object)[logits.topk(min(5, len(classes))).indices.numpy()]
