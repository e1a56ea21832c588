"""The `finetune` stage's work: one training for each task, start, label fraction and rate."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ststorm.config import Params
from ststorm.config.training import OptimizerParams
from ststorm.data.batches import ImageSet
from ststorm.data.fractions import labelled_rows
from ststorm.data.store import Store, open_store
from ststorm.encoders.weights import blank_network, load_network, save_network
from ststorm.evaluation.embedding import embed_twins
from ststorm.evaluation.finetuning import Classifier, finetune, rank_images
from ststorm.evaluation.held_out import labelled_in
from ststorm.evaluation.metrics import scores
from ststorm.evaluation.protocol import Benchmark
from ststorm.hardware import Hardware
from ststorm.progress import say
from ststorm.stages import files
from ststorm.stages.resuming import checkpoint_folder, keep_precision
from ststorm.training.checkpoint import Checkpoint
from ststorm.training.cluster import training_hardware
from ststorm.training.loop import Plan
from ststorm.training.memory import within_memory


@dataclass
class Job:
    params: Params
    benchmark: Benchmark
    store: Store
    hardware: Hardware
    task: str
    start: str
    percent: int

    @property
    def name(self) -> str:
        return f"{self.benchmark.labels.columns.get_loc(self.task)}_{self.start}_{self.percent}"

    def train(self, checkpoints: Path) -> tuple[Classifier, list[str]]:
        """At the rate that does best on the validation images, or with none at the first."""
        rates, validation = self.params.finetune.rates, labelled_in(self.benchmark, self.task, "validation")
        if len(rates) == 1 or not len(validation.rows):
            return self._train_at(rates[0], checkpoints)
        trained = (self._train_at(rate, checkpoints) for rate in rates)
        return max(trained, key=lambda each: self.hardware.share(self._score(each, validation.rows)))

    def records(self, trained: tuple[Classifier, list[str]]) -> Iterator[dict[str, Any]]:
        for subset, (rows, _) in self.benchmark.subsets(self.task, len(self.store)).items():
            keys = {"task": self.task, "features": f"from_{self.start}", "percent": self.percent, "subset": subset}
            yield keys | self.benchmark.summarise(self.task, rows, [self._rank(trained, rows)]) | {"macro_f1_std": None}

    def save(self, classifier: Classifier, classes: list[str]) -> None:
        """With its features, if it could ship: a model has one encoder for all its tasks."""
        folder = files.FINETUNE / self.name
        save_network(classifier.encoder, files.fresh(folder / "encoder.safetensors"))
        save_network(classifier.as_head(classes), folder / "head.safetensors")
        if self.percent == 100 and len(self.benchmark.labels.columns) == 1:
            encoders, rows = {"": folder / "encoder.safetensors"}, np.load(files.EMBEDDED)
            embed_twins(encoders, self.store, rows, self.params, folder / "features", files.feature_cache())

    def _train_at(self, rate: float, checkpoints: Path) -> tuple[Classifier, list[str]]:
        params, settings = self.params, self.params.finetune
        optimizer = OptimizerParams.model_validate(
            settings.optimizer.model_dump() | {"lr": rate * settings.optimizer.lr}
        )
        say(
            f"Fine-tuning for {self.task} from {self.start} weights: {self.percent}% of the labels, lr {optimizer.lr:g}"
        )
        torch.manual_seed(params.seed)
        path = files.ENCODERS["untrained_" if self.start == "untrained" else ""]
        encoder = blank_network(path) if self.start == "random" else load_network(path)
        rows = labelled_rows(self.benchmark.fractions, self.task, self.percent)[0]
        images, names = ImageSet(self.store, rows), self.benchmark.names(self.task)[rows]
        plan = Plan(len(rows), settings.epochs, settings.batch_size, optimizer, params.seed, self.hardware.ranks)
        checkpoint = Checkpoint(checkpoints / f"{self.name}_{rate}.pt")
        return finetune(encoder, images, names, params.data.image_size, plan, params.probe, self.hardware, checkpoint)

    def _rank(self, trained: tuple[Classifier, list[str]], rows: np.ndarray) -> np.ndarray:
        return rank_images(*trained, ImageSet(self.store, rows), self.params.data.image_size, self.hardware)

    def _score(self, trained: tuple[Classifier, list[str]], rows: np.ndarray) -> float:
        return scores(self.benchmark.names(self.task)[rows], self._rank(trained, rows)[:, 0])["macro_f1"]


def run_jobs(params: Params) -> None:
    benchmark, store = Benchmark.read(files.LABELS, files.SPLITS, files.FRACTIONS), open_store(files.IMAGES)
    hardware, records = training_hardware(params.train), list[dict[str, Any]]()
    settings = product(filter(benchmark.can_fit, benchmark.labels), params.finetune.starts, params.finetune.fractions)
    with checkpoint_folder("finetune", hardware.rank) as folder, within_memory(hardware, "finetune.batch_size"):
        keep_precision(folder, hardware)
        for job in (Job(params, benchmark, store, hardware, *each) for each in settings):
            trained = job.train(folder)
            if hardware.rank == 0:
                records += job.records(trained)
                job.save(*trained)
        if hardware.rank == 0:
            files.write_json(files.FINETUNE / "scores.json", records)
