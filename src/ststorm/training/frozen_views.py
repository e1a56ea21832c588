"""Pretrain ST-STORM on a frozen backbone: encode each view once, and solve both branches from the features."""

import inspect
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor

from ststorm.config import Params
from ststorm.data.augment import as_float, as_stored, random_crop, recolour, resize
from ststorm.data.batches import ImageSet, TrainingSet
from ststorm.data.splits import uniform
from ststorm.data.store import Store, derive_keys, spilled
from ststorm.encoders.features import extract
from ststorm.encoders.frozen import FrozenBackbone
from ststorm.encoders.ststorm import StormEncoder
from ststorm.encoders.tokens import Projection, TokenEncoder
from ststorm.hardware import Hardware
from ststorm.methods.base import PICTURES
from ststorm.methods.ststorm.closed_form import LinearBranch
from ststorm.networks.backbone import Backbone

IMAGES_PER_PAIR = 3  # whole images also give the principal axes, and are embedded later anyway
VIEW_SIDE, MIN_AREA, JITTER = 0.66, 0.3, 0.3  # a typical view then has about its image's magnification
PYRAMID_WEIGHT = 0.5  # against the backbone's statistics


@dataclass
class Solved:
    twin: TokenEncoder  # it keeps the same principal axes, and has learned nothing from views
    trained: TokenEncoder
    errors: dict[str, float]  # how far views still move each trained branch, by the name of its loss
    pictures: dict[str, np.ndarray]
    views: int


@torch.no_grad()
def solve_branches(
    params: Params, data: TrainingSet, pyramids: list[StormEncoder], hardware: Hardware, cache: Path
) -> Solved:
    """`pyramids` is empty, or holds the encoder before and after its pyramid was trained."""
    recipe, loss, size = params.ststorm, params.loss, params.data.image_size
    view_size = max(32, round(VIEW_SIDE * size))
    backbone = Backbone(params.backbone, pretrained=True, whole_patches=True)
    before, after = pyramids or (None, None)

    def encode(pixels: Store, side: int, holder: StormEncoder | None = None) -> tuple[list[Tensor], list[Tensor]]:
        """What the style branch reads, and what the content branch does."""
        frozen = FrozenBackbone(backbone, side, hardware, cache)
        frozen.encode(pixels)
        vector, stages = frozen.split(frozen.shards.select(pixels.keys)[:])
        extra = [extract(holder.pyramid(), [ImageSet(pixels)], side, hardware)["style"]] if holder else []
        return stages + extra, [vector]

    # The order follows each image's own hash, so that adding images leaves most cached views in use.
    images, stylized = (cast(Store, each.store).take(each.rows) for each in (data.images, data.views))
    sample = uniform(images.keys, "frozen").argsort()[: IMAGES_PER_PAIR * recipe.pairs]
    pairs = min(recipe.pairs, max(1, params.train.epochs) * len(sample))
    epochs, places = np.divmod(np.arange(pairs), len(sample))
    whole = images.take(sample)
    restyled = stylized.take(epochs * len(images) % len(stylized) + sample[places])

    statistics, vectors = encode(whole, size, before)
    gains = [1.0] * (len(statistics) - 1) + [PYRAMID_WEIGHT if before else 1.0]
    style = LinearBranch(statistics, gains, recipe.token_dim)
    content = LinearBranch(vectors, [1.0], recipe.token_dim)
    twin = _assemble(params.backbone, backbone, style.projection(), content.projection(), before)
    if after:
        style = LinearBranch(encode(whole, size, after)[0], gains, recipe.token_dim)

    errors = {}
    with (
        _views(whole.take(places), epochs, view_size, JITTER, params.seed) as jittered,
        _views(restyled, epochs, view_size, 0.0, params.seed) as positives,
    ):
        if params.train.epochs and loss.jepa:
            weights = loss.jepa * loss.jepa_mse, loss.jepa * loss.jepa_variance
            errors["jepa"] = style.solve(encode(jittered, view_size, after)[0], places, *weights)
        if params.train.epochs and loss.moco:
            errors["moco"] = content.solve(encode(positives, view_size)[1], places, loss.moco, loss.moco)
        rows = {"source": whole, "style view": jittered, "content view": positives}
        shown = {name: as_float(torch.from_numpy(row[:PICTURES])) for name, row in rows.items()}
    pictures = {name: as_stored(resize(row, size)).numpy() for name, row in shown.items()}
    trained = _assemble(params.backbone, backbone, style.projection(), content.projection(), after)
    return Solved(twin, trained, errors, pictures, views=pairs * len(errors))


@contextmanager
def _views(images: Store, epochs: np.ndarray, size: int, jitter: float, seed: int) -> Iterator[Store]:
    """A crop of each image. Its key decides its random draws, so its features can be cached."""
    recipe = f"{inspect.getsource(_views)} {size} {MIN_AREA} {jitter} {seed}"
    keys = derive_keys(recipe, images.keys, map(str, epochs))

    def view(row: int) -> np.ndarray:
        torch.default_generator.manual_seed(zlib.crc32(keys[row]))
        cropped = random_crop(as_float(torch.from_numpy(images[[row]])), size, MIN_AREA)
        return as_stored(recolour(cropped, jitter)).numpy()

    with spilled(map(view, range(len(images)))) as made:
        yield replace(made, keys=keys)


def _assemble(
    name: str, backbone: Backbone, style: Projection, content: Projection, holder: StormEncoder | None
) -> TokenEncoder:
    encoder = TokenEncoder(name, style.spec, content.spec)
    encoder.content, encoder.to_tokens, encoder.to_content = backbone, style, content
    if holder:
        encoder.style = holder.style
        encoder.spec |= {key: holder.spec[key] for key in ("pyramid", "extra_statistics")}
    return encoder.eval()
