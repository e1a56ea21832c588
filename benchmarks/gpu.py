"""Time every method on a GPU, at paper size.

    PYTHONPATH=src python benchmarks/gpu.py [--compile] [METHOD ...]

It needs only the training core: no DVC, Prefect, MLflow or data.
"""

import argparse
import gc
import time
from unittest.mock import patch

import numpy as np
import torch
from common import build, first_batch, flop_per_image, made_up_images, make_params, matrix_rate
from torch.utils.data import DataLoader

from ststorm.data.batches import ImageSet
from ststorm.data.store import spilled
from ststorm.hardware import Hardware
from ststorm.methods import METHODS
from ststorm.training.loop import fit
from ststorm.training.step import Step

PLAIN_STEPS, STORED = 8, 1024
PLAIN_LOADER = {"num_workers": 4, "pin_memory": True, "multiprocessing_context": "fork"}
PAPER_SIZE = {  # the preset, the batch size, and the steps that are timed
    "ststorm": ("paper-ststorm", 64, 12),
    "moco": ("paper-ststorm", 128, 30),
    "ijepa": ("paper-ststorm", 128, 50),
    "hygdl": ("paper-hygdl", 128, 40),
    "mae": ("paper-hygdl", 256, 80),
}


def plain_rate(params, store):
    """The same networks in eager fp32, fed by a DataLoader. Also the step's FLOP per image."""
    hardware = Hardware("cuda", "fp32")
    method, plan = build(params, hardware, PLAIN_STEPS, store)
    method.to(memory_format=torch.contiguous_format)
    flop = flop_per_image(method, plan, hardware)
    step, optimizer = Step(method, hardware), torch.optim.AdamW(method.parameters(), 1e-5)

    def collate(positions):
        return method.load(np.array(positions), 0, np.random.default_rng(0)) | {"progress": torch.tensor(0.5)}

    marks = []
    for batch in DataLoader(range(plan.images), plan.batch_size, collate_fn=collate, **PLAIN_LOADER):
        losses = step({name: hardware.upload(value) for name, value in batch.items()})
        optimizer.step()
        method.after_step(0.5)
        losses.cpu()
        marks.append(time.perf_counter())
    return plan.batch_size / np.median(np.diff(marks)), flop


def free_memory():
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def measure(name, compiled, peak):
    preset_name, batch_size, steps = PAPER_SIZE[name]
    settings = {"method": name, "train.batch_size": batch_size, "train.epochs": 2}
    params, hardware = make_params(preset_name, settings), Hardware("cuda")
    with spilled([made_up_images(params.data.image_size, STORED)]) as store:
        free_memory()
        eager, flop = plain_rate(params, store)
        free_memory()
        method, plan = build(make_params(preset_name, settings | {"train.compile": compiled}), hardware, steps, store)
        first, last = (record["seconds"] for record in fit(method, plan, hardware))
        memory, batch = torch.cuda.max_memory_allocated() / 2**30, first_batch(method, plan, hardware)
    with patch.object(method, "load", lambda *_: dict(batch)):
        unfed = fit(method, plan, hardware)[-1]["seconds"]
    rate = plan.images / last
    print(
        f"{name}, batch {batch_size}: {rate:.0f} images/s, {rate / eager:.1f} times eager fp32 ({eager:.0f}), "
        f"{memory:.1f} GiB, {flop * rate / peak:.0%} of peak, input wait {max(0, 1 - unfed / last):.0%}, "
        f"start-up {first - last:.0f} s",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    parser.add_argument("--compile", action="store_true")
    options = parser.parse_args()
    peak = matrix_rate("cuda", torch.bfloat16, 8192)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}: {peak / 1e12:.0f} TFLOP/s in bf16")
    with patch.object(ImageSet, "move_if_it_fits"):  # the papers' sets do not fit, so batches are read from shards
        for name in options.methods:
            measure(name, options.compile, peak)


if __name__ == "__main__":
    main()
