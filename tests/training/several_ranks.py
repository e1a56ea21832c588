"""Run by test_ranks.py under torchrun. Each rank prints what it found as one line of JSON."""

import json

import torch

from ststorm.training.cluster import Cluster
from ststorm.training.loop import fit
from ststorm.training.step import SharedStep, Step
from tests.helpers import first_batch, make_method, make_params

CASES = {
    "ststorm": {"ststorm.generated": 0.125, "loss.fft": 0.1, "loss.swd": 0.05},  # the presets' share: one image a rank
    "hygdl": {"method": "hygdl"},
    "moco": {"method": "moco", "moco.crop": 1},
    "ijepa": {"method": "ijepa"},
    "mae": {"method": "mae", "mae.restyle": "bss"},
}


def flat(tensors):
    return torch.cat([tensor.flatten().double() for tensor in tensors])


def gaps(settings, cluster):
    """Between the ranks on their parts of a batch and one rank on all of it: losses, gradients, buffers."""
    outcomes = []
    for kind, rows in ((SharedStep, slice(cluster.rank, None, cluster.ranks)), (Step, slice(None))):
        method, _, _ = make_method(settings)
        batch = {name: value[rows] if value.ndim else value for name, value in first_batch(method, count=32).items()}
        step = kind(method, cluster)
        for _ in range(2):  # the second averages gradients only once
            torch.manual_seed(0)
            losses = step(batch)
        gradients = flat(weight.grad for weight in method.parameters() if weight.grad is not None)
        outcomes.append([losses, gradients, flat(each for each in method.buffers() if each.is_floating_point())])
    return [float((shared - whole).norm() / whole.norm()) for shared, whole in zip(*outcomes, strict=True)]


def same_after_training(settings, cluster):
    method, plan, _ = make_method(settings | {"train.epochs": 2, "train.batch_size": 33}, count=37, hardware=cluster)
    before = flat(method.state_dict().values())
    fit(method, plan, cluster)
    after = flat(method.state_dict().values())
    return torch.equal(after, cluster.share(after)) and not torch.equal(after, before)


def loaded(cluster):
    """How many images each rank loads for the generator, of a batch of 64."""
    method, _, _ = make_method({"ststorm.generated": 0.125})
    method.rank, method.ranks = cluster.rank, cluster.ranks
    return len(first_batch(method, count=64 // cluster.ranks)["references"])


if __name__ == "__main__":
    cluster = Cluster(make_params({"train.device": "cpu", "train.precision": "fp32"}).train)
    found = {name: [gaps(case, cluster), same_after_training(case, cluster)] for name, case in CASES.items()}
    print(json.dumps(found | {"generated": loaded(cluster)}) + "\n", end="", flush=True)
