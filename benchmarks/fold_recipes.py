"""Choose a recipe for each held-out domain from its source domains alone.

    cd PROJECT && dvc repro ingest && python fold_recipes.py 'method=hygdl' 'method=hygdl hygdl.edges=false'

Each variant pretrains on a fold's sources. Its score is the accuracy, on each source in turn, of a
probe fitted to the others. No image of the held-out domain is encoded.
"""

import contextlib
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import run_stages

from ststorm.data.batches import ImageSet
from ststorm.data.store import open_store
from ststorm.encoders.features import extract
from ststorm.encoders.weights import load_network
from ststorm.evaluation.protocol import Benchmark, rank_classes
from ststorm.hardware import Hardware
from ststorm.params import override, parse_overrides, read_yaml, validate
from ststorm.stages import files, partition, pretrain, retakes, stylize


def across_sources(params, domains):
    benchmark = Benchmark.read(files.LABELS, files.SPLITS, files.FRACTIONS)
    sources = np.flatnonzero(benchmark.splits.split.isin(["train", "validation"]))
    benchmark = Benchmark(benchmark.labels.iloc[sources], benchmark.splits.iloc[sources], benchmark.fractions)
    image_sets, hardware = [ImageSet(open_store(files.IMAGES), sources)], Hardware("auto", "auto")
    content = extract(load_network(files.ENCODERS[""]), image_sets, params.data.image_size, hardware)["content"]
    task, domains, accuracies = benchmark.labels.columns[0], domains[sources], []
    for domain in np.unique(domains):
        head = benchmark.fit([content], task, np.flatnonzero(domains != domain), params.probe)
        guesses = rank_classes(head, content[domains == domain])[:, 0]
        accuracies.append(100 * (guesses == benchmark.names(task)[domains == domain]).mean())
    return np.mean(accuracies)


def main(variants):
    project, domains = Path.cwd(), pd.read_parquet(files.MANIFEST).domain.to_numpy()
    for target in np.unique(domains):
        for variant in variants:
            settings = parse_overrides(shlex.split(variant)) | {"partition.targets": [target]}
            document = override(read_yaml(project / "params.yaml"), settings)
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                files.fresh(files.INGEST).symlink_to(project / files.INGEST)
                run_stages(folder, document, retakes, partition, stylize, pretrain)
                print(f"Without {target}, {variant}: {across_sources(validate(document), domains):.1f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
