import numpy as np
import pytest
import torch

from ststorm.evaluation.calibration import calibrate
from ststorm.evaluation.probes import fit_head
from tests.helpers import make_params


def test_confidence_in_a_rare_class_is_how_often_it_is_right():
    rng = np.random.default_rng(0)
    codes = (rng.random(9000) < 0.05).astype(int)
    features, names = torch.tensor(rng.normal(size=(9000, 4)) + codes[:, None]).float(), codes.astype(str)
    head = fit_head([features], np.arange(3000), names[:3000], np.arange(3000), make_params().probe)

    def stated_and_true():
        logits = head(features[6000:])
        picked = logits.argmax(dim=1) == 1
        return head.probabilities(logits)[picked, 1].mean().item(), codes[6000:][picked].mean()

    stated, true = stated_and_true()
    assert stated > true + 0.2
    calibrate(head, head(features[3000:6000]), names[3000:6000])
    assert stated_and_true() == (pytest.approx(true, abs=0.05), true)
