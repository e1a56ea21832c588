"""On a real GPU. `make gpu` runs these, and then the speed script."""

import contextlib

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

import ststorm
from ststorm.data.batches import ImageSet
from ststorm.hardware import Hardware
from ststorm.methods import METHODS
from ststorm.sample import write_sample
from ststorm.training import loop
from ststorm.training.checkpoint import Checkpoint
from ststorm.training.step import GraphedStep, Step, to_device
from tests.helpers import STAGES, first_batch, make_method, run_stages, tiny_weights

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
    pytest.mark.xdist_group("gpu"),
]


class CpuRandom(TorchFunctionMode):
    """Draw on the CPU, so that both devices get the same crops and masks."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func in (torch.rand, torch.randn):
            return func(*args, **kwargs | {"device": "cpu"}).to(kwargs.get("device", "cpu"))
        return func(*args, **kwargs)


def outcome(name, device, kind, steps, draws):
    """Losses and gradients."""
    hardware = Hardware(device, "fp32")
    method, _, _ = make_method({"method": name, "loss.fft": 0.1, "loss.swd": 0.05}, hardware=hardware)
    step, batch = kind(method, hardware), to_device(first_batch(method), 0.5, hardware)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False), draws:
        for number in range(steps):
            torch.manual_seed(number)
            losses = step(batch)
    return losses.cpu(), torch.cat([each.grad.flatten().cpu() for each in method.parameters() if each.grad is not None])


def gap(first, second):
    return max(float((a - b).norm() / a.norm()) for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("name", METHODS)
def test_a_step_agrees_with_the_cpus(name):
    assert gap(*(outcome(name, device, Step, 1, CpuRandom()) for device in ("cpu", "cuda"))) < 0.02


@pytest.mark.parametrize("name", METHODS)
def test_a_replayed_graph_agrees_with_eager_steps(name):
    assert gap(*(outcome(name, "cuda", kind, 6, contextlib.nullcontext()) for kind in (Step, GraphedStep))) < 0.02


@pytest.mark.parametrize("resident", [True, False])
def test_a_busy_gpu_gets_the_cpus_batches(resident, monkeypatch):
    def batches(device):
        method, plan, hardware = make_method({"train.epochs": 12}, hardware=Hardware(device))
        for batch in loop._batches(method, plan, 1, hardware):
            torch.cuda._sleep(10**7)  # so that uploads run ahead of the copies below
            yield {name: tensor.clone() for name, tensor in batch.items()}

    if not resident:
        monkeypatch.setattr(ImageSet, "move_if_it_fits", lambda *_: None)
    torch.testing.assert_close(list(batches("cuda")), list(batches("cpu")), rtol=0, atol=0, check_device=False)


@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_an_interrupted_run_resumes(precision, tmp_path, monkeypatch):
    def stop(record):
        if record["epoch"] == 5:
            raise KeyboardInterrupt

    def train(*callbacks, checkpoint=None):
        settings = {"train.epochs": 8, "train.batch_size": "auto"}
        return loop.fit(*make_method(settings, hardware=Hardware("cuda", precision)), callbacks, checkpoint)

    monkeypatch.setattr(Checkpoint, "is_due", lambda _: True)
    with pytest.raises(KeyboardInterrupt):
        train(stop, checkpoint=Checkpoint(tmp_path / "state.pt"))
    assert Checkpoint(tmp_path / "state.pt").load()["step"] == 4
    resumed, unbroken = train(checkpoint=Checkpoint(tmp_path / "state.pt"))[-1], train()[-1]
    assert resumed["reconstruction"] == pytest.approx(unbroken["reconstruction"], rel=0.05)


def test_the_default_pipeline_gives_models_that_answer_as_on_the_cpu(tmp_path):
    write_sample(tmp_path / "data", 200)
    tiny_weights(tmp_path / "weights")
    settings = {
        "preset": "gpu-pretrained",
        "train.device": "cuda",
        "train.devices": 1,
        "spots.size": 80,
        "finetune.epochs": 1,
    }
    settings |= {"baselines.models": ["test_resnet"], "compact.backbone": "test_resnet", "compact.epochs": 2}
    run_stages(tmp_path, settings, f"{STAGES.removesuffix('probe')} finetune probe compact transfer")
    for folder in ("model", "compact"):
        models = [ststorm.load(tmp_path / "outputs" / folder, device) for device in ("cpu", "cuda")]
        on_cpu, on_gpu = (model.predict(tmp_path / "data/images").weather for model in models)
        assert (on_cpu == on_gpu).mean() > 0.98
        assert np.isfinite(models[1].explain(tmp_path / "data/images/scene_0000.bmp")).all()
