"""The `transfer` stage's work with networks: probes on another data set, and on an earlier encoder."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from ststorm.config import Params
from ststorm.data.store import open_store
from ststorm.evaluation.baselines import embed_baselines
from ststorm.evaluation.embedding import embed_twins
from ststorm.evaluation.protocol import Benchmark, evaluate
from ststorm.evaluation.stored import open_baselines, open_features
from ststorm.stages import files
from ststorm.stages.inputs import probed_images


def probe_target(params: Params, folder: Path) -> pd.DataFrame:
    benchmark = Benchmark.read(*(folder / f"{part}.parquet" for part in ("labels", "splits", "fractions")))
    rows = np.flatnonzero((benchmark.labels != "").any(axis=1))
    stores = {int(path.name.removeprefix("images-")): open_store(path) for path in folder.glob("images-*")}
    stores[params.data.image_size] = images = open_store(folder / "images")
    with tempfile.TemporaryDirectory() as scratch:
        own, baselines = Path(scratch, "own"), Path(scratch, "baselines")
        embed_twins(files.ENCODERS, images, rows, params, own, files.feature_cache())
        embed_baselines(params, stores, rows, baselines, files.feature_cache())
        return evaluate(open_baselines(baselines) | open_features(own), benchmark, params.probe)


def probe_snapshot(params: Params, snapshot: Path, task: str) -> pd.DataFrame:
    """Its content features, with all labels."""
    benchmark = Benchmark.read(files.LABELS, files.SPLITS, files.FRACTIONS)
    benchmark.labels = benchmark.labels[[task]]
    with tempfile.TemporaryDirectory() as scratch:
        embed_twins({"": snapshot}, *probed_images(), params, Path(scratch), files.feature_cache())
        return evaluate({"content": open_features(Path(scratch))["content"]}, benchmark, params.probe, [100])
