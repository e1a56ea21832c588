"""Train an encoder together with a classifier on the features that are probed."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ststorm.config import ProbeParams
from ststorm.data.batches import Batch, ImageSet
from ststorm.data.ranks import join
from ststorm.encoders.base import Encoder
from ststorm.encoders.features import extract
from ststorm.evaluation.classifier import Classifier, ToTargets
from ststorm.evaluation.logistic import fit_logistic
from ststorm.evaluation.probes import FIXED_STRENGTH, class_weights
from ststorm.hardware import Hardware
from ststorm.methods.base import Losses
from ststorm.training.checkpoint import Checkpoint
from ststorm.training.freezing import frozen_copy
from ststorm.training.loop import Plan, fit


class Supervised(ToTargets):
    balance: Tensor
    min_area = 0.5

    def __init__(self, classifier: Classifier, images: ImageSet, targets: Tensor, size: int) -> None:
        super().__init__(classifier, images, targets, size)
        self.weights = {"cross_entropy": 1.0}
        self.register_buffer("balance", class_weights(targets, balanced=True))

    def forward(self, batch: Batch) -> Losses:
        return {"cross_entropy": F.cross_entropy(join(self.logits(batch)), join(batch["targets"]), self.balance)}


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
    some, features = classifier.scale_to(images, size, hardware)
    weights, known = class_weights(targets, balanced=True), targets[some]
    slopes, intercepts = fit_logistic(features, known, len(weights), weights[known][None], FIXED_STRENGTH)
    classifier.linear.load_state_dict({"weight": slopes[0], "bias": intercepts[0]})


def rank_images(
    classifier: Classifier, classes: list[str], images: ImageSet, size: int, hardware: Hardware
) -> np.ndarray:
    """[image, up to 5] class names, the likeliest first."""
    logits = extract(classifier, [images], size, hardware)["logits"]
    return np.array(classes, object)[logits.topk(min(5, len(classes))).indices.numpy()]
