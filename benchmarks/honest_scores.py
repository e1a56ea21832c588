"""Does the reported score hold on new images?

python benchmarks/honest_scores.py DATA WORK coverage [--sets NAME ...]
python benchmarks/honest_scores.py DATA WORK retakes --sets tiles weapd coffee eurosat
python benchmarks/honest_scores.py DATA WORK tiles

DATA holds the sets of suite.py. WORK keeps their projects and features between runs.
"""

import argparse
import contextlib
import importlib
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from suite import SETS, TABLES, Project, Suite, defaults, fit

from ststorm.data.duplicates import find_duplicates
from ststorm.data.related.retakes import find_retakes
from ststorm.data.splits import assign_splits
from ststorm.params import override, read_params, read_yaml, validate, write_yaml
from ststorm.project.init import init_project
from ststorm.stages import files
from ststorm.startup import own_process

BUDGETS, ROUNDS = (30, 100, 300), (30, 35, 35, 100, 100)
DRAWS = 5


def trials(suite, draw):
    """A project that began with no labels gets some, and its model meets the withheld images."""
    project = Project(suite, draw)
    orders = {"random": project.random_order(draw), "suggested": project.suggested_order(draw, ROUNDS)}
    given = {(how, budget): order[:budget] for how, order in orders.items() for budget in BUDGETS}
    for (how, budget), places in (given | {("random", "all"): orders["random"]}).items():
        _, found, withheld = project.fit(project.names(places), draw)
        yield {"set": suite.name, "how": how, "labels": budget, "withheld": withheld} | (found["estimate"] or {})


def coverage(suites, work):
    table = pd.DataFrame(row for suite in suites for draw in range(DRAWS) for row in trials(suite, draw))
    table.to_csv(work / "coverage.csv", index=False)
    shown = 100 * pd.DataFrame(
        {
            "estimate": table.macro_f1,
            "withheld": table.withheld,
            "difference": table.macro_f1 - table.withheld,
            "absolute": (table.macro_f1 - table.withheld).abs(),
            "width": table.high - table.low,
            "covered": table.withheld.between(table.low, table.high),  # a run with no estimate counts as a miss
        }
    )
    for keys in ([table.how, table.labels], [table.how, table.set], table.how):
        print(shown.groupby(keys, sort=False).mean().round(1).to_string(), end="\n\n")


def retakes(suites):
    """Estimates with all labels and no pretraining: split at random, by the ties found, and by the known groups."""
    for suite in suites:
        every = Project(suite).everything
        twin = {name: every[f"untrained_{name.removeprefix('untrained_')}"] for name in every if "spots" not in name}
        ties = find_retakes(suite.store)
        manifest = suite.images.assign(picture=find_duplicates(suite.store), domain="", date="", given="")
        for way, with_retakes in {"copies alone": False, "default": True}.items():
            estimates = []
            for seed in range(DRAWS):
                params = validate(defaults({"partition.retakes": with_retakes, "partition.seed": seed}))
                splits = assign_splits(manifest.assign(group=""), manifest[["label"]], ties, params.partition, {}).table
                _, found = fit(twin, manifest.label, splits.assign(sampled=True), params.probe, seed)
                estimates.append(100 * found["estimate"]["macro_f1"])
            print(
                f"{suite.name}, {way}: {splits.unit.nunique()} units, {np.mean(estimates):.1f}", np.round(estimates, 1)
            )


def tiles(data, work):
    """The whole default pipeline on the tiles as published: with no flag, and with the table of tiles."""
    os.environ["DVC_ROOT"] = str(work)  # the projects share what the backbone has encoded
    for way, table in {"no flag": {}, "by tile": {"data.labels": [str(data / TABLES["tiles"][0])]}}.items():
        project, estimates = work / f"tiles {way}", []
        shutil.rmtree(project, ignore_errors=True)
        init_project(project, data / "tiles", "cpu", scratch=False, overrides=table)
        for seed in range(DRAWS):
            write_yaml(override(read_yaml(project / "params.yaml"), {"partition.seed": seed}), project / "params.yaml")
            for output in (files.EMBED, files.SPOTS):  # as DVC would
                shutil.rmtree(project / output, ignore_errors=True)
            with contextlib.chdir(project):
                for stage in ("ingest", "retakes", "partition", "stylize", "pretrain", "embed", "spots", "probe"):
                    importlib.import_module(f"ststorm.stages.{stage}").run(read_params(Path()))
            estimates.append(100 * files.read_json(project / "metrics/model.json")["label"]["macro_f1"])
        print(f"tiles, {way}: {np.mean(estimates):.1f}", np.round(estimates, 1), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("check", choices=["coverage", "retakes", "tiles"])
    parser.add_argument("--sets", nargs="+", default=SETS, choices=SETS)
    own_process()
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    chosen = (Suite(given.data, name, given.work) for name in given.sets)
    if given.check == "coverage":
        coverage(chosen, given.work)
    elif given.check == "retakes":
        retakes(chosen)
    else:
        tiles(given.data.resolve(), given.work.resolve())
