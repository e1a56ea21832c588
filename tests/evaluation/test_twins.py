import copy

import torch

from ststorm.evaluation.twins import Twins
from tests.helpers import make_method


@torch.no_grad()
def test_twins_answer_as_each_would_and_run_an_unchanged_backbone_once():
    trained = make_method({"ststorm.backbone_statistics": True})[0].encoder.eval()
    twin, batches = copy.deepcopy(trained), torch.rand(2, 4, 3, 32, 32).unbind()
    trained.style.trunk.stages[0][0][0].weight.mul_(2)
    expected = [[encoder(images) for encoder in (trained, twin)] for images in batches]
    passes = []
    for encoder in (trained, twin):
        encoder.content.normalise.register_forward_hook(lambda *_: passes.append(1))
    twins = Twins(trained, twin)
    for images, each in zip(batches, expected, strict=True):
        found = twins(images)
        assert not torch.equal(found["0style"], found["1style"])
        assert all(torch.equal(found[f"{n}{name}"], own[name]) for n, own in enumerate(each) for name in own)
    assert len(passes) == len(batches)
