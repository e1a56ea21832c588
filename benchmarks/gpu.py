"""Check every method's CUDA path against the CPU, then time it at paper size.

    PYTHONPATH=src python benchmarks/gpu.py [--compile] [METHOD ...]

It needs only the training core: no DVC, Prefect, MLflow or data.
"""

import argparse
import gc
import time

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from ststorm.data.augment import as_float
from ststorm.data.batches import Shelf, TrainingSet
from ststorm.data.decode import store_side
from ststorm.methods import METHODS
from ststorm.params import override, preset, validate
from ststorm.stylizers.adain import AdainStylizer
from ststorm.stylizers.bank import StyleBank
from ststorm.stylizers.fourier import FourierStylizer
from ststorm.training.hardware import Hardware
from ststorm.training.loop import fit
from ststorm.training.pretraining import prepare
from ststorm.training.step import GraphedStep, Step

STEPS = 8  # per timed epoch
PAPER_SIZE = {
    "ststorm": ("paper-ststorm", 64),
    "moco": ("paper-ststorm", 128),
    "ijepa": ("paper-ststorm", 128),
    "hygdl": ("paper-hygdl", 128),
    "mae": ("paper-hygdl", 256),
}


class CpuRandom(TorchFunctionMode):
    """Draw on the CPU, so that both devices get the same crops and masks."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func in (torch.rand, torch.randn):
            return func(*args, **kwargs | {"device": "cpu"}).to(kwargs.get("device", "cpu"))
        return func(*args, **kwargs)


def build(preset_name, settings, hardware):
    params = validate(override(preset(preset_name), settings))
    side, batch_size = store_side(params.data.image_size), params.train.batch_size
    coarse = np.random.default_rng(0).integers(256, size=(64, side // 8, side // 8, 3), dtype=np.uint8)
    store, rows = coarse.repeat(8, 1).repeat(8, 2), np.arange(STEPS * batch_size) % 64
    data = TrainingSet(Shelf(store, rows), rows % 2, Shelf(store, rows[::-1]), Shelf(store), np.arange(64) % 2)
    torch.manual_seed(0)
    is_adain = params.stylize.stylizer == "adain"
    stylizer = AdainStylizer(params.stylize.adain_depth) if is_adain else FourierStylizer()
    styles = stylizer.describe(as_float(torch.from_numpy(store[:4]))).repeat(16, 1)
    return prepare(params, data, StyleBank(stylizer, styles), hardware)


def first_batch(method, plan, hardware):
    batch = method.load(np.arange(plan.batch_size), 0, np.random.default_rng(0))
    return {name: hardware.upload(value) for name, value in (batch | {"progress": torch.tensor(0.5)}).items()}


def outcome(method, losses):
    return losses.cpu(), torch.cat([w.grad.flatten().cpu() for w in method.parameters() if w.grad is not None])


def gaps(first, second):
    """Relative differences of the losses and of the gradients."""
    return [float((a - b).norm() / a.norm()) for a, b in zip(first, second, strict=True)]


def check(name):
    settings = {"method": name, "loss.fft": 0.1, "loss.swd": 0.05}
    devices, ways = [], []
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        for hardware in (Hardware("cpu", "fp32"), Hardware("cuda", "fp32")):
            method, plan = build("cpu", settings, hardware)
            with CpuRandom():
                devices.append(outcome(method, Step(method, hardware)(first_batch(method, plan, hardware))))
        for kind in (Step, GraphedStep):
            method, plan = build("cpu", settings, hardware)
            step, batch = kind(method, hardware), first_batch(method, plan, hardware)
            for number in range(6):
                torch.manual_seed(number)
                losses = step(batch)
            ways.append(outcome(method, losses))
    found = gaps(*devices) + gaps(*ways)
    line = "CUDA against CPU, losses {:.0e}, gradients {:.0e}; graph against eager {:.0e}, {:.0e}"
    print(f"{name}:", line.format(*found))
    return max(found) < 0.02


def matrix_rate():
    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    for _ in range(2):
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(20):
            matrix @ matrix
        torch.cuda.synchronize()
    return 20 * 2 * 8192**3 / (time.perf_counter() - started)


def measure(name, compiled, peak):
    preset_name, batch_size = PAPER_SIZE[name]
    settings = {"method": name, "train.batch_size": batch_size, "train.epochs": 3}
    plain = Hardware("cuda", "fp32")
    method, plan = build(preset_name, settings, plain)
    method.to(memory_format=torch.contiguous_format)
    step, batch = Step(method, plain), first_batch(method, plan, plain)
    with FlopCounterMode(display=False) as counter:
        counter.mod_tracker.__exit__()  # its hooks do not allow a gradient within a forward pass
        step(batch)
        counter.mod_tracker.__enter__()
    optimizer = torch.optim.AdamW(method.parameters(), 1e-5)
    for _ in range(2):
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(3):
            step(batch)
            optimizer.step()
            method.after_step(0.5)
        torch.cuda.synchronize()
    eager = 3 * batch_size / (time.perf_counter() - started)
    del method, step, optimizer
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()

    hardware = Hardware("cuda")
    method, plan = build(preset_name, settings | {"train.compile": compiled}, hardware)
    history = fit(method, plan, hardware)
    rate = plan.images / history[-1]["seconds"]
    print(
        f"{name}, batch {batch_size}: {rate:.0f} images/s, {rate / eager:.1f} times eager fp32 "
        f"({eager:.0f}), "
        f"{torch.cuda.max_memory_allocated() / 2**30:.1f} GiB, "
        f"{counter.get_total_flops() * rate / batch_size / peak:.0%} of peak, start-up "
        f"{history[0]['seconds']:.0f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    parser.add_argument("--compile", action="store_true")
    options = parser.parse_args()
    agreed = [check(name) for name in options.methods]
    peak = matrix_rate()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}: {peak / 1e12:.0f} TFLOP/s in bf16")
    for name in options.methods:
        measure(name, options.compile, peak)
    raise SystemExit(0 if all(agreed) else "the CUDA path disagrees with its reference")


if __name__ == "__main__":
    main()
