"""One forward and backward pass. On one GPU it is recorded once and replayed as a CUDA graph."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import count

import torch
from torch import Tensor, nn

from ststorm.data.batches import Batch
from ststorm.data.ranks import JoinedBatch
from ststorm.hardware import Hardware
from ststorm.methods.base import Losses, Objective
from ststorm.training.cluster import Cluster
from ststorm.training.joined_norms import JoinedNorms

STEPS_BEFORE_CAPTURE = 3  # cuDNN chooses its kernels, and compilation happens, during these


def to_device(loaded: Batch, progress: float, hardware: Hardware) -> Batch:
    """What `Objective.load` gave, as its `forward` takes it."""
    return {name: hardware.upload(tensor) for name, tensor in (loaded | {"progress": torch.tensor(progress)}).items()}


class _NextPart(nn.Module):
    """The objective's next group of losses as a module's forward pass, which is what DDP wraps."""

    def __init__(self, objective: Objective) -> None:
        super().__init__()
        self.objective = objective
        self.parts: Iterator[Losses] = iter([])

    def forward(self) -> tuple[Tensor, Losses]:
        """Their weighted sum, and their values."""
        part = next(self.parts)
        total = torch.stack([loss.float() * self.objective.weights[name] for name, loss in part.items()]).sum()
        return total, {name: loss.detach().float() for name, loss in part.items()}


class Step:
    """Leaves gradients on the weights, times the `scaler`'s scale; returns the losses in the order of their weights."""

    def __init__(self, objective: Objective, hardware: Hardware) -> None:
        self.objective, self.hardware, self.next_part = objective, hardware, _NextPart(objective)
        self.scaler = torch.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16")

    def __call__(self, batch: Batch) -> Tensor:
        self.objective.zero_grad()
        self.next_part.parts, losses = self.objective.parts(batch), dict[str, Tensor]()
        for number in count(1):
            with self.around_part(number):
                total, part = self.forward()
                self.scaler.scale(total).backward()
            losses |= part
            if len(losses) == len(self.objective.weights):
                self.part_count = number
                break
        self.next_part.parts = iter([])  # which frees what the last part held
        return torch.stack([losses[name] for name in self.objective.weights])

    def forward(self) -> tuple[Tensor, Losses]:
        with self.hardware.autocast():
            return self.next_part()

    def around_part(self, number: int) -> AbstractContextManager:
        return nullcontext()

    def update(self, optimizer: torch.optim.Optimizer) -> None:
        """In fp16, a step whose gradients overflow is skipped."""
        with self.hardware.autocast():  # for Muon's matrix products
            self.scaler.step(optimizer)
        self.scaler.update()


class SharedStep(Step):
    """Each rank ends with the losses and gradients of the joined batch."""

    def __init__(self, objective: Objective, hardware: Cluster) -> None:
        super().__init__(objective, hardware)
        self.fabric, self.part_count = hardware.fabric, 0
        self.ddp = self.fabric.setup_module(self.next_part, move_to_device=False)
        self.norms = JoinedNorms(objective, hardware.is_gpu)

    def __call__(self, batch: Batch) -> Tensor:
        return self.fabric.strategy.all_reduce(super().__call__(batch), reduce_op="mean")

    def forward(self) -> tuple[Tensor, Losses]:
        with self.hardware.autocast(), JoinedBatch(), self.norms.in_place():
            return self.ddp()

    def around_part(self, number: int) -> AbstractContextManager:
        """Gradients are averaged after the last part; in the first step, which counts the parts, after each."""
        return self.fabric.no_backward_sync(self.ddp, enabled=number < self.part_count)


class GraphedStep(Step):
    """Small networks would otherwise leave the GPU waiting for Python to launch each kernel."""

    def __init__(self, objective: Objective, hardware: Hardware) -> None:
        super().__init__(objective, hardware)
        self.stream = torch.cuda.Stream()
        self.graph = torch.cuda.CUDAGraph()
        self.calls = 0

    def __call__(self, batch: Batch) -> Tensor:
        self.calls += 1
        if self.calls <= STEPS_BEFORE_CAPTURE:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                losses = super().__call__(batch)
            torch.cuda.synchronize()
            return losses
        if self.calls == STEPS_BEFORE_CAPTURE + 1:
            self.inputs = {name: tensor.clone() for name, tensor in batch.items()}
            self.objective.zero_grad()
            with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
                self.losses = super().__call__(self.inputs)
        for name, tensor in batch.items():
            self.inputs[name].copy_(tensor)
        self.graph.replay()
        return self.losses


def make_step(objective: Objective, hardware: Hardware) -> Step:
    if isinstance(hardware, Cluster):
        return SharedStep(objective, hardware)
    return (GraphedStep if hardware.records_graphs else Step)(objective, hardware)
