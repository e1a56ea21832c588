"""The loop that trains everything: methods, fine-tuning and the AdaIN decoder."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch

from ststorm.config import OptimizerParams
from ststorm.data.batches import Batch
from ststorm.errors import InputError
from ststorm.methods.base import Objective
from ststorm.progress import track
from ststorm.training.hardware import Hardware
from ststorm.training.optimizer import make_optimizer, set_learning_rate
from ststorm.training.step import GraphedStep, Step

Record = dict[str, float]
Callback = Callable[[Record], None]  # called after each epoch; it may add to the record


@dataclass
class Plan:
    images: int
    epochs: int
    batch_size: int
    optimizer: OptimizerParams
    seed: int

    def __post_init__(self) -> None:
        self.batch_size = min(self.batch_size, self.images)

    @property
    def steps_per_epoch(self) -> int:
        return self.images // self.batch_size


def fit(objective: Objective, plan: Plan, hardware: Hardware, callbacks: Sequence[Callback] = ()) -> list[Record]:
    """Train in place. Each epoch's record holds its mean losses and the seconds that it took."""
    if plan.epochs and not objective.weights:
        raise InputError("every loss weight of this method is 0, so there is nothing to train")
    hardware.place(objective)
    optimizer = make_optimizer(objective, plan.optimizer)
    run_step = (GraphedStep if hardware.is_gpu else Step)(objective, hardware)
    steps, history = plan.epochs * plan.steps_per_epoch, []
    for epoch in range(plan.epochs):
        started = time.perf_counter()
        objective.train()
        # Randomness restarts at each epoch, so no callback can change the weights by using it.
        rng = np.random.default_rng([plan.seed, epoch])
        torch.manual_seed(rng.integers(2**63))
        total = torch.zeros(len(objective.weights), device=hardware.device)
        batches = track(_batches(objective, plan, epoch, rng, hardware), plan.steps_per_epoch, f"epoch {epoch + 1}")
        for step, batch in enumerate(batches, epoch * plan.steps_per_epoch):
            set_learning_rate(optimizer, step, steps, plan.optimizer.warmup)
            total += run_step(batch)
            optimizer.step()
            objective.after_step(step / steps)
        losses = dict(zip(objective.weights, (total / plan.steps_per_epoch).tolist(), strict=True))
        if broken := [name for name, loss in losses.items() if not math.isfinite(loss)]:
            raise InputError(f"{', '.join(broken)} stopped being finite in epoch {epoch + 1}: lower the optimizer's lr")
        history.append({"epoch": epoch + 1, "seconds": time.perf_counter() - started, **losses})
        for callback in callbacks:
            callback(history[-1])
    return history


def _batches(
    objective: Objective, plan: Plan, epoch: int, rng: np.random.Generator, hardware: Hardware
) -> Iterator[Batch]:
    """Each batch is gathered while the one before it trains."""
    order, count = rng.permutation(plan.images), plan.steps_per_epoch

    def load(number: int) -> Batch:
        step = epoch * count + number
        batch = objective.load(order[number * plan.batch_size :][: plan.batch_size], step, rng)
        batch["progress"] = torch.tensor(step / (plan.epochs * count))
        return {name: hardware.upload(tensor) for name, tensor in batch.items()}

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(load, 0)
        for number in range(1, count + 1):
            batch = coming.result()
            if number < count:
                coming = pool.submit(load, number)
            yield batch
