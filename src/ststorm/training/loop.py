"""The loop that trains everything: methods, fine-tuning and the AdaIN decoder.

A step's batch, random draws and learning rate follow from the seed and the step's number alone. So a
checkpoint needs no random state, and no callback can change the weights by drawing numbers.
"""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from ststorm.config.training import OptimizerParams
from ststorm.data.batches import Batch
from ststorm.errors import InputError
from ststorm.hardware import Hardware
from ststorm.methods.base import Objective
from ststorm.progress import say, track
from ststorm.training.checkpoint import Checkpoint
from ststorm.training.optimizer import make_optimizer, set_learning_rate
from ststorm.training.step import make_step, to_device

Record = dict[str, float]
Callback = Callable[[Record], None]  # called on the first rank after each epoch; it may add to the record


@dataclass
class Plan:
    images: int
    epochs: int
    batch_size: int  # of all ranks together
    optimizer: OptimizerParams
    seed: int
    ranks: int = 1

    def __post_init__(self) -> None:
        self.batch_size = min(self.batch_size, self.images) // self.ranks * self.ranks
        if self.ranks > 1 and self.batch_size < 2 * self.ranks:
            raise InputError(f"{self.ranks} ranks need two images each: raise the batch size, or lower train.devices")

    @property
    def steps_per_epoch(self) -> int:
        return self.images // self.batch_size

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch


class State:
    """All that a checkpoint holds. Teachers, queues and replay are part of the objective."""

    def __init__(self, objective: Objective, plan: Plan, hardware: Hardware, scaler: torch.GradScaler) -> None:
        self.objective, self.scaler = objective, scaler
        self.optimizer = make_optimizer(objective, plan.optimizer)
        self.step, self.seconds = 0, 0.0  # the latter, like `losses`, within this epoch
        self.losses = torch.zeros(len(objective.weights), device=hardware.device)
        self.history: list[Record] = []

    def dump(self) -> dict[str, Any]:
        return vars(self) | {name: getattr(self, name).state_dict() for name in ("objective", "optimizer", "scaler")}

    def restore(self, saved: dict[str, Any]) -> None:
        self.objective.load_state_dict(saved["objective"])
        self.optimizer.load_state_dict(saved["optimizer"])
        self.scaler.load_state_dict(saved["scaler"])
        self.losses.copy_(saved["losses"])
        self.step, self.seconds, self.history = saved["step"], saved["seconds"], saved["history"]

    def require_finite(self) -> None:
        broken = [name for name, loss in zip(self.objective.weights, self.losses, strict=True) if not loss.isfinite()]
        if not broken and not torch.stack(torch._foreach_norm(list(self.objective.parameters()))).isfinite().all():
            broken = ["the weights"]
        if broken:
            epoch = len(self.history) + 1
            raise InputError(f"{', '.join(broken)} stopped being finite in epoch {epoch}: lower the optimizer's lr")


def fit(
    objective: Objective,
    plan: Plan,
    hardware: Hardware,
    callbacks: Sequence[Callback] = (),
    checkpoint: Checkpoint | None = None,
) -> list[Record]:
    """Train in place. Each epoch's record holds its mean losses and the seconds that it took."""
    if plan.epochs and not objective.weights:
        raise InputError("every loss weight of this method is 0, so there is nothing to train")
    objective.rank, objective.ranks = hardware.rank, hardware.ranks
    run_step = make_step(hardware.place(objective).train(), hardware)
    state = State(objective, plan, hardware, run_step.scaler)
    if checkpoint and (saved := hardware.share(checkpoint.load() if hardware.rank == 0 else None)):
        state.restore(saved)
        say(f"Resuming from step {state.step} of {plan.steps}")
        del saved
    clock = _stopwatch()
    batches = track(_batches(objective, plan, state.step, hardware), plan.steps - state.step, "training")
    with checkpoint.listening() if checkpoint else nullcontext():
        for batch in batches:
            hardware.seed(plan.seed * 1_000_003 + state.step)
            set_learning_rate(state.optimizer, state.step, plan.steps, plan.optimizer.warmup)
            # The sum stops at the first broken term, which would break every other in the next step.
            state.losses += torch.where(state.losses.isfinite().all(), run_step(batch), 0)
            run_step.update(state.optimizer)
            objective.after_step(state.step / plan.steps)
            state.step += 1
            state.seconds += clock()
            if state.step % plan.steps_per_epoch == 0:
                _end_epoch(state, plan, callbacks if hardware.rank == 0 else (), clock)
            if checkpoint:
                _keep(state, checkpoint, state.step == plan.steps, hardware)
    objective.rank, objective.ranks = 0, 1
    return state.history


def _end_epoch(state: State, plan: Plan, callbacks: Sequence[Callback], clock: Callable[[], float]) -> None:
    state.require_finite()
    losses = dict(zip(state.objective.weights, (state.losses / plan.steps_per_epoch).tolist(), strict=True))
    record = {"epoch": len(state.history) + 1, "seconds": state.seconds + clock(), **losses}
    for callback in callbacks:
        callback(record)
    record["seconds"] += clock()
    state.history.append(record)
    state.losses.zero_()
    state.seconds = 0


def _keep(state: State, checkpoint: Checkpoint, last: bool, hardware: Hardware) -> None:
    """Every rank holds the same state, so the first one saves for all."""
    stopping = hardware.any(bool(checkpoint.signal))
    if hardware.rank == 0 and (last or stopping or checkpoint.is_due()):
        state.require_finite()
        checkpoint.save(state.dump(), last)
    if stopping:
        say(f"Stopped at step {state.step}; the same command resumes")
        raise SystemExit(128 + (checkpoint.signal or signal.SIGTERM))


def _stopwatch() -> Callable[[], float]:
    """Each call gives the seconds since the one before."""
    last = time.perf_counter()

    def lap() -> float:
        nonlocal last
        before, last = last, time.perf_counter()
        return last - before

    return lap


def _batches(objective: Objective, plan: Plan, start: int, hardware: Hardware) -> Iterator[Batch]:
    """This rank's part of each batch. On a GPU, it is gathered while the one before it trains."""

    @lru_cache(maxsize=1)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng([plan.seed, 0, epoch]).permutation(plan.images)

    def load(step: int) -> Batch:
        epoch, number = divmod(step, plan.steps_per_epoch)
        positions = order(epoch)[number * plan.batch_size :][hardware.rank : plan.batch_size : plan.ranks].copy()
        batch = objective.load(positions, step, np.random.default_rng([plan.seed, 1, step, hardware.rank]))
        return to_device(batch, step / plan.steps, hardware)

    if not hardware.is_gpu:
        # Another thread would get OpenMP workers of its own. Once those outnumber the cores, every worker
        # sleeps between operations, and a step can take nearly twice as long.
        yield from map(load, range(start, plan.steps))
        return
    with ThreadPoolExecutor(1) as pool:
        coming = None
        for step in range(start, plan.steps):
            batch = coming.result() if coming else load(step)
            coming = pool.submit(load, step + 1) if step + 1 < plan.steps else None
            yield batch
