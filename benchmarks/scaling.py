"""Each stage's time and memory on many small images, and with --grow what adding 1% more costs.

python benchmarks/scaling.py WORK 40000 400000 [--classes 20] [--labelled 0.1] [--grow]

The images are generated 40 px JPEGs, whose tint shows their class. One in 50 is a re-encoded copy of another.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from PIL import Image
from pipeline import show

COPY_EVERY = 50
SMALL = "--preset cpu --scratch -S data.image_size=32 -S train.epochs=1 -S train.batch_size=256"


def write_images(folder, numbers, classes, labelled):
    for number in numbers:
        source = number - (number % COPY_EVERY == 1)
        rng = np.random.default_rng(source)
        label = rng.integers(classes)
        tint = np.random.default_rng([1, label]).uniform(70, 180, 3) + rng.normal(0, 12, 3)
        pixels = tint + rng.normal(0, 25, (4, 4, 1)).repeat(5, 0).repeat(5, 1) + rng.normal(0, 15, (20, 20, 1))
        image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).resize((40, 40))
        own = folder / (f"class_{label}" if rng.random() < labelled else "unlabelled")
        own.mkdir(parents=True, exist_ok=True)
        image.save(own / f"{number}.jpg", quality=90 if source == number else 80)


def generate(folder, start, stop, given):
    jobs = (delayed(write_images)(folder, range(start + n, stop, 8), given.classes, given.labelled) for n in range(8))
    Parallel(-1)(jobs)


def repro(project):
    """Seconds outside `pretrain`, and GB of the project's files apart from data/ and its copy in DVC's cache."""
    parts = show(project, "dvc", "repro")
    size = sum(path.stat().st_size for path in project.rglob("*") if path.is_file())
    data = sum(path.stat().st_size for path in (project / "data").rglob("*.jpg"))
    return sum(seconds for name, (seconds, _) in parts.items() if name != "pretrain"), (size - 2 * data) / 1e9


def main(given):
    for count in given.counts:
        source, project = given.work.resolve() / f"{count}-images", given.work.resolve() / f"{count}-project"
        print(f"\n{count} images", flush=True)
        generate(source, 0, count, given)
        show(given.work, "ststorm", "init", project, "--data", source, *SMALL.split())
        shutil.rmtree(source)
        seconds, disk = repro(project)
        print(f"Outside pretrain: {seconds:.0f} s. On disk: {disk:.2f} GB.", flush=True)
        if given.grow:
            generate(project / "data", count, count + count // 100, given)
            more_seconds, more_disk = repro(project)
            print(f"1% more: {more_seconds / seconds:.0%} of that time, {more_disk / disk - 1:.0%} more disk")
        shutil.rmtree(project)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("counts", type=int, nargs="+")
    parser.add_argument("--classes", type=int, default=20)
    parser.add_argument("--labelled", type=float, default=0.1)
    parser.add_argument("--grow", action="store_true")
    main(parser.parse_args())
