"""Ingest and split one transfer target, as the main data is."""

import tempfile
from pathlib import Path

import pandas as pd

from ststorm.audit.findings import data_findings, summary
from ststorm.audit.split_findings import split_findings
from ststorm.audit.suites import check_data, require
from ststorm.config import Params
from ststorm.data.decode import store_side
from ststorm.data.decoding import decode_files
from ststorm.data.fractions import draw_fractions
from ststorm.data.ingest import ingest
from ststorm.data.outside import is_related
from ststorm.data.public_sets import lay_out
from ststorm.data.related.retakes import find_retakes, no_ties
from ststorm.data.splits import LEFT_OUT, assign_splits
from ststorm.data.store import open_store
from ststorm.errors import InputError
from ststorm.progress import say
from ststorm.stages import files

AUTOMATIC = dict.fromkeys(("labels", "folders", "file_column", "tasks", "group", "domain"), "auto")
PLAIN_DATA = AUTOMATIC | {"include": [], "exclude": [], "pattern": None, "date": None, "margins": [0.0] * 4}
PLAIN_PARTITION: dict = {"targets": [], "sources": [], "validation_from": None, "test_from": None}


def run(params: Params, name: str) -> None:
    source, out = Path(params.transfer.targets[name]), files.TARGETS / name
    # The main data's columns, margins and held-out domains say nothing about another set.
    params.data = params.data.model_copy(update=PLAIN_DATA)
    params.partition = partition = params.partition.model_copy(update=PLAIN_PARTITION)
    with tempfile.TemporaryDirectory() as scratch:
        root = lay_out(name, source, Path(scratch))
        data = ingest(root, params.data, out / "images")
        findings = data_findings(data)
        require(check_data(data.manifest, findings, params.data.max_unreadable))
        if not findings["classes"]:
            raise InputError(f"the transfer target {name} has no labels to score against")
        paths = [str(root / path) for path in data.manifest.path]
        for size in {size for *_, size in params.baseline_models} - {params.data.image_size}:
            decode_files(paths, out / f"images-{size}", store_side(size), params.data.margins)  # for `transfer`

    retakes = find_retakes(data.images) if partition.retakes else no_ties()
    assigned = assign_splits(data.manifest, data.labels, retakes, partition, ledger={})
    splits = assigned.table
    pretrained_on = pd.read_parquet(files.PRETRAINING).row.to_numpy()
    seen = is_related(data.images, open_store(files.IMAGES).take(pretrained_on))
    splits.loc[seen & (splits.split != "train"), "split"] = LEFT_OUT
    say(summary(findings | split_findings(data.manifest, data.labels, assigned)))
    for task in data.labels:
        classes = data.labels[task].replace("", None).groupby(splits.split).nunique()
        if classes.get("train", 0) < 2 or not classes.get("test", 0):
            raise InputError(f"the transfer target {name} has too few labels of {task} to fit a probe and test it")
    data.labels.to_parquet(out / "labels.parquet")
    splits.to_parquet(out / "splits.parquet")
    draw_fractions(splits, data.labels, partition.label_draws, partition.seed).to_parquet(out / "fractions.parquet")
