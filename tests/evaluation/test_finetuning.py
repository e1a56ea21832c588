import numpy as np
import torch

from ststorm.data.batches import ImageSet
from ststorm.encoders.features import extract
from ststorm.evaluation.finetuning import finetune, rank_images
from ststorm.training.loop import Plan
from tests.helpers import make_method, make_params, stack


def test_fine_tuning_moves_both_branches_and_its_head_can_be_saved():
    method, _, hardware = make_method()
    store, names = stack(range(64)), np.array(["bright", "dark"] * 32)
    store[1::2] //= 3
    weights = method.encoder.style.trunk.stages[0][0][0].weight, next(method.encoder.content.parameters())
    before, params = [each.clone() for each in weights], make_params()
    plan = Plan(48, 12, 16, params.finetune.optimizer, seed=0)
    classifier, classes = finetune(method.encoder, ImageSet(store[:48]), names[:48], 32, plan, params.probe, hardware)
    assert (rank_images(classifier, classes, ImageSet(store[48:]), 32, hardware)[:, 0] == names[48:]).all()
    assert not any(map(torch.equal, before, weights, strict=True))
    found = extract(classifier, [ImageSet(store[48:])], 32, hardware)
    assert torch.allclose(classifier.as_head(classes)(found["features"]), found["logits"], atol=1e-4)
