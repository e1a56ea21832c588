"""Guards for refactoring: each method trains as it did, and training helps."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import scale

from ststorm.data.augment import as_float, resize
from ststorm.sample import write_sample
from ststorm.training.freezing import frozen_copy
from ststorm.training.loop import fit
from tests.helpers import make_method
from tests.methods.curves import RUNS, STORED, loss_curves

# Five times the gap between a CPU with AVX-512 and one without. Muon magnifies rounding in whitened patches,
# and so does a ResNet-50's batch norm on tiny maps.
TOLERANCE, WIDER = 0.02, {"cpu/hygdl": 0.1, "paper-ststorm/ststorm": 0.1}
FIRST_STEP_TOLERANCE = 0.005


@pytest.mark.parametrize("run", RUNS)
def test_the_loss_curves_are_the_stored_ones(run):
    stored, found = json.loads(STORED.read_bytes())[run], loss_curves(run)
    assert found.keys() == stored.keys()
    for term, curve in stored.items():
        assert found[term][0] == pytest.approx(curve[0], rel=FIRST_STEP_TOLERANCE, abs=2e-4), term
        assert found[term] == pytest.approx(curve, rel=WIDER.get(run, TOLERANCE), abs=1e-3), term


@pytest.mark.slow
def test_pretraining_beats_the_untrained_encoder(tmp_path):
    write_sample(tmp_path, 512)
    table = pd.read_csv(tmp_path / "labels.csv")
    store = np.stack([Image.open(tmp_path / path) for path in table.image])
    others = ["adversarial", "style_tokens", "reconstruction", "patch_nce", "moco", "content_nce", "content_jepa"]
    settings = {f"loss.{term}": 0 for term in others} | {
        "data.image_size": 64,
        "train.epochs": 12,
        "train.batch_size": 32,
        "ststorm.style_crop": 0.5,
        "ststorm.style_widths": [24, 32, 32, 32, 32],
        "ststorm.token_dim": 32,
        "ststorm.optimizer.lr": 0.003,
    }
    method, plan, hardware = make_method(settings, store=store)

    def accuracy():
        encoder = frozen_copy(method.encoder, method.data.images, 64, hardware)
        with torch.no_grad():
            branches = encoder(resize(as_float(torch.from_numpy(store)), 64))
            features = branches["style" if "tokens" in branches else "content"]
        features, scores = scale(features.double()), []
        for draw in range(8):  # an eighth of the labels each
            known = np.arange(len(store)) % 8 == draw
            probe = RidgeClassifier(alpha=100).fit(features[known], table.object[known])
            scores.append(probe.score(features[~known], table.object[~known]))
        return np.mean(scores)

    untrained = accuracy()
    fit(method, plan, hardware)
    assert accuracy() > untrained + 0.08  # it gains about twice that
