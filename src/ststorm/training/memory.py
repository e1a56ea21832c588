"""Running out of memory: saying what to lower, and finding a batch size that does not."""

import gc
import os
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import torch

from ststorm.config.training import LARGEST_BATCH, OptimizerParams
from ststorm.errors import InputError
from ststorm.hardware import Hardware
from ststorm.methods.base import Method
from ststorm.training.optimizer import make_optimizer
from ststorm.training.step import STEPS_BEFORE_CAPTURE, GraphedStep, Step, to_device

BATCH_SIZES = [LARGEST_BATCH >> halvings for halvings in range(LARGEST_BATCH.bit_length() - 1)]
HEADROOM = 1.25  # a trial's batch is this much larger, for the monitors
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class OutOfMemory(InputError):
    pass


@contextmanager
def within_memory(hardware: Hardware, setting: str) -> Iterator[None]:
    """Linux grants any request and later kills the process in silence, so on a CPU set a limit."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if sys.platform == "linux" and not hardware.is_gpu and before[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (_memory_bytes() + _untouched_bytes(), before[1]))
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error):
            raise OutOfMemory(f"out of memory on {hardware.name}: lower {setting} or data.image_size") from None
        raise
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def _memory_bytes() -> int:
    allowed = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else "max"
    return int(allowed) if allowed != "max" else os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _untouched_bytes() -> int:
    """Libraries reserve much that they never use, and the limit would count it."""
    _, resident, shared, _, _, reserved, _ = map(int, Path("/proc/self/statm").read_text().split())
    return max(0, reserved - resident + shared) * os.sysconf("SC_PAGE_SIZE")


def largest_batch(build: Callable[[], Method], optimizer: OptimizerParams, hardware: Hardware) -> int:
    """Of all ranks together. A trial changes queues and statistics, so it builds a method of its own."""
    for size in BATCH_SIZES[:-1]:
        gc.collect()  # the trial before
        with suppress(OutOfMemory), within_memory(hardware, "train.batch_size"):
            _try_a_step(build(), max(2, round(size * HEADROOM / hardware.ranks)), optimizer, hardware)
            return size
    return BATCH_SIZES[-1]


def _try_a_step(method: Method, size: int, settings: OptimizerParams, hardware: Hardware) -> None:
    """As training will take it: with the optimiser's state, and with a CUDA graph's own pool of memory."""
    batch = method.load(np.arange(min(size, len(method.data.images))), 0, np.random.default_rng(0))
    step, optimizer = (
        (GraphedStep if hardware.records_graphs else Step)(method.train(), hardware),
        make_optimizer(method, settings),
    )
    for _ in range(STEPS_BEFORE_CAPTURE + 2 if hardware.records_graphs else 2):
        step(to_device(batch, 1.0, hardware))
        step.update(optimizer)
