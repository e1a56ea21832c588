"""The heads that a small network copies from a saved model, and how the copies are scored.

The saved heads may have learned from every label, so a copy of them cannot be scored on any. The student therefore also
copies heads that were fitted to the training split alone, and it is those copies that meet the held-out labels.
"""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ststorm.config import ProbeParams
from ststorm.encoders.features import FeatureSets, gather
from ststorm.evaluation.calibration import calibrate
from ststorm.evaluation.classifier import Classifier
from ststorm.evaluation.cross_validation import Selected
from ststorm.evaluation.held_out import held_out, labelled_in, training_head
from ststorm.evaluation.metrics import scores
from ststorm.evaluation.protocol import Benchmark
from ststorm.evaluation.screening import set_screen
from ststorm.evaluation.selection import divide
from ststorm.inference.answers import answer
from ststorm.inference.readout import Screen, Task
from ststorm.networks.heads import Head

NO_ROWS = np.empty(0, int)
MIN_TO_CALIBRATE = 100  # held-out labels; with fewer, the teacher's calibration is the better guess


class Copied(NamedTuple):
    """The teacher's side of a lesson, or the student's."""

    saved: Head
    scoring: Head | None  # from the training split's labels alone
    parts: list[Any]  # its features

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


class Lesson(NamedTuple):
    """One task. Its heads' logits lie side by side among the student's outputs, from `start`."""

    task: Task
    teacher: Copied
    start: int

    @property
    def heads(self) -> list[Head]:
        return [head for head in (self.teacher.saved, self.teacher.scoring) if head]

    @property
    def spans(self) -> list[slice]:
        ends = accumulate((len(head.classes) for head in self.heads), initial=self.start)
        return [slice(*pair) for pair in pairwise(ends)]


def plan_lessons(
    heads: list[tuple[Task, Head]], sets: FeatureSets, benchmark: Benchmark, probe: ProbeParams
) -> list[Lesson]:
    lessons: list[Lesson] = []
    for task, head in heads:
        teacher = Copied(head, training_head(sets, task.features, benchmark, task.name, probe), sets[task.features])
        lessons.append(Lesson(task, teacher, lessons[-1].spans[-1].stop if lessons else 0))
    return lessons


def students_head(
    lesson: Lesson, student: Classifier, features: list[Any], benchmark: Benchmark, catch: float
) -> tuple[Selected, dict[str, float | None]]:
    """The head that ships, with held-out logits; and the teacher's score on the same terms, and their agreement."""
    task, splits, teacher = lesson.task, benchmark.splits, lesson.teacher
    head = student.as_head(teacher.saved.classes, lesson.spans[0])
    copy = Copied(head, teacher.scoring and student.as_head(teacher.scoring.classes, lesson.spans[1]), features)

    fitted, test = divide(benchmark, task.name)
    calibrating = fitted.where((splits.split.to_numpy()[fitted.rows] != "train") & bool(teacher.scoring))
    learned = labelled_in(benchmark, task.name, "train")
    selected = held_out("content", head, learned, calibrating, test, lambda rows: copy.logits(rows, fitted.rows))
    head.sharpness, head.prior = teacher.saved.sharpness, teacher.saved.prior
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
