"""Teach a small network a saved model's answers, and the main components of its features, with no label of its own."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ststorm.config import Params
from ststorm.data.batches import Batch, ImageSet
from ststorm.data.store import chunks
from ststorm.encoders.features import IMAGES_PER_SHARD, gather, principal_space, scaling
from ststorm.encoders.plain import TimmEncoder
from ststorm.evaluation.classifier import Classifier, ToTargets
from ststorm.evaluation.lessons import Lesson
from ststorm.hardware import Hardware
from ststorm.methods.base import Losses
from ststorm.training.checkpoint import Checkpoint
from ststorm.training.freezing import frozen_copy
from ststorm.training.loop import Plan, Record, fit

AUTO_BACKBONE = "mobilenetv3_large_100.ra_in1k"
DETAIL_SIZE = 224
IMAGES_SEEN, MIN_EPOCHS, MAX_EPOCHS = 8000, 2, 40
COMPONENTS, MAX_FOR_AXES = 64, 4000
TEMPERATURE, ANSWERS_WEIGHT = 2.0, 4.0
RIDGE = 0.3  # for each feature


def teachers_outputs(lessons: list[Lesson], features: list[Any], rows: np.ndarray) -> Tensor:
    """[rows, outputs]: every lesson's logits, and then components of `features` with a mean variance of 1."""
    sample = gather(features, rows[:MAX_FOR_AXES])
    mean, spread = scaling(sample)
    axes = principal_space((sample - mean) / spread, COMPONENTS)
    axes = axes / ((sample - mean) / spread @ axes).square().mean().sqrt().clamp(min=1e-6)
    blocks = []
    for part in chunks(rows, IMAGES_PER_SHARD):
        logits = [head(gather(own.teacher.parts, part)) for own in lessons for head in own.heads]
        blocks.append(torch.cat([*logits, (gather(features, part) - mean) / spread @ axes], dim=1))
    return torch.cat(blocks)


def small_encoder(params: Params, teacher_reads_spots: bool) -> tuple[TimmEncoder, int]:
    """The student's network as it starts, and its input size. It pools each stage's style, as its teacher does."""
    backbone, size = params.compact.backbone, params.compact.size
    if size == "auto":
        size = DETAIL_SIZE if teacher_reads_spots else params.data.image_size
    torch.manual_seed(params.seed)
    name = AUTO_BACKBONE if backbone in (None, "auto") else str(backbone)
    encoder = TimmEncoder(name, style_pooling=True, whole_patches=True, pretrained=params.model.pretrained)
    encoder.backbone.shapes(size)  # refuses a size that it cannot take, before any work
    return encoder, size


def distil(
    encoder: TimmEncoder,
    lessons: list[Lesson],
    features: list[Any],
    images: ImageSet,
    size: int,
    params: Params,
    hardware: Hardware,
    checkpoint: Checkpoint | None = None,
) -> tuple[Classifier, list[Record]]:
    """On `images`, whose rows are also those of the teacher's `features`."""
    settings, targets = params.compact, hardware.share(teachers_outputs(lessons, features, images.rows))
    epochs = settings.epochs
    if epochs == "auto":
        epochs = min(max(MIN_EPOCHS, round(IMAGES_SEEN / len(images))), MAX_EPOCHS)
    student = Classifier(encoder, targets.shape[1], size, params.probe, keeps_scaling=encoder.backbone.pretrained)
    if encoder.backbone.pretrained:
        _start_by_ridge(student, images, targets, size, hardware)
    objective = Distillation(student, images, targets, [span for own in lessons for span in own.spans], size)
    plan = Plan(len(images), epochs, settings.batch_size, settings.optimizer, params.seed, hardware.ranks)
    images.move_if_it_fits(hardware.device)
    history = fit(objective, plan, hardware, checkpoint=checkpoint)
    return frozen_copy(student, images, size, hardware), history


@torch.no_grad()
def _start_by_ridge(student: Classifier, images: ImageSet, targets: Tensor, size: int, hardware: Hardware) -> None:
    """Published features already give most of the teacher's answers, so training has only to adjust them."""
    some, features = student.scale_to(images, size, hardware)
    means, penalty = targets[some].mean(dim=0), RIDGE * features.shape[1] * torch.eye(len(features))
    slopes = torch.linalg.solve(features @ features.T + penalty, targets[some] - means).T @ features
    student.linear.load_state_dict({"weight": slopes, "bias": means})


class Distillation(ToTargets):
    min_area = 0.7  # a crop must still show what the teacher saw

    def __init__(self, student: Classifier, images: ImageSet, targets: Tensor, spans: list[slice], size: int) -> None:
        super().__init__(student, images, targets, size)
        self.spans = spans
        self.weights = {"components": 1.0} | ({"answers": ANSWERS_WEIGHT} if spans else {})

    def forward(self, batch: Batch) -> Losses:
        outputs, targets, first = self.logits(batch), batch["targets"], self.spans[-1].stop if self.spans else 0
        losses = {"components": F.mse_loss(outputs[:, first:], targets[:, first:])}
        if self.spans:
            softened = [(outputs[:, span] / TEMPERATURE, targets[:, span] / TEMPERATURE) for span in self.spans]
            each = [F.cross_entropy(ours, theirs.softmax(dim=1)) for ours, theirs in softened]
            losses["answers"] = TEMPERATURE**2 * torch.stack(each).mean()
        return losses
