"""Run by test_ranks.py under torchrun. Each rank prints what it found as one line of JSON."""

import json

import torch

from ststorm.training.cluster import Cluster
from ststorm.training.loop import fit
from ststorm.training.step import SharedStep, Step
from tests.helpers import first_batch, make_method, make_params

CASES = {
    "ststorm": {"ststorm.generated": 0.5, "loss.fft": 0.1, "loss.swd": 0.05},
    "hygdl": {"method": "hygdl"},
    "moco": {"method": "moco", "moco.crop": 1},
    "ijepa": {"method": "ijepa"},
    "mae": {"method": "mae", "mae.restyle": "bss"},
}


def flat(tensors):
    return torch.cat([tensor.flatten().double() for tensor in tensors])


def gaps(settings, cluster):
    """Between two ranks on half a batch each and one rank on all of it: losses, gradients, buffers."""
    outcomes = []
    for kind, rows in ((SharedStep, slice(cluster.rank, None, 2)), (Step, slice(None))):
        method, _, _ = make_method(settings)
        batch = {name: value[rows] if value.ndim else value for name, value in first_batch(method).items()}
        torch.manual_seed(0)
        losses = kind(method, cluster)(batch)
        gradients = flat(weight.grad for weight in method.parameters() if weight.grad is not None)
        outcomes.append([losses, gradients, flat(each for each in method.buffers() if each.is_floating_point())])
    return [float((shared - whole).norm() / whole.norm()) for shared, whole in zip(*outcomes, strict=True)]


def same_after_training(settings, cluster):
    method, plan, _ = make_method(settings | {"train.epochs": 2, "train.batch_size": 9}, count=21, hardware=cluster)
    before = flat(method.state_dict().values())
    fit(method, plan, cluster)
    after = flat(method.state_dict().values())
    return torch.equal(after, cluster.share(after)) and not torch.equal(after, before)


if __name__ == "__main__":
    cluster = Cluster(make_params({"train.device": "cpu", "train.precision": "fp32"}).train)
    found = {name: [gaps(case, cluster), same_after_training(case, cluster)] for name, case in CASES.items()}
    print(json.dumps(found) + "\n", end="", flush=True)
