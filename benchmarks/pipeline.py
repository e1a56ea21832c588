"""Seconds and peak memory of `init`, of each stage, and of a `dvc repro` with nothing to do.

    python benchmarks/pipeline.py PROJECT DATA [init's options ...]

PROJECT must not exist, and is left for further use. DATA is a folder, or a number of sample images.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ststorm.project.checkout import Checkout
from ststorm.project.graph import read_graph
from ststorm.project.tools import environment
from ststorm.sample import write_sample


def timed(folder, *command):
    started = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=environment(), stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    taken = time.perf_counter() - started
    print(f"{' '.join(command[:4]):45}{taken:7.1f} s{usage.ru_maxrss / 1e6:6.1f} GB", flush=True)
    return taken


def main(project, data, *options):
    project = Path(project).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        if data.isdecimal():
            write_sample(Path(scratch), int(data))
        timed(".", "ststorm", "init", str(project), "--data", scratch if data.isdecimal() else data, *options)
    stages = [stage for stage in read_graph(Checkout(project, project)) if stage.parents]
    print(f"All stages: {sum(timed(project, 'dvc', 'repro', '-s', stage.name) for stage in stages):.0f} s")
    for _ in range(3):
        timed(project, "dvc", "status")
        timed(project, "dvc", "repro")
    print("Everything but pretrain, in one command and with nothing decoded yet:")
    shutil.rmtree(project / ".state/decoded")
    timed(project, "dvc", "repro", "--force", "-s", *(stage.name for stage in stages if stage.name != "pretrain"))


if __name__ == "__main__":
    main(*sys.argv[1:])
