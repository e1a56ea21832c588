"""An encoder as it is saved."""

import copy

import numpy as np
import torch
from torch import nn

from ststorm.data.augment import as_float, resize
from ststorm.data.batches import ImageSet
from ststorm.encoders.base import Encoder
from ststorm.hardware import Hardware

CALIBRATION_IMAGES = 512


@torch.no_grad()
def frozen_copy[Frozen: Encoder](encoder: Frozen, images: ImageSet, size: int, hardware: Hardware) -> Frozen:
    """A copy whose batch norms hold the statistics of whole training images.

    Random layers have no statistics yet, and trained ones have those of small, jittered crops.
    Layers with published statistics keep them.
    """
    frozen = copy.deepcopy(encoder).train()
    norms = [net for net in frozen.modules() if isinstance(net, nn.BatchNorm1d | nn.BatchNorm2d) and net.training]
    frozen.eval()
    for norm in norms:
        norm.reset_running_stats()
        norm.momentum = None  # a plain average
        norm.train()
    sample = np.random.default_rng(0).permutation(len(images))[: CALIBRATION_IMAGES if norms else 0]
    with hardware.autocast():
        for positions in np.array_split(sample, max(1, len(sample) // 64)):
            if len(positions):
                frozen.learning()(resize(as_float(hardware.upload(images[positions])), size))
    return frozen.eval()
