"""Turn the winning heads into a model that can be shipped."""

import numpy as np

from ststorm.config import Params
from ststorm.data.decode import store_side
from ststorm.evaluation.calibration import calibrate
from ststorm.evaluation.features import FeatureSets, gather
from ststorm.evaluation.protocol import Benchmark
from ststorm.evaluation.spaces import FeatureSpace
from ststorm.inference.saved import Description, Readout, Task
from ststorm.methods.base import BRANCHES
from ststorm.networks.heads import Head

MIN_HELD_OUT = 100  # with fewer, their 99th percentile is mostly luck


def assemble(
    params: Params, sets: FeatureSets, winners: dict[str, tuple[str, Head]], benchmark: Benchmark, **facts: str
) -> tuple[Description, Readout]:
    """`winners` maps a task to its feature set's name and head. No test image is used."""
    train, validation = (np.flatnonzero(benchmark.splits.split == name) for name in ("train", "validation"))
    tasks = []
    for task, (name, head) in winners.items():
        names = benchmark.names(task)
        calibrate(head, gather(sets[name], validation), names[validation], names[train])
        tasks.append(Task.model_validate({"name": task, "features": name, **head.spec}))
    if len(validation) < MIN_HELD_OUT and len(train) >= 10:
        train, validation = np.delete(train, np.s_[::5]), np.concatenate([validation, train[::5]])
    spaces = {
        name: FeatureSpace.fit(gather(sets[name], train), gather(sets[name], validation if len(validation) else train))
        for name in BRANCHES
        if name in sets
    }
    description = {
        "image_size": params.data.image_size,
        "stored_side": store_side(params.data.image_size),
        "margins": params.data.margins,
        "style_features": params.probe.style_features,
        "token_weights": params.probe.token_weights,
        "spaces": {name: tuple(space.axes.shape) for name, space in spaces.items()},
        "tasks": tasks,
    }
    return Description.model_validate(description | facts), Readout([head for _, head in winners.values()], spaces)
