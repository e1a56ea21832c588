"""Frozen timm models: what a user would have without pretraining."""

import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from ststorm.config import Params
from ststorm.data.decode import store_side
from ststorm.data.decoding import decode_files, pixel_keys
from ststorm.data.store import Store, chunks
from ststorm.encoders.features import IMAGES_PER_SHARD
from ststorm.encoders.frozen import FrozenBackbone
from ststorm.encoders.plain import TimmEncoder
from ststorm.evaluation.stored import distinct, write_features, write_rows
from ststorm.hardware import Hardware


def embed_baselines(
    params: Params,
    stores: dict[int, Store],
    rows: np.ndarray,
    folder: Path,
    cache: Path,
    files: pd.DataFrame | None = None,
) -> dict[str, tuple[TimmEncoder, int]]:
    """Each model's usual vector and its style-pooled one, in a folder of its own.

    `stores` hold the images by size. At any other they are decoded from `files` (path and sha), which lack the stylized
    ones. Returns the encoder that gives each set, and its size.
    """
    hardware = Hardware.for_embedding(params.train)
    encoders: dict[str, tuple[TimmEncoder, int]] = {}
    for number, (model, name, size) in enumerate(params.baseline_models):
        plain, style_pooled = TimmEncoder(name, whole_patches=True, pretrained=True), TimmEncoder(name, True, True)
        style_pooled.backbone = plain.backbone
        frozen = FrozenBackbone(plain.backbone, size, hardware, cache)
        if files is None or size in stores:
            keys, needed = stores[size].keys, distinct(stores[size].keys, rows)
            frozen.encode(stores[size].take(needed))
        else:
            keys = pixel_keys(files.sha.tolist(), store_side(size), params.data.margins)
            needed = distinct(keys, rows[rows < len(files)])
            for part in chunks(needed[frozen.shards.lacking(keys[needed])], IMAGES_PER_SHARD):
                paths = files.path[part].tolist()
                with tempfile.TemporaryDirectory() as scratch:
                    frozen.encode(decode_files(paths, Path(scratch), store_side(size), params.data.margins).images)
        usual = re.sub(r"\W", "_", model)  # DVC reads a dot in a key as nesting
        pooled, names = frozen.shards.select(keys[needed]), [usual, f"{usual}_style_pooled"]
        for part in chunks(np.arange(len(needed)), IMAGES_PER_SHARD):
            vector, stages = frozen.split(pooled[part])
            features = dict(zip(names, (vector, torch.cat(stages, dim=1)), strict=True))
            write_features(folder / f"{number:03}", pooled.keys[part], features)
        write_rows(folder / f"{number:03}", keys, names)
        encoders |= {names[0]: (plain, size), names[1]: (style_pooled, size)}
    return encoders
