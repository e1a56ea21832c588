"""What the benchmarks share: methods on made-up images, stages with no DVC, full-size files, and timing."""

import contextlib
import shutil
import statistics
import time
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.flop_counter import FlopCounterMode

from ststorm.data.augment import as_float
from ststorm.data.batches import ImageSet, TrainingSet
from ststorm.data.decode import store_side
from ststorm.data.files import find_files
from ststorm.params import TEMPLATE, override, preset, validate, write_yaml
from ststorm.startup import own_process
from ststorm.stylizers.adain import AdainStylizer
from ststorm.stylizers.bank import StyleBank
from ststorm.stylizers.fourier import FourierStylizer
from ststorm.training.pretraining import prepare
from ststorm.training.step import Step, to_device

own_process()  # as a stage does


def make_params(preset_name, settings):
    return validate(override(preset(preset_name), settings))


def made_up_images(size, count=64):
    side = store_side(size)
    coarse = np.random.default_rng(0).integers(256, size=(count, side // 8, side // 8, 3), dtype=np.uint8)
    return coarse.repeat(8, 1).repeat(8, 2)


def build(params, hardware, steps, store=None):
    """A method, and a plan with `steps` batches an epoch."""
    store = made_up_images(params.data.image_size) if store is None else store
    rows = np.arange(steps * params.train.batch_size) % len(store)
    bank = ImageSet(store, np.arange(64))
    data = TrainingSet(ImageSet(store, rows), rows % 2, ImageSet(store, rows[::-1]), bank, np.arange(64) % 2)
    torch.manual_seed(0)
    is_adain = params.stylize.stylizer == "adain"
    stylizer = AdainStylizer(params.stylize.adain_depth) if is_adain else FourierStylizer()
    styles = stylizer.describe(as_float(bank[np.arange(4)])).repeat(16, 1)
    return prepare(params, data, StyleBank(stylizer, styles), hardware)


def first_batch(method, plan, hardware):
    batch = method.load(np.arange(plan.batch_size), 0, np.random.default_rng(0))
    return to_device(batch, 0.5, hardware)


def run_stages(folder, document, *stages):
    """In this process, with `document` as the params."""
    write_yaml(document, Path(folder, "params.yaml"))
    for name in ("dvc.yaml", "data.dvc"):
        shutil.copy(TEMPLATE / name, folder)
    with contextlib.chdir(folder):
        for stage in stages:
            stage.run(validate(document))


def jpeg_folder(photos, folder, count):
    """`count` JPEG files from `photos`. Repeats get a different tail, so that no cache knows them."""
    paths = [Path(photos, name) for name in find_files(Path(photos))[0]]
    jpegs = [path for path in paths if Image.open(path).format == "JPEG"]
    folder.mkdir(parents=True)
    for number, path in zip(range(count), cycle(jpegs)):
        (folder / f"{number:06}.jpg").write_bytes(path.read_bytes() + number.to_bytes(4))
    return folder


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def alternate(contenders, rounds=3):
    """Each returns a figure; this gives their medians, from turns taken one after another."""
    figures = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in figures) for name in contenders}


def matrix_rate(device, dtype, side):
    """FLOP/s of large matrix products: the hardware's limit."""
    matrix = torch.randn(side, side, device=device, dtype=dtype)
    return max(
        10 * 2 * side**3 / seconds(lambda: [matrix @ matrix for _ in range(10)][-1][0, 0].item()) for _ in range(3)
    )


def flop_per_image(method, plan, hardware):
    with FlopCounterMode(display=False) as counter:
        counter.mod_tracker.__exit__()  # its hooks do not allow a gradient within a forward pass
        Step(method, hardware)(first_batch(method, plan, hardware))
        counter.mod_tracker.__enter__()
    return counter.get_total_flops() / plan.batch_size
