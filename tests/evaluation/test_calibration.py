import numpy as np
import pytest
import torch

from ststorm.evaluation.calibration import calibrate
from ststorm.evaluation.metrics import macro_f1_gain
from ststorm.evaluation.probes import fit_head
from tests.helpers import make_params


def test_confidence_in_a_rare_class_is_how_often_it_is_right():
    rng = np.random.default_rng(0)
    codes = (rng.random(9000) < 0.05).astype(int)
    features, names = torch.tensor(rng.normal(size=(9000, 4)) + codes[:, None]).float(), codes.astype(str)
    head = fit_head(features[:3000], [4], names[:3000], np.arange(3000), make_params().probe)

    def stated_and_true():
        logits = head(features[6000:])
        picked = logits.argmax(dim=1) == 1
        return head.probabilities(logits)[picked, 1].mean().item(), codes[6000:][picked].mean()

    stated, true = stated_and_true()
    assert stated > true + 0.2
    calibrate(head, features[3000:6000], names[3000:6000], names[:3000])
    assert stated_and_true() == (pytest.approx(true, abs=0.05), true)


def test_a_gain_is_clear_only_when_it_is_steady():
    truth = np.array(list("ab") * 200)
    flipped = lambda rows: np.where(np.isin(np.arange(400), rows), truth[::-1], truth)  # noqa: E731
    steady = macro_f1_gain(truth, flipped(range(100)), flipped(range(110)), np.arange(400))
    lucky = macro_f1_gain(truth, flipped(range(100)), flipped(range(200, 310)), np.arange(400))
    assert lucky["low"] < 0 < steady["low"]
    assert lucky["mean"] == pytest.approx(steady["mean"]) == pytest.approx(0.025)
