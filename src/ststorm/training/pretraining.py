"""Set a method up for the loop, and keep its untrained twin."""

import copy
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from ststorm.config import Params
from ststorm.data.augment import as_float, as_stored, resize
from ststorm.data.batches import ImageSet, TrainingSet
from ststorm.encoders.base import Encoder
from ststorm.hardware import Hardware
from ststorm.methods import METHODS
from ststorm.methods.base import PICTURES, Method
from ststorm.stylizers.bank import StyleBank
from ststorm.training.compilation import compile_networks
from ststorm.training.loop import Plan
from ststorm.training.memory import largest_batch
from ststorm.training.step import to_device

CALIBRATION_IMAGES = 512
Frozen = TypeVar("Frozen", bound=Encoder)


def prepare(params: Params, data: TrainingSet, bank: StyleBank, hardware: Hardware) -> tuple[Method, Plan]:
    def build() -> Method:
        torch.manual_seed(params.seed)
        method = hardware.place(METHODS[params.method](params, data, bank))
        if params.train.compile:
            compile_networks(method)
        return method

    for image_set in (data.images, data.bank, data.views):
        image_set.move_if_it_fits(hardware.device)
    batch_size = params.train.batch_size
    if batch_size == "auto":
        batch_size = hardware.share(largest_batch(build, params.recipe.optimizer, hardware))
    method = build()
    plan = Plan(len(data.images), params.train.epochs, batch_size, params.recipe.optimizer, params.seed, hardware.ranks)
    return method, plan


@torch.no_grad()
def frozen_copy(encoder: Frozen, images: ImageSet, size: int, hardware: Hardware) -> Frozen:
    """A copy whose batch norms hold the statistics of whole training images.

    Random layers have no statistics yet, and trained ones have those of small, jittered crops.
    Layers with published statistics keep them.
    """
    frozen = copy.deepcopy(encoder).train()
    norms = [net for net in frozen.modules() if isinstance(net, nn.BatchNorm1d | nn.BatchNorm2d) and net.training]
    frozen.eval()
    for norm in norms:
        norm.reset_running_stats()
        norm.momentum = None  # a plain average
        norm.train()
    sample = np.random.default_rng(0).permutation(len(images))[: CALIBRATION_IMAGES if norms else 0]
    with hardware.autocast():
        for positions in np.array_split(sample, max(1, len(sample) // 64)):
            if len(positions):
                frozen.learning()(resize(as_float(hardware.upload(images[positions])), size))
    return frozen.eval()


@torch.no_grad()
def sample_pictures(method: Method, plan: Plan, hardware: Hardware) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    batch = method.load(rng.permutation(plan.images)[: 2 * PICTURES], 0, rng)
    with hardware.autocast():
        rows = method.eval().pictures(to_device(batch, 1.0, hardware))
    return {name: as_stored(row[:PICTURES].float()).cpu().numpy() for name, row in rows.items()}
