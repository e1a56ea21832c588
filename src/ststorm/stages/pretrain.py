"""Train the method on the training split, and keep its untrained twin."""

import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ststorm.config import Params
from ststorm.data.batches import ImageSet, TrainingSet
from ststorm.data.store import open_store
from ststorm.encoders.base import Encoder
from ststorm.encoders.weights import save_network
from ststorm.evaluation.monitor import Monitor, is_due  # changes no result
from ststorm.hardware import Hardware
from ststorm.methods.base import Method
from ststorm.progress import say
from ststorm.stages import files
from ststorm.stages.resuming import checkpoint_folder, earlier_choices, keep_choices
from ststorm.stylizers.bank import StyleBank
from ststorm.tracking.runs import live_run  # changes no result
from ststorm.training.checkpoint import Checkpoint
from ststorm.training.cluster import training_hardware
from ststorm.training.freezing import frozen_copy
from ststorm.training.frozen_views import solve_branches
from ststorm.training.loop import Callback, Plan, Record, fit
from ststorm.training.memory import within_memory
from ststorm.training.pretraining import prepare, sample_pictures


@dataclass
class Pretrained:
    encoders: list[Any] = field(default_factory=list)  # the twin, then the trained one
    history: list[Record] = field(default_factory=list)
    pictures: dict[str, Any] = field(default_factory=dict)
    images_seen: int = 0


def run(params: Params) -> None:
    hardware = training_hardware(params.train)
    data, bank = _training_set(params.train.stylized), StyleBank.load(files.STYLIZE / "bank.safetensors")
    with checkpoint_folder("pretrain", hardware.rank) as folder, within_memory(hardware, "train.batch_size"):
        choices = hardware.share(earlier_choices(folder))
        hardware.precision = choices.get("precision", hardware.precision)
        params.train.batch_size = choices.get("batch_size", params.train.batch_size)
        training = prepare(params, data, bank, hardware) if params.takes_steps else None
        if hardware.rank:
            if training:
                fit(*training, hardware, checkpoint=Checkpoint(folder / "state.pt"))
            return
        with live_run(params, files.workspace(), choices.get("mlflow_run")) as tracker:
            batch_size = training[1].batch_size if training else params.train.batch_size
            choices = {"precision": hardware.precision, "batch_size": batch_size, "mlflow_run": tracker.run_id}
            keep_choices(folder, choices)
            save_network(bank.stylizer, files.fresh(files.STYLIZER))  # unless training makes a better one
            result = _train(params, *training, hardware, folder, tracker) if training else Pretrained()
            if params.is_frozen:
                _solve(params, data, result, hardware, tracker)
        _save(result, {"hardware": hardware.name} | choices)


def _save(result: Pretrained, facts: dict[str, Any]) -> None:
    for prefix, encoder in zip(("untrained_", ""), result.encoders, strict=True):
        save_network(encoder, files.fresh(files.ENCODERS[prefix]))
    np.savez(files.PRETRAIN / "pictures.npz", allow_pickle=False, **result.pictures)
    files.write_json(files.PRETRAIN / "history.json", result.history)
    seconds = sum(record["seconds"] for record in result.history)
    rate = result.images_seen / seconds if seconds else 0
    summary = {"seconds": round(seconds, 1), "images_per_second": round(rate, 1)}
    files.write_json(files.PRETRAIN / "summary.json", summary | facts)


def _solve(params: Params, data: TrainingSet, result: Pretrained, hardware: Hardware, tracker: Callback) -> None:
    """Both branches on the frozen backbone, as one more epoch."""
    start = time.perf_counter()
    solved = solve_branches(params, data, result.encoders, hardware, files.feature_cache())
    result.encoders, result.pictures = [solved.twin, solved.trained], result.pictures or solved.pictures
    result.images_seen += solved.views
    if solved.errors:
        result.history.append(
            {"epoch": len(result.history) + 1, "seconds": time.perf_counter() - start} | solved.errors
        )
        tracker(result.history[-1])
        say(f"Solved the branches from {solved.views} views of the training images")


def _train(
    params: Params, method: Method, plan: Plan, hardware: Hardware, folder: Path, tracker: Callback
) -> Pretrained:
    """Writes the snapshots and the stylizer."""

    def freeze() -> Encoder:
        return frozen_copy(method.encoder, method.data.images, method.size, hardware)

    def keep_snapshot(record: Record) -> None:
        epoch = int(record["epoch"])
        if epoch < plan.epochs and is_due(epoch, plan.epochs, params.train.snapshots + 1):
            save_network(freeze(), folder / f"{epoch}.safetensors")

    store = open_store(files.IMAGES)
    split, names = _monitor_labels(len(store))
    monitor = Monitor(freeze, store, split, names, method.size, plan.epochs, hardware)
    twin = freeze()
    history = fit(method, plan, hardware, [monitor, keep_snapshot, tracker], Checkpoint(folder / "state.pt"))
    trained = freeze()
    monitor.refuse_collapse(trained, twin)
    save_network(method.stylizer(trained), files.STYLIZER)
    for snapshot in folder.glob("*.safetensors"):
        shutil.copyfile(snapshot, files.fresh(files.SNAPSHOTS / snapshot.name))
    return Pretrained([twin, trained], history, sample_pictures(method, plan, hardware), plan.steps * plan.batch_size)


def _training_set(stylized: bool) -> TrainingSet:
    pretraining = pd.read_parquet(files.PRETRAINING)
    rows = pretraining.row.to_numpy()
    views = open_store(files.VIEWS)
    return TrainingSet(
        images=ImageSet(views, np.arange(len(rows))) if stylized else ImageSet(open_store(files.IMAGES), rows),
        pseudo_domains=pretraining.pseudo_domain.to_numpy(),
        views=ImageSet(views),
        bank=ImageSet(np.load(files.STYLIZE / "bank.npy")),
        bank_domains=np.load(files.STYLIZE / "bank_domains.npy"),
    )


def _monitor_labels(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each image's split, and its class in the first task.

    Labels are shown but never learned from, so they are not a dependency: correcting one does not retrain.
    """
    split, names = np.full(count, "", object), np.full(count, "", object)
    if files.LABELS.exists() and files.SPLITS.exists():
        labels, splits = pd.read_parquet(files.LABELS), pd.read_parquet(files.SPLITS)
        if len(labels) == len(splits) == count and len(labels.columns):
            split[splits.split == "validation"] = "validation"
            names = labels.iloc[:, 0].to_numpy(object)
    split[pd.read_parquet(files.PRETRAINING).row] = "train"
    return split, names
