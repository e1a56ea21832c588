"""Build a masked method's ViT from its params."""

from typing import Any

import numpy as np

from ststorm.config import MaskedRecipe, Params
from ststorm.config.baselines import IjepaParams, MaeParams
from ststorm.data.augment import as_float, resize
from ststorm.data.batches import ImageSet
from ststorm.encoders.plain import VitEncoder
from ststorm.encoders.pooled import PooledVit

PATCHES_TO_WHITEN = 30_000


def build_vit(
    kind: type[VitEncoder], params: Params, recipe: MaskedRecipe, images: ImageSet, **options: Any
) -> VitEncoder:
    shape = recipe.vit.model_dump()
    if params.model.backbone != "auto":  # a backbone that the user names is used whole
        shape |= {"width": None, "depth": None}
    if params.model.pretrained:  # published weights fix the width
        shape["width"] = None
    whitens = bool(recipe.whiten) and not params.model.pretrained
    shape["edges"] = whitens and bool(recipe.edges)
    encoder = kind(params.backbone, params.data.image_size, shape, params.model.pretrained, **options)
    if whitens:
        some = np.random.default_rng(0).permutation(len(images))[: 1 + PATCHES_TO_WHITEN // encoder.vit.side**2]
        encoder.vit.whiten(resize(as_float(images[some].cpu()), params.data.image_size))
    return encoder


def baseline_vit(params: Params, recipe: MaeParams | IjepaParams, images: ImageSet) -> VitEncoder:
    return build_vit(PooledVit if recipe.style_pooling else VitEncoder, params, recipe, images)
