"""Teach a small network a saved model's answers, and the main components of its features, with no label of its own.

The saved heads may have learned from every label, so a copy of them cannot be scored on any. The student therefore also
copies heads that were fitted to the training split alone, and it is those copies that meet the held-out labels.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ststorm.config import Params, ProbeParams
from ststorm.data.augment import as_float, random_crop
from ststorm.data.batches import Batch, ImageSet
from ststorm.data.store import chunks
from ststorm.encoders.features import IMAGES_PER_SHARD, FeatureSets, gather, principal_space, scaling
from ststorm.encoders.plain import TimmEncoder
from ststorm.evaluation.calibration import calibrate
from ststorm.evaluation.cross_validation import Selected
from ststorm.evaluation.finetuning import Classifier
from ststorm.evaluation.held_out import held_out, labelled_in, training_head
from ststorm.evaluation.metrics import scores
from ststorm.evaluation.protocol import Benchmark
from ststorm.evaluation.screening import set_screen
from ststorm.evaluation.selection import divide
from ststorm.hardware import Hardware
from ststorm.inference.answers import answer
from ststorm.inference.readout import Screen, Task
from ststorm.methods.base import Losses, Objective
from ststorm.networks.heads import Head
from ststorm.training.checkpoint import Checkpoint
from ststorm.training.freezing import frozen_copy
from ststorm.training.loop import Plan, Record, fit

AUTO_BACKBONE = "mobilenetv3_large_100.ra_in1k"
DETAIL_SIZE = 224
IMAGES_SEEN, MIN_EPOCHS, MAX_EPOCHS = 12_000, 2, 40
COMPONENTS, MAX_FOR_AXES = 64, 4000
MIN_AREA, TEMPERATURE = 0.7, 2.0  # a crop must still show what the teacher saw
NO_ROWS = np.empty(0, int)
MIN_TO_CALIBRATE = 100  # held-out labels; with fewer, the teacher's calibration is the better guess


@dataclass
class Lesson:
    """One task. Its two heads' logits lie side by side among the student's outputs, from `start`."""

    task: Task
    saved: Head
    scoring: Head | None  # from the training split's labels alone
    parts: list[Any]  # the teacher's features
    start: int

    @property
    def spans(self) -> list[slice]:
        middle = self.start + len(self.saved.classes)
        return [
            slice(self.start, middle),
            *([slice(middle, middle + len(self.scoring.classes))] if self.scoring else []),
        ]


def plan_lessons(
    heads: list[tuple[Task, Head]], sets: FeatureSets, benchmark: Benchmark, probe: ProbeParams
) -> list[Lesson]:
    lessons: list[Lesson] = []
    for task, head in heads:
        scoring = training_head(sets, task.features, benchmark, task.name, probe)
        lessons.append(Lesson(task, head, scoring, sets[task.features], lessons[-1].spans[-1].stop if lessons else 0))
    return lessons


def teachers_outputs(lessons: list[Lesson], features: list[Any], rows: np.ndarray) -> Tensor:
    """[rows, outputs]: every lesson's logits, and then components of `features` with a mean variance of 1."""
    sample = gather(features, rows[:MAX_FOR_AXES])
    mean, spread = scaling(sample)
    axes = principal_space((sample - mean) / spread, COMPONENTS)
    axes = axes / ((sample - mean) / spread @ axes).square().mean().sqrt().clamp(min=1e-6)
    blocks = []
    for part in chunks(rows, IMAGES_PER_SHARD):
        logits = [head(gather(own.parts, part)) for own in lessons for head in (own.saved, own.scoring) if head]
        blocks.append(torch.cat([*logits, (gather(features, part) - mean) / spread @ axes], dim=1))
    return torch.cat(blocks)


def small_encoder(params: Params, teacher_reads_spots: bool) -> tuple[TimmEncoder, int]:
    """The student's network as it starts, and its input size."""
    backbone, size = params.compact.backbone, params.compact.size
    if size == "auto":
        size = DETAIL_SIZE if teacher_reads_spots else params.data.image_size
    torch.manual_seed(params.seed)
    name = AUTO_BACKBONE if backbone in (None, "auto") else str(backbone)
    encoder = TimmEncoder(name, whole_patches=True, pretrained=params.model.pretrained)
    encoder.backbone.shapes(size)  # refuses a size that it cannot take, before any work
    encoder.backbone.pretrained = False  # so that its batch norms follow these images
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
    student = Classifier(encoder, targets.shape[1], size, params.probe)
    objective = Distillation(student, images, targets, [span for own in lessons for span in own.spans], size)
    plan = Plan(len(images), epochs, settings.batch_size, settings.optimizer, params.seed, hardware.ranks)
    images.move_if_it_fits(hardware.device)
    history = fit(objective, plan, hardware, checkpoint=checkpoint)
    return frozen_copy(student, images, size, hardware), history


