"""The compact model's score against its teacher's, on the suite's withheld images.

python benchmarks/compact.py DATA WORK [--sets NAME ...] [--labels 100 300]

DATA and WORK are those of few_labels.py.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from suite import SETS, Project, Suite

from ststorm.data.batches import ImageSet
from ststorm.data.decode import store_side
from ststorm.data.decoding import decode_files
from ststorm.encoders.features import extract
from ststorm.evaluation.distillation import distil, small_encoder
from ststorm.evaluation.lessons import plan_lessons, students_head
from ststorm.evaluation.outcomes import verdict
from ststorm.evaluation.protocol import Benchmark
from ststorm.hardware import Hardware
from ststorm.inference.readout import Task
from ststorm.startup import own_process


def trial(project, budget):
    params, names = project.params, project.names(project.random_order(0)[:budget])
    selected, _, teacher = project.fit(names, seed=0)
    benchmark, task = (
        Benchmark(pd.DataFrame({"task": names}), project.splits),
        Task(name="task", features=selected.features, **selected.head.spec),
    )
    sets = project.sets | {selected.features: project.sets[selected.chosen]}
    lessons = plan_lessons([(task, selected.head)], sets, benchmark, params.probe)
    encoder, size = small_encoder(params, "spots" in selected.features)
    with tempfile.TemporaryDirectory() as scratch:
        pixels = decode_files(list(map(str, project.suite.files)), Path(scratch), store_side(size), [0.0] * 4).images
        images = ImageSet(pixels.take(project.rows), np.flatnonzero(project.splits.split == "train"))
        student, history = distil(encoder, lessons, lessons[0].teacher.parts, images, size, params, Hardware("cpu"))
        features = extract(student.encoder, [ImageSet(pixels)], size, Hardware("cpu", "fp32"))["content"]
    own, _ = students_head(lessons[0], student, [features[project.rows]], benchmark, params.probe.catch)
    estimate = verdict(own, {}, project.splits.is_cut.to_numpy(), params.probe)["estimate"] or {}
    found = {"teacher": teacher, "compact": project.score(own.head, [features])} | {
        key: estimate.get(key, np.nan) for key in ("macro_f1", "low", "high")
    }
    print(
        project.suite.name,
        budget,
        {key: round(100 * value, 1) for key, value in found.items()},
        f"{sum(each['seconds'] for each in history):.0f} s",
        flush=True,
    )
    return found | {"set": project.suite.name, "labels": budget}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS, choices=SETS)
    parser.add_argument("--labels", nargs="+", type=int, default=[100, 300])
    own_process()
    given = parser.parse_args()
    projects = (Project(Suite(given.data, name, given.work)) for name in given.sets)
    table = pd.DataFrame(trial(project, budget) for project in projects for budget in given.labels)
    means = 100 * table.pivot_table(["teacher", "compact"], "set", "labels", sort=False).T
    print(means.assign(mean=means.mean(axis=1)).round(1).to_string())
