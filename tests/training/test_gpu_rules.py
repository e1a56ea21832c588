"""What a GPU, and a CUDA graph, would not allow, checked on a device that holds no data.

It cannot show faults of graph capture itself, of NCCL, of memory or of fused optimisers: test_cuda.py does.
"""

import contextlib

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ststorm.data.batches import ImageSet
from ststorm.encoders.base import PATCHES
from ststorm.encoders.plain import TimmEncoder
from ststorm.encoders.tokens import TokenEncoder
from ststorm.evaluation.classifier import Classifier
from ststorm.evaluation.distillation import Distillation
from ststorm.evaluation.finetuning import Supervised
from ststorm.methods import METHODS
from ststorm.methods.base import Objective
from tests.helpers import first_batch, make_method, make_params, stack

DEVICE = torch.device("lazy")  # a fake `cuda` has no backward pass, and `meta` lets CPU operands through


class BrokenRule(Exception):
    pass


class OnTheDeviceAlone(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name, operands = str(function), tree_leaves((args, kwargs))
        if (
            any(isinstance(each, torch.Tensor) and each.is_cpu and each.ndim for each in operands)
            or "lift_fresh" in name
        ):
            raise BrokenRule(f"{name} takes data from the host")
        if "_local_scalar_dense" in name or (kwargs or {}).get("device") == torch.device("cpu"):
            raise BrokenRule(f"{name} reads data back")
        if "aten.index." in name and any(getattr(each, "dtype", None) == torch.bool for each in operands):
            raise BrokenRule(f"{name} gives a shape that depends on data")
        return function(*args, **kwargs or {})


@contextlib.contextmanager
def on_fake_device(net, batch):
    """Yields the batch there."""
    with FakeTensorMode(), pytest.MonkeyPatch.context() as patch:

        def moved(tensor):
            return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=DEVICE)

        for module in net.modules():
            for name, weight in module._parameters.items():
                if weight is not None:
                    module._parameters[name] = torch.nn.Parameter(moved(weight), weight.requires_grad)
            module._buffers = {name: each if each is None else moved(each) for name, each in module._buffers.items()}
        patch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
        batch = {name: moved(value) for name, value in batch.items()}
        with OnTheDeviceAlone():
            yield batch


def take_a_step(objective):
    with on_fake_device(objective.train(), first_batch(objective)) as batch:
        for part in objective.parts(batch):
            torch.stack([loss.float() for loss in part.values()]).sum().backward()
        objective.after_step(0.5)
    return [weight.grad.device for weight in objective.parameters() if weight.grad is not None]


def classifier():
    return Classifier(TimmEncoder("test_resnet"), 5, 32, make_params().probe)


OBJECTIVES = {name: lambda name=name: make_method({"method": name})[0] for name in METHODS} | {
    "every ST-STORM loss": lambda: make_method({"loss.fft": 0.1, "loss.swd": 0.05})[0],
    "fine-tuning": lambda: Supervised(classifier(), ImageSet(stack(range(16))), torch.arange(16) % 5, 32),
    "distillation": lambda: Distillation(
        classifier(), ImageSet(stack(range(16))), torch.ones(16, 5), [slice(0, 2)], 32
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OBJECTIVES)
def test_a_training_step_stays_on_the_device(name):
    assert {device.type for device in take_a_step(OBJECTIVES[name]())} == {DEVICE.type}


@pytest.mark.slow
@pytest.mark.parametrize("name", [*METHODS, "frozen"])
def test_embedding_and_patches_stay_on_the_device(name):
    if name == "frozen":
        width, maps = TimmEncoder("test_resnet").backbone.shapes(32)
        encoder = TokenEncoder(
            "test_resnet", {"widths": [2 * each[0] for each in maps], "dim": 8}, {"widths": [width], "dim": 8}
        )
    else:
        encoder = make_method({"method": name})[0].encoder
    with torch.no_grad(), on_fake_device(encoder.eval(), {"images": torch.ones(2, 3, 32, 32)}) as batch:
        features = encoder(batch["images"], ["style", "content", PATCHES])
    assert {each.device.type for each in features.values()} == {DEVICE.type}


ON_THE_HOST = torch.ones(4)
FAULTS = {
    "item": lambda values: values * values.sum().item(),
    "branch": lambda values: values if values.sum() > 0 else -values,
    "mask": lambda values: values[values > 0],
    "host operand": lambda values: values * ON_THE_HOST,
    "list index": lambda values: values[[0, 2]],
    "new tensor": lambda values: values * torch.tensor([1.0, 2, 3, 4], device=values.device),
    "upload": lambda values: values * torch.from_numpy(np.ones(4, np.float32)).to(values.device),
    "download": lambda values: values.cpu(),
}


class Faulty(Objective):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.weight = fault, torch.nn.Parameter(torch.ones(4))

    def load(self, *_):
        return {}

    def forward(self, batch):
        return {"loss": self.fault(self.weight).sum()}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault):
    assert take_a_step(Faulty(torch.square))
    with pytest.raises(BrokenRule):
        take_a_step(Faulty(FAULTS[fault]))