class Distillation(Objective):
    def __init__(self, student: Classifier, images: ImageSet, targets: Tensor, spans: list[slice], size: int) -> None:
        super().__init__()
        self.student, self.images, self.targets, self.spans, self.size = student, images, targets, spans, size
        self.weights = {"components": 1.0} | ({"answers": 1.0} if spans else {})

    def load(self, positions: np.ndarray, step: int, rng: np.random.Generator) -> Batch:
        return {"images": self.images[positions], "targets": self.targets[positions]}

    def forward(self, batch: Batch) -> Losses:
        outputs = self.student(random_crop(as_float(batch["images"]), self.size, MIN_AREA))["logits"].float()
        targets, first = batch["targets"], self.spans[-1].stop if self.spans else 0
        losses = {"components": F.mse_loss(outputs[:, first:], targets[:, first:])}
        if self.spans:
            softened = [(outputs[:, span] / TEMPERATURE, targets[:, span] / TEMPERATURE) for span in self.spans]
            each = [F.cross_entropy(ours, theirs.softmax(dim=1)) for ours, theirs in softened]
            losses["answers"] = TEMPERATURE**2 * torch.stack(each).mean()
        return losses


class Copied(NamedTuple):
    """The teacher's side of a lesson, or the student's."""

    saved: Head
    scoring: Head | None
    parts: list[Any]

    def logits(self, rows: np.ndarray, learned: np.ndarray) -> Tensor:
        """By the scoring head for rows whose labels the saved one has `learned`."""
        features, is_learned = gather(self.parts, rows), torch.from_numpy(np.isin(rows, learned))
        logits = self.saved(features)
        if self.scoring:
            unseen = torch.full_like(logits, -torch.inf)
            unseen[:, [self.saved.classes.index(name) for name in self.scoring.classes]] = self.scoring(features)
            logits[is_learned] = unseen[is_learned]
        return logits

    def classes(self, rows: np.ndarray, screen: Screen | None, learned: np.ndarray = NO_ROWS) -> np.ndarray:
        picked = answer(self.saved, self.logits(rows, learned), screen).picked
        return np.array(self.saved.classes, object)[picked.numpy()]


def students_head(
    lesson: Lesson, student: Classifier, features: list[Any], benchmark: Benchmark, catch: float
) -> tuple[Selected, dict[str, float | None]]:
    """The head that ships, with held-out logits; and the teacher's score on the same terms, and their agreement."""
    task, splits, teacher = lesson.task, benchmark.splits, Copied(lesson.saved, lesson.scoring, lesson.parts)
    head = student.as_head(lesson.saved.classes, lesson.spans[0])
    copy = Copied(head, lesson.scoring and student.as_head(lesson.scoring.classes, lesson.spans[1]), features)

    fitted, test = divide(benchmark, task.name)
    calibrating = fitted.where((splits.split.to_numpy()[fitted.rows] != "train") & bool(lesson.scoring))
    learned = labelled_in(benchmark, task.name, "train")
    selected = held_out("content", head, learned, calibrating, test, lambda rows: copy.logits(rows, fitted.rows))
    head.sharpness, head.prior = lesson.saved.sharpness, lesson.saved.prior
    if len(calibrating.rows) >= MIN_TO_CALIBRATE:
        calibrate(head, selected.logits[: len(calibrating.rows)], calibrating.names, fitted.names)
    if task.screen:
        set_screen(selected, task.screen.classes, catch, otherwise=task.screen.threshold)

    compared: dict[str, float | None] = {"teacher": None, "agreement": None}
    if len((scored := selected.seen.where(selected.is_scored)).rows):
        compared["teacher"] = scores(scored.names, teacher.classes(scored.rows, task.screen, fitted.rows))["macro_f1"]
    if len(rows := np.flatnonzero(splits.split.isin(["validation", "test"]) & splits.sampled)):
        compared["agreement"] = float(
            (copy.classes(rows, selected.screen) == teacher.classes(rows, task.screen)).mean()
        )
    return selected, compared
