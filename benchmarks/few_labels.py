"""How far few labels go, against the plain probe and other tools.

python benchmarks/few_labels.py DATA WORK           # prints the table
python benchmarks/few_labels.py DATA WORK --times   # also times the commands, which needs a quiet machine

DATA holds the sets of suite.py. WORK keeps projects and encoded views between runs. The rows for other tools
appear once label_peers.py has left their scores there.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import plain_probe
from pipeline import show
from suite import SETS, Project, Suite

from ststorm.data.fractions import draw_fractions
from ststorm.evaluation.metrics import scores
from ststorm.evaluation.outcomes import held_out_predictions
from ststorm.evaluation.protocol import Benchmark, evaluate
from ststorm.report.sections import suspects
from ststorm.startup import own_process

SEEDS = (0, 1, 2)
BUDGETS, ROUNDS = (30, 100, 300), (30, 35, 35)
FLIPPED, CLEAN_SETS = 0.05, ("weapd", "coffee", "eurosat")


def plain_score(project, places):
    tokens, rows = plain_probe.class_tokens(project.suite), project.rows[places]
    guesses = plain_probe.fit(tokens[rows], project.labels[rows]).predict(tokens[project.withheld])
    return scores(project.labels[project.withheld], guesses)["macro_f1"]


def flips_found(project, seed):
    """The share of flipped labels that are among as many of the report's suspects."""
    rng, names = np.random.default_rng(seed), project.labels[project.rows]
    flipped = rng.choice(len(names), round(FLIPPED * len(names)), replace=False)
    names[flipped] = [rng.choice(sorted(set(names) - {name})) for name in names[flipped]]
    doubted = suspects(held_out_predictions(project.fit(names, seed)[0]))
    return np.isin(flipped, doubted.index[: len(flipped)]).mean()


def fused_scores(project, seed):
    """The papers' protocol, as in metrics/probe.json."""
    labels = pd.DataFrame({"task": project.labels[project.rows]})
    benchmark = Benchmark(labels, project.splits, draw_fractions(project.splits, labels, 3, seed))
    table = evaluate({"fused": project.sets["fused"]}, benchmark, project.params.probe, [1, 10])
    return table[table.subset == "test"].set_index("percent").macro_f1


def measure(suite):
    """Rows of what was scored, with how many labels, and its score."""
    project = Project(suite)
    ablated = {key: Project(suite, settings={key: 0}) for key in ("loss.jepa", "loss.moco")}
    for seed in SEEDS:
        order = project.random_order(seed)
        for budget in (*BUDGETS, 500):
            yield "plain probe, random labels", budget, plain_score(project, order[:budget])
        for budget in BUDGETS:
            yield "ours, random labels", budget, project.fit(project.names(order[:budget]), seed)[2]
        for budget in BUDGETS[:2]:
            names = project.names(order[:budget])
            for key, own in ablated.items():
                yield f"{key}=0", budget, own.fit(names, seed)[2]
            yield "probe.self_training=false", budget, project.fit(names, seed, self_training=False)[2]
        order = project.suggested_order(seed, ROUNDS)
        for budget in BUDGETS[:2]:
            yield "ours, suggested labels", budget, project.fit(project.names(order[:budget]), seed)[2]
        for name, own in (("fused", project), ("fused, loss.jepa=0", ablated["loss.jepa"])):
            for percent, score in fused_scores(own, seed).items():
                yield name, f"{percent}%", score
        if suite.name in CLEAN_SETS:
            yield "flipped labels found", "all", flips_found(project, seed)


def show_scores(data, work):
    rows = [(name, *row) for name in SETS for row in measure(Suite(data, name, work))]
    ours = pd.DataFrame(rows, columns=["set", "what", "labels", "score"])
    table = pd.concat([ours, *map(pd.read_csv, sorted(work.glob("peer-*.csv")))]).astype({"labels": str})
    means = 100 * table.pivot_table("score", ["what", "labels"], "set", sort=False)
    print(means.assign(mean=means.mean(axis=1)).round(1).to_string(na_rep=""))
    if "seconds" in table:
        print("\nCPU seconds, from the files to the withheld images' classes:")
        print(table.pivot_table("seconds", "what", "set", sort=False).round().to_string())


def total(parts):
    return sum(seconds for own in parts for seconds, _ in own.values())


def show_times(data):
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "weapd")
        first = [show(scratch, "ststorm", "init", project, "--data", data / "weapd"), show(project, "dvc", "repro")]
        print(f"WEAPD from init to the report: {total(first):.0f} s\n")

        # The backbone has no part in what is timed, so small images only shorten the wait for it.
        project, truth = (
            Path(scratch, "ham"),
            pd.read_csv(data / "ham10000/HAM10000_metadata.csv", index_col="image_id"),
        )
        unlabelled = ["-S", "data.exclude='*.csv'", "-S", "data.image_size=32"]
        show(scratch, "ststorm", "init", project, "--data", data / "ham10000", *unlabelled)
        show(project, "dvc", "repro")
        show(project, "ststorm", "suggest", "--count", 100)
        table = pd.read_csv(project / "suggestions.csv")
        table["label"] = truth.dx[[Path(path).stem for path in table.path]].to_numpy()
        table.to_csv(project / "filled.csv", index=False)
        commands = [("ststorm", "label", "filled.csv"), ("dvc", "repro", "probe"), ("ststorm", "suggest")]
        print(f"From labels to a model and suggestions: {total([show(project, *each) for each in commands]):.0f} s")
        print(f"And on to the report: {total([show(project, 'dvc', 'repro')]):.0f} s more")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--times", action="store_true")
    own_process()
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    if given.times:
        show_times(given.data.resolve())
    show_scores(given.data, given.work)
