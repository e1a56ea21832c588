"""How close a training step comes to the hardware's limit, on a CPU.

python benchmarks/steps.py overhead    each method's whole step against its bare networks
python benchmarks/steps.py paper       the paper-ststorm preset
python benchmarks/steps.py compiled    the cpu preset with train.compile against without

A last argument of fp32 or bf16 sets the precision.
"""

import resource
import sys
from collections import Counter
from contextlib import ExitStack
from functools import partial
from itertools import count
from unittest.mock import patch

import torch
from common import alternate, build, first_batch, flop_per_image, make_params, matrix_rate, seconds

from ststorm.hardware import Hardware
from ststorm.methods import METHODS
from ststorm.training.loop import fit
from ststorm.training.optimizer import make_optimizer
from ststorm.training.step import Step

INPUT_WORK = "as_float blur crop outline random_boxes random_crop recolour resize solarize swap_amplitude".split()  # noqa: SIM905


def bare_rate(method, plan, hardware, steps, spent):
    """Networks, losses, optimiser and teachers, with every view made once and then reused.

    `spent` gets the seconds that each of the skipped functions takes in a step.
    """
    spent.clear()
    made, calls = {}, count()

    def remembered(name, function):
        def replay(*args, **kwargs):
            number = next(calls)
            if number not in made:
                made[number] = function(*args, **kwargs)
                spent[name] += min(seconds(lambda: function(*args, **kwargs)) for _ in range(3))
            return made[number]

        return replay

    step, batch, optimizer = (
        Step(method, hardware),
        first_batch(method, plan, hardware),
        make_optimizer(method, plan.optimizer),
    )

    def train(times):
        nonlocal calls
        for _ in range(times):
            calls = count()
            step(batch)
            with hardware.autocast():
                optimizer.step()
            method.after_step(0.5)

    with ExitStack() as patches:
        patches.enter_context(patch.object(method.bank, "forward", remembered("stylizer", method.bank.forward)))
        for module in [each for name, each in sys.modules.items() if name.startswith("ststorm.methods.")]:
            for name in set(INPUT_WORK) & set(vars(module)):
                patches.enter_context(patch.object(module, name, remembered(name, getattr(module, name))))
        train(1)
        return steps * plan.batch_size / seconds(lambda: train(steps))


def overhead(hardware, steps=20):
    variants = {name: {"method": name} for name in METHODS}
    for name, settings in variants.items():
        method, plan = build(make_params("cpu", settings | {"train.epochs": 2}), hardware, steps)
        spent = Counter()
        rates = alternate(
            {
                "whole": lambda method=method, plan=plan: plan.images / fit(method, plan, hardware)[-1]["seconds"],
                "bare": partial(bare_rate, method, plan, hardware, steps, spent),
            },
            rounds=7,  # the gap is a few per cent, which is no more than one turn's noise
        )
        print(f"{name}: {rates['whole']:.0f} images/s, {rates['whole'] / rates['bare']:.0%} of the bare networks' rate")
        spent["bare networks"] = plan.batch_size / rates["bare"]
        print("  ms a step:", ", ".join(f"{part} {1000 * taken:.1f}" for part, taken in spent.most_common()))


@torch.no_grad()
def convolution_rate(side=64, width=256):
    """FLOP/s in fp32. Convolutions use another library than matrix products, which on some CPUs is far faster."""
    maps = torch.randn(8, width, side, side).to(memory_format=torch.channels_last)
    convolve = partial(torch.nn.functional.conv2d, maps, torch.randn(width, width, 3, 3), padding=1)
    return 2 * maps.numel() * 9 * width / min(seconds(convolve) for _ in range(5))


def paper(hardware):
    method, plan = build(make_params("paper-ststorm", {"train.epochs": 4}), hardware, steps=1)
    limits = []
    fit(
        method,
        plan,
        hardware,
        [lambda record: limits.append((record["seconds"], matrix_rate("cpu", torch.float32, 1024)))],
    )
    each, limit = (sorted(column)[1] for column in zip(*limits[1:], strict=True))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    flop = flop_per_image(*build(make_params("paper-ststorm", {"train.batch_size": 2}), hardware, 1), hardware)
    print(
        f"{each / 8:.2f} s an image in {hardware.precision}, {peak:.1f} GB; fp32 matrix rate {limit / 1e9:.0f} GFLOP/s"
    )
    print(f"{flop / 1e9:.0f} GFLOP an image, done at {flop * 8 / each / limit:.0%} of that rate")
    print(f"The fp32 convolution rate is {convolution_rate() / 1e9:.0f} GFLOP/s")


def compiled(hardware, steps=12):
    def epoch(method, plan):
        return fit(method, plan, hardware)[-1]["seconds"]

    epochs = {
        flag: partial(epoch, *build(make_params("cpu", {"train.epochs": 1, "train.compile": flag}), hardware, steps))
        for flag in (False, True)
    }
    first, taken = {flag: run() for flag, run in epochs.items()}, alternate(epochs)
    print(f"{taken[False] / taken[True]:.2f} times as fast, after {first[True] - taken[True]:.0f} s of compilation")


if __name__ == "__main__":
    {"overhead": overhead, "paper": paper, "compiled": compiled}[sys.argv[1]](Hardware("cpu", *sys.argv[2:]))
