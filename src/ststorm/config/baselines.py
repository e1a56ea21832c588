"""The baselines' settings. The defaults are their published recipes, at the sizes that the two papers compare."""

from typing import Literal

from ststorm.config.fields import BelowOne, Count, InnerShare, Positive, Share, SomeShare, setting
from ststorm.config.training import DecoderParams, MaskedRecipe, OptimizerParams, Recipe

POOLING = "Also give `style` features, pooled from each stage as ST-STORM's are"
VIT_POOLING = f"{POOLING}, and put the class token into `content`, as HyGDL does"


class MocoParams(Recipe):
    backbone: str = setting("resnet50", "A timm name")
    optimizer: OptimizerParams = OptimizerParams(name="lars", lr=0.019, betas=(0.9, 0.9), weight_decay=1e-6, warmup=0.1)
    crop: SomeShare = setting(1.0, "The side of a view, as a share of `data.image_size`")
    jitter: BelowOne = setting(0.4, "The range of brightness, contrast and saturation")
    hue: float = setting(0.1, "The largest turn of hue", ge=0, le=0.5)
    greyscale: Share = setting(0.2, "The share of views that are grey")
    solarize: Share = setting(0.2, "The share of second views that are solarized")
    momentum: BelowOne = setting(0.99, "The teacher's at the start; it rises to 1")
    temperature: Positive = setting(1.0, "Of InfoNCE")
    head_width: Count = setting(4096, "Of the projector and the predictor")
    style_pooling: bool = setting(False, POOLING)


class IjepaParams(MaskedRecipe):
    optimizer: OptimizerParams = OptimizerParams(lr=1e-4, warmup=0.1)
    decoder: DecoderParams = DecoderParams(width=384, depth=6)
    min_area: SomeShare = setting(0.3, "The smallest share of an image that a crop shows")
    momentum: BelowOne = setting(0.996, "The teacher's at the start; it rises to 1")
    style_pooling: bool = setting(False, VIT_POOLING)


class MaeParams(MaskedRecipe):
    optimizer: OptimizerParams = OptimizerParams(lr=7.5e-5)
    mask_ratio: InnerShare = setting(0.75, "The share of patches hidden")
    restyle: Literal["bss", "stylizer"] | None = setting(None, "Restyle inputs; `bss` is batch style standardisation")
    target: Literal["original", "stylized"] = setting("original", "What a restyled input is decoded to")
    style_pooling: bool = setting(False, VIT_POOLING)
