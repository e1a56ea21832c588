"""Where lightly computes the same thing, the values agree."""

import os

import pytest
import torch
from torch.nn import functional as F

os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # else importing it calls its makers

from lightly.loss import DINOLoss, NegativeCosineSimilarity, NTXentLoss, vicreg_loss
from lightly.models.utils import normalize_mean_var

from ststorm.losses import alignment, contrastive, jepa, pixels

FIRST, SECOND = torch.randn(2, 12, 8, generator=torch.Generator().manual_seed(0))


def same(ours, theirs):
    return float(ours) == pytest.approx(float(theirs), rel=1e-4)


def test_moco_with_a_queue():
    queue, theirs = F.normalize(SECOND[1:]), NTXentLoss(0.2, memory_bank_size=(11, 8))
    theirs.memory_bank.bank = queue.clone()
    assert same(contrastive.moco_loss(FIRST[:1], SECOND[:1], queue, 0.2), theirs(FIRST[:1], SECOND[:1]))


def test_variance_and_covariance():
    assert same(jepa.variance_loss(FIRST[:, None]), vicreg_loss.variance_loss(FIRST))
    assert same(jepa.covariance_loss(FIRST[:, None]), vicreg_loss.covariance_loss(FIRST))


def test_distillation():
    assert same(alignment.distillation_loss(FIRST, SECOND), 2 + 2 * NegativeCosineSimilarity()(FIRST, SECOND))


def test_dino():
    theirs = DINOLoss(output_dim=8, warmup_teacher_temp_epochs=0)([SECOND, SECOND], [FIRST, FIRST])
    assert same(alignment.dino_loss(FIRST, SECOND, torch.zeros(8)), theirs)


def test_normalised_pixels():
    assert same(pixels.masked_patch_loss(FIRST, SECOND, True), F.mse_loss(FIRST, normalize_mean_var(SECOND)))
