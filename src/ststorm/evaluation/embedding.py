"""Run the trained encoder and its twin over the images that are probed."""

from pathlib import Path

import numpy as np
import torch

from ststorm.config import Params
from ststorm.data.batches import ImageSet
from ststorm.data.store import Store, chunks
from ststorm.encoders.base import BRANCHES, Encoder
from ststorm.encoders.features import IMAGES_PER_SHARD, extract, feature_sets
from ststorm.encoders.frozen import FrozenBackbone
from ststorm.encoders.ststorm import StormEncoder
from ststorm.encoders.tokens import TokenEncoder
from ststorm.encoders.weights import load_network, plain_weights
from ststorm.evaluation.stored import distinct, write_features, write_rows
from ststorm.hardware import Hardware
from ststorm.progress import track


@torch.no_grad()
def embed_twins(
    paths: dict[str, Path], images: Store, rows: np.ndarray, params: Params, folder: Path, cache_folder: Path
) -> None:
    """Each branch of each encoder, for some `rows`. `paths` maps the prefix of an encoder's names to its file."""
    hardware, size = Hardware.for_embedding(params.train), params.data.image_size
    encoders = {prefix: load_network(path) for prefix, path in paths.items()}
    needed, pooled = images.take(distinct(images.keys, rows)), None
    if _share_a_backbone(list(encoders.values())):
        frozen = FrozenBackbone(encoders[""].content, size, hardware, cache_folder)
        frozen.encode(needed)
        pooled = frozen.shards.select(needed.keys)
    parts = chunks(np.arange(len(needed)), IMAGES_PER_SHARD)
    for part in track(parts, len(parts), "embedding"):
        for prefix, encoder in encoders.items():
            if pooled is None:
                features = extract(encoder, [ImageSet(needed, part)], size, hardware)
            else:
                pyramid = encoder.pyramid()
                style = extract(pyramid, [ImageSet(needed, part)], size, hardware) if pyramid else {}
                features = encoder.combine(style, *frozen.split(pooled[part]))
            sets = feature_sets(features, params.probe.style_features, params.probe.token_weights)
            write_features(
                folder, needed.keys[part], {prefix + name: sets[name][0] for name in BRANCHES if name in sets}
            )
    write_rows(folder, images.keys, [prefix + name for prefix in encoders for name in BRANCHES])


def _share_a_backbone(encoders: list[Encoder]) -> bool:
    """Whether these are twins whose backbone training left alone, or one encoder on a frozen backbone."""
    if len(encoders) == 1:
        return isinstance(encoders[0], TokenEncoder)
    if not isinstance(encoders[0], StormEncoder | TokenEncoder):
        return False
    after, before = (plain_weights(encoder.get_submodule("content")) for encoder in encoders)
    return all(map(torch.equal, after.values(), before.values(), strict=True))
