"""Turn the winning heads into a model that can be shipped."""

from typing import Any

import numpy as np
import pandas as pd

from ststorm.config import Params
from ststorm.data.decode import store_side
from ststorm.encoders.base import BRANCHES
from ststorm.encoders.features import FeatureSets, gather
from ststorm.encoders.spaces import FeatureSpace
from ststorm.evaluation.cross_validation import Selected
from ststorm.evaluation.spotting import hold_out_enough
from ststorm.inference.readout import Description, Readout


def assemble(
    params: Params, sets: FeatureSets, selected: dict[str, Selected], splits: pd.DataFrame, size: int, **facts: Any
) -> tuple[Description, Readout]:
    """`sets` are the features of the encoder that is saved, for images of this `size`."""
    train, validation = (np.flatnonzero((splits.split == name) & splits.sampled) for name in ("train", "validation"))
    train, validation = hold_out_enough(train, validation)
    tasks = [
        {"name": task, "features": own.features, "screen": own.screen, **own.head.spec}
        for task, own in selected.items()
    ]
    spaces = {
        name: FeatureSpace.fit(gather(sets[name], train), gather(sets[name], validation if len(validation) else train))
        for name in BRANCHES
        if name in sets
    }
    description = {
        "image_size": size,
        "stored_side": store_side(size),
        "margins": params.data.margins,
        "style_features": params.probe.style_features,
        "token_weights": params.probe.token_weights,
        "spaces": {name: tuple(space.axes.shape) for name, space in spaces.items()},
        "tasks": tasks,
    }
    return Description.model_validate(description | facts), Readout([own.head for own in selected.values()], spaces)
