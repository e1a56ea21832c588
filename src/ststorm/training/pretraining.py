"""Set a method up for the loop, and keep its untrained twin."""

import numpy as np
import torch

from ststorm.config import Params
from ststorm.data.augment import as_stored
from ststorm.data.batches import TrainingSet
from ststorm.hardware import Hardware
from ststorm.methods import METHODS
from ststorm.methods.base import PICTURES, Method
from ststorm.stylizers.bank import StyleBank
from ststorm.training.compilation import compile_networks
from ststorm.training.loop import Plan
from ststorm.training.memory import largest_batch
from ststorm.training.step import to_device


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
def sample_pictures(method: Method, plan: Plan, hardware: Hardware) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    batch = method.load(rng.permutation(plan.images)[: 2 * PICTURES], 0, rng)
    with hardware.autocast():
        rows = method.eval().pictures(to_device(batch, 1.0, hardware))
    return {name: as_stored(row[:PICTURES].float()).cpu().numpy() for name, row in rows.items()}
