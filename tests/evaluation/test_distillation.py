import numpy as np
import pytest
import torch

from ststorm.data.batches import ImageSet
from ststorm.encoders.features import extract
from ststorm.encoders.plain import TimmEncoder
from ststorm.evaluation.distillation import distil, teachers_outputs
from ststorm.hardware import Hardware
from tests.helpers import make_params, stack


@pytest.mark.parametrize("is_published", [True, False])
def test_a_student_with_published_weights_starts_near_its_teacher(is_published):
    images, hardware = ImageSet(stack(range(96))), Hardware("cpu", "fp32")
    colours = torch.from_numpy(images.store.mean(axis=(1, 2))).float()  # the teacher's features
    torch.manual_seed(0)
    encoder = TimmEncoder("test_resnet", style_pooling=True)
    encoder.backbone.pretrained = is_published
    params = make_params({"compact.backbone": "test_resnet", "compact.epochs": 1, "compact.optimizer.lr": 1e-9})
    student, _ = distil(encoder, [], [colours], images, 32, params, hardware)
    wanted = teachers_outputs([], [colours], np.arange(96))
    error = (extract(student, [images], 32, hardware)["logits"] - wanted).square().mean()
    assert (error < 0.5) == is_published
