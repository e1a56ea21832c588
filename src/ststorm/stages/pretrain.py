"""Train the method on the training split, and keep its untrained twin."""

import time

import numpy as np
import pandas as pd

from ststorm.config import Params
from ststorm.data.batches import Shelf, TrainingSet
from ststorm.data.store import open_store
from ststorm.evaluation.monitor import Monitor, is_due
from ststorm.methods.base import Encoder
from ststorm.stages import files
from ststorm.stylizers.bank import StyleBank
from ststorm.tracking import live_run
from ststorm.training.hardware import Hardware
from ststorm.training.loop import Record, fit
from ststorm.training.pretraining import frozen_copy, prepare, sample_pictures
from ststorm.training.weights import save_encoder


def run(params: Params) -> None:
    store, splits = open_store(files.IMAGES), pd.read_parquet(files.SPLITS)
    data = _training_set(store, splits, params.train.stylized)
    hardware, size = Hardware(params.train.device, params.train.precision), params.data.image_size
    method, plan = prepare(params, data, StyleBank.load(files.STYLIZE / "bank.safetensors"), hardware)

    def freeze() -> Encoder:
        return frozen_copy(method.encoder, data.images, size, hardware)

    def keep_snapshot(record: Record) -> None:
        epoch = int(record["epoch"])
        if epoch < plan.epochs and is_due(epoch, plan.epochs, params.train.snapshots + 1):
            save_encoder(freeze(), files.fresh(files.SNAPSHOTS / f"{epoch}.safetensors"))

    save_encoder(freeze(), files.fresh(files.ENCODERS["untrained_"]))
    with live_run(params, files.workspace()) as tracker:
        monitor = Monitor(
            freeze, store, splits.split.to_numpy(), _monitor_labels(len(splits)), size, plan.epochs, hardware
        )
        started = time.perf_counter()
        history = fit(method, plan, hardware, [monitor, keep_snapshot, tracker])
        seconds = time.perf_counter() - started
    save_encoder(freeze(), files.ENCODERS[""])
    np.savez(files.PRETRAIN / "pictures.npz", allow_pickle=False, **sample_pictures(method, plan, hardware))
    files.write_json(files.PRETRAIN / "history.json", history)
    summary = {
        "seconds": round(seconds, 1),
        "images_per_second": round(plan.epochs * plan.steps_per_epoch * plan.batch_size / seconds, 1),
        "hardware": hardware.name,
        "precision": hardware.precision,
        "batch_size": plan.batch_size,
        "mlflow_run": tracker.run_id,
    }
    files.write_json(files.PRETRAIN / "summary.json", summary)


def _training_set(store: np.ndarray, splits: pd.DataFrame, stylized: bool) -> TrainingSet:
    rows = np.flatnonzero(splits.split == "train")
    views = open_store(files.STYLIZE / "views.npy")
    return TrainingSet(
        images=Shelf(views, np.arange(len(rows))) if stylized else Shelf(store, rows),
        pseudo_domains=splits.pseudo_domain.to_numpy()[rows],
        views=Shelf(views),
        bank=Shelf(open_store(files.STYLIZE / "bank.npy")),
        bank_domains=np.load(files.STYLIZE / "bank_domains.npy"),
    )


def _monitor_labels(count: int) -> np.ndarray:
    """The first task's. Labels are shown but never learned from, so they are not a dependency:
    correcting one does not retrain, and a worker may not have them."""
    labels = pd.read_parquet(files.LABELS) if files.LABELS.exists() else pd.DataFrame()
    usable = len(labels) == count and len(labels.columns)
    return labels.iloc[:, 0].to_numpy(dtype=object) if usable else np.full(count, "", object)
