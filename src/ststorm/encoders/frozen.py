"""A frozen backbone's features, kept by content, so that it never encodes one image twice."""

import hashlib
import inspect
from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor

from ststorm.data import augment
from ststorm.data.batches import ImageSet
from ststorm.data.store import Shards, Store, chunks
from ststorm.encoders.features import IMAGES_PER_SHARD, extract
from ststorm.encoders.plain import StagePooling
from ststorm.encoders.weights import plain_weights
from ststorm.hardware import Hardware
from ststorm.networks.backbone import Backbone
from ststorm.networks.statistics import mean_and_std
from ststorm.progress import track


class FrozenBackbone:
    def __init__(self, backbone: Backbone, size: int, hardware: Hardware, cache_folder: Path) -> None:
        width, maps = backbone.cpu().shapes(size)  # refuses a size that the model cannot take
        self.widths = [width, *(2 * channels for channels, *_ in maps)]
        self.encoder, self.size, self.hardware = StagePooling(backbone), size, hardware
        self.shards = Shards(cache_folder / _recipe(backbone, size, hardware))

    def encode(self, images: Store) -> None:
        """Those that the cache lacks."""
        parts = chunks(self.shards.lacking(images.keys), IMAGES_PER_SHARD)
        for rows in track(parts, len(parts), "encoding with the frozen backbone"):
            pooled = extract(self.encoder, [ImageSet(images, rows)], self.size, self.hardware)["pooled"]
            self.shards.append([(images.keys[rows], pooled.numpy())])

    def split(self, pooled: np.ndarray) -> tuple[Tensor, list[Tensor]]:
        """The cache's records as the backbone's own vector [images, dim], and each stage's means and deviations."""
        vector, *stages = torch.from_numpy(pooled).split(self.widths, dim=1)
        return vector, stages


def _recipe(backbone: Backbone, size: int, hardware: Hardware) -> str:
    """A name for all that decides the features, apart from the pixels."""
    settings = backbone.net.pretrained_cfg["architecture"], size, backbone.patch, hardware.precision, timm.__version__
    digest = hashlib.sha256(repr(settings).encode())
    for code in (Backbone, StagePooling, mean_and_std, augment):
        digest.update(Path(inspect.getfile(code)).read_bytes())
    for weights in plain_weights(backbone).values():
        digest.update(weights.numpy().tobytes())
    return digest.hexdigest()[:16]
