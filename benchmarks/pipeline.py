"""Seconds and peak memory of each stage of one `dvc repro`, and then of each command.

    python benchmarks/pipeline.py PROJECT DATA [init's options ...]

PROJECT must not exist, and is left for further use. DATA is a folder, or a number of sample images.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
from common import alternate

from ststorm.data.files import find_files
from ststorm.project.tools import environment
from ststorm.sample import write_sample

MAX_FILES, EXPLAINED = 1000, 10  # that the full model's commands are given


def measure(folder, *command):
    """{part: [seconds, peak GB of all its processes]}. A new part begins where DVC starts a stage."""
    name = " ".join(map(str, command[:2]))
    parts, last = {name: [0, 0]}, time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = psutil.Popen(list(map(str, command)), cwd=folder, env=environment(), text=True, **pipes)

    def watch():
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                held = sum(member.memory_info().rss for member in [process, *process.children(recursive=True)])
                parts[name][1] = max(parts[name][1], held / 1e9)
            time.sleep(0.25)

    threading.Thread(target=watch).start()
    for line in process.stdout:
        sys.stderr.write(line)
        if stage := re.match(r"Running stage '(.+)'", line):
            parts[name][0], parts[stage[1]] = time.perf_counter() - last, [0, 0]
            name, last = stage[1], time.perf_counter()
    if process.wait():
        raise SystemExit(f"{name} failed")
    parts[name][0] = time.perf_counter() - last
    return parts


def total(folder, *command):
    return sum(seconds for seconds, _ in measure(folder, *command).values())


def show(folder, *command):
    parts = measure(folder, *command)
    for name, (seconds, peak) in parts.items():
        print(f"{name:30}{seconds:7.1f} s{peak:6.1f} GB", flush=True)
    return parts


def show_idle(project):
    idle = alternate({name: partial(total, project, "dvc", name) for name in ("status", "repro")})
    print(f"With nothing to do: dvc repro {idle['repro']:.2f} s, dvc status {idle['status']:.2f} s", flush=True)


def main(project, data, *options):
    project = Path(project).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        if data.isdecimal():
            write_sample(Path(scratch, "sample"), int(data), seed=7)
        data = Path(scratch, "sample") if data.isdecimal() else Path(data).resolve()
        show(".", "ststorm", "init", project, "--data", data, *options)
        stages = show(project, "dvc", "repro")
        whole = sum(seconds for seconds, _ in stages.values())
        print(f"All stages: {whole:.0f} s, of which {whole - stages['pretrain'][0]:.0f} s outside pretrain")
        show_idle(project)

        model, compact, paths = project / "outputs/model", project / "outputs/compact", find_files(data)[0]
        some = Path(scratch, "some")
        for name in paths[:: -(-len(paths) // MAX_FILES)]:
            (some / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(data / name, some / name)
        first, second, *others = sorted(some.rglob("*.*"))[:EXPLAINED]
        show(scratch, "ststorm", "audit", data)
        show(scratch, "ststorm", "predict", model, some, "--out", "predictions.csv")
        show(scratch, "ststorm", "evaluate", model, some)
        show(scratch, "ststorm", "explain", model, first, second, *others, "--out", "heat")
        show(scratch, "ststorm", "embed", model, some, "--out", "features.parquet")
        show(scratch, "ststorm", "search", model, first, some)
        show(scratch, "ststorm", "stylize", first, second, "--model", model, "--out", "stylized.png")
        show(scratch, "ststorm", "export", model, "--out", "export")
        if (compact / "model.json").exists():
            print("With the compact model, on every image:")
            show(scratch, "ststorm", "predict", compact, data, "--out", "compact.csv")
            show(scratch, "ststorm", "export", compact, "--out", "compact")


if __name__ == "__main__":
    main(*sys.argv[1:])
