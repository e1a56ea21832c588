"""Pretraining speed against lightly, from a folder of full-size JPEG files.

    python benchmarks/against_lightly.py PHOTOS [METHOD ...]

Our figure spreads the time of `ingest`'s work over 20 epochs. Each side has a process of its own,
because our allocator settings would speed the peer up too.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
from common import alternate, build, jpeg_folder, make_params, seconds
from PIL import Image

from ststorm.data.ingest import ingest
from ststorm.data.store import open_store
from ststorm.hardware import Hardware
from ststorm.training.loop import fit

BATCH, EPOCHS, FILES = 64, 20, 512
SAME_WORK = {  # as the peer does it
    "moco": {"backbone": "resnet18", "crop": 1, "jitter": 0.4, "hue": 0.1, "greyscale": 0.2, "solarize": 0.2},
    **{f"{name}.edges": False for name in ("mae", "ijepa")},
    **{f"{name}.optimizer.name": "adamw" for name in ("moco", "mae", "ijepa")},
}
STEPS = {"moco": 6, "mae": 24, "ijepa": 24}  # timed in each round


def ours(name, photos):
    params = make_params("cpu", SAME_WORK | {"method": name, "train.epochs": 2, "data.tasks": []})
    with tempfile.TemporaryDirectory() as folder:
        ingesting = seconds(lambda: ingest(photos, params.data, Path(folder))) / FILES
        hardware = Hardware("cpu")
        method, plan = build(params, hardware, STEPS[name], open_store(Path(folder)))
        return 1 / (fit(method, plan, hardware)[-1]["seconds"] / plan.images + ingesting / EPOCHS)


def theirs(name, photos, workers, tuned):
    from lightly.data import LightlyDataset
    from peers import PEERS

    model = PEERS[name]().to(memory_format=torch.channels_last if tuned else torch.contiguous_format)
    optimizer = torch.optim.AdamW(model.parameters(), fused=tuned)
    images = LightlyDataset(str(photos), transform=model.transform)
    # The first batch warms up. Workers prepare the rest during it, and as many more while those are timed.
    ahead = {"multiprocessing_context": "fork", "prefetch_factor": 1} if workers else {}
    sampler = torch.utils.data.RandomSampler(images, num_samples=BATCH * (STEPS[name] + 8))
    loader = torch.utils.data.DataLoader(
        images, BATCH, sampler=sampler, num_workers=workers, collate_fn=model.collate, **ahead
    )
    marks = []
    for _, batch in zip(range(STEPS[name] + 1), loader, strict=False):
        with torch.autocast("cpu", torch.bfloat16, enabled=tuned and torch.cpu._is_avx512_bf16_supported()):
            loss = model(batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        marks.append(time.perf_counter())
    return BATCH * STEPS[name] / (marks[-1] - marks[0])


def shrunk(photos, folder):
    folder.mkdir()
    for path in photos.iterdir():
        Image.open(path).convert("RGB").resize((80, 80)).save(folder / path.name, quality=95)
    return folder


def main(source, *names):
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn) as we,
        ProcessPoolExecutor(1, spawn) as they,
    ):
        photos = jpeg_folder(source, Path(folder, "full"), FILES)
        small = shrunk(photos, Path(folder, "small"))

        def peer(*arguments):
            return they.submit(theirs, *arguments).result()

        for name in names or STEPS:
            workers = max({0, 1, os.cpu_count()}, key=lambda count: peer(name, photos, count, True))
            rates = alternate(
                {
                    "ststorm": lambda name=name: we.submit(ours, name, photos).result(),
                    f"lightly tuned, {workers} workers": partial(peer, name, photos, workers, True),
                    "lightly as documented": partial(peer, name, photos, 8, False),
                    "lightly tuned, pre-shrunk files": partial(peer, name, small, workers, True),
                }
            )
            for side, rate in rates.items():
                print(
                    f"{name}, {side}: {rate:.0f} images/s; we are {rates['ststorm'] / rate:.2f} times that", flush=True
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
