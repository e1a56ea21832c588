"""Frozen features of stored images, and the named sets of them that get probed."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ststorm.data.augment import as_float, resize
from ststorm.data.batches import ImageSet
from ststorm.data.store import chunks
from ststorm.encoders.base import BRANCHES, Encoder, Features
from ststorm.hardware import Hardware
from ststorm.progress import track

IMAGES_PER_SHARD = 2048
FeatureSets = dict[str, list[Any]]  # a tensor or a store [images, dim], or style then content for fusion


@torch.no_grad()
def extract(
    encoder: Encoder, image_sets: list[ImageSet], size: int, hardware: Hardware, branches: Collection[str] = BRANCHES
) -> Features:
    """Float32 features on the CPU, for every image of each set in turn."""
    hardware.place(encoder).eval()
    parts = [
        (image_set, part)
        for image_set in image_sets
        for part in chunks(np.arange(len(image_set)), batch_size(size, hardware))
    ]
    features: Features = {}
    done, total = 0, sum(map(len, image_sets))
    with hardware.autocast():  # around every batch, so that weights are cast once
        for image_set, part in track(parts, len(parts), "embedding"):
            images = resize(as_float(hardware.upload(image_set[part])), size)
            for name, block in hardware.encode(encoder, images, branches).items():
                if name not in features:
                    features[name] = torch.empty(total, *block.shape[1:])
                features[name][done : done + len(part)] = block
            done += len(part)
    return features


def batch_size(size: int, hardware: Hardware) -> int:
    return hardware.gpus * max(1, 2 ** (23 if hardware.is_gpu else 18) // size**2)


def feature_sets(features: Features, style_features: str, token_weights: list[float], prefix: str = "") -> FeatureSets:
    sets = {name: [features[name]] for name in BRANCHES if name in features}
    if "tokens" in features and style_features != "statistics":
        sets["style"] = [combine_tokens(features["tokens"], style_features, token_weights)]
    if len(sets) == 2:
        sets["fused"] = sets["style"] + sets["content"]
    return {prefix + name: parts for name, parts in sets.items()}


def with_spots(sets: FeatureSets, spots: Any) -> FeatureSets:
    """Also `spots` alone, and beside the features of the whole picture, if there are any."""
    whole = sets.get("fused", sets.get("content"))
    return sets | {"spots": [spots]} | ({"fused_spots": [*whole, spots]} if whole else {})


def combine_tokens(tokens: Tensor, recipe: str, weights: list[float]) -> Tensor:
    """[batch, 6, dim] to [batch, features], by eq. 27 to 30."""
    match recipe:
        case "global":
            return tokens[:, -1]
        case "concat":
            return tokens.flip(1).flatten(1)
        case "mean":
            return tokens.mean(dim=1)
        case "weighted":
            return (tokens * tokens.new_tensor(weights)[:, None]).sum(dim=1)
    raise ValueError(f"unknown token recipe {recipe!r}")


def gather(parts: list[Any], rows: np.ndarray) -> Tensor:
    """[rows, dim], with the parts side by side."""
    gathered = torch.empty(len(rows), sum(part.shape[1] for part in parts))
    # A block at a time, so that they are not held twice.
    for block, own in zip(gathered.split(IMAGES_PER_SHARD), chunks(rows, IMAGES_PER_SHARD), strict=False):
        torch.cat([torch.as_tensor(part[own]) for part in parts], dim=1, out=block)
    return gathered


def scaling(features: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and spread. The floor stops a nearly dead unit from blowing up on a new image."""
    spread = features.std(dim=0, correction=0)
    return features.mean(dim=0), spread + 0.05 * spread.mean() + 1e-8


def principal_space(features: Tensor, count: int) -> Tensor:
    """[width, up to `count`]: orthonormal axes that hold most of centred `features` [images, width]."""
    if features.shape[1] <= count:
        return torch.eye(features.shape[1])
    torch.manual_seed(0)
    return torch.svd_lowrank(features, min(count, len(features)), niter=1)[2]


def effective_rank(features: Tensor) -> float:
    """The exponential of the entropy of the singular values; 1 means collapse."""
    values = torch.linalg.svdvals(features - features.mean(dim=0))
    return torch.special.entr(values / values.sum().clamp(min=1e-12)).sum().exp().item()
