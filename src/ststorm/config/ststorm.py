"""ST-STORM's settings. The paper gives no weights or sizes, so the defaults are its authors' settings."""

from typing import Literal

from ststorm.config.fields import BelowOne, Count, FiveCounts, Positive, Section, Share, SomeShare, Weight, setting
from ststorm.config.training import OptimizerParams, Recipe

GENERATOR_TERMS = ("adversarial", "style_tokens", "reconstruction", "patch_nce", "fft", "swd")


class StStormLosses(Section):
    jepa: Weight = setting(0.15, "ST-STORM: multiplies the whole of Style-JEPA, which is the next five")
    jepa_mse: Weight = setting(1.0, "Squared error of the hidden tokens, eq. 21")
    jepa_contrast: Weight = setting(0.0, "InfoNCE of the hidden tokens across the batch")
    jepa_views: Weight = setting(0.0, "InfoNCE between the student's and the teacher's tokens")
    jepa_variance: Weight = setting(0.05, "Keeps each token dimension spread out")
    jepa_covariance: Weight = setting(0.05, "Keeps token dimensions uncorrelated")
    adversarial: Weight = setting(1.0, "PatchGAN, eq. 17 and 18. With it and the next five at 0, no generator runs")
    style_tokens: Weight = setting(50.0, "Token consistency, eq. 19")
    reconstruction: Weight = setting(1.0, "Restoring a stylized image, eq. 16")
    patch_nce: Weight = setting(0.2, "PatchNCE, eq. 26")
    fft: Weight = setting(0.0, "Log-amplitude distance, eq. 35 and 36")
    swd: Weight = setting(0.0, "Sliced Wasserstein distance, eq. 34")
    moco: Weight = setting(1.0, "MoCo with stylized positives, eq. 22")
    content_nce: Weight = setting(0.2, "ContentNCE, eq. 33")
    content_jepa: Weight = setting(0.15, "ContentJEPA, eq. 33")


class StStormParams(Recipe):
    backbone: str = setting("resnet50", "The content branch, by its timm name")
    frozen: bool = setting(False, "With pretrained weights: keep them, and solve both branches from encoded views")
    pairs: int = setting(1000, "If frozen: the most pairs of views. Until then, an epoch adds one for each image", ge=8)
    pyramid: bool = setting(False, "If frozen: train the style pyramid too, as any of the generator's terms does")
    optimizer: OptimizerParams = OptimizerParams(lr=2e-4, betas=(0.5, 0.999), weight_decay=0, warmup=0)
    style_backbone: str | None = setting(None, "A timm network with five scales, in place of the style pyramid")
    style_widths: FiveCounts = setting([64, 128, 256, 512, 512], "The pyramid's channels at each scale")
    style_depths: FiveCounts = setting([1, 1, 1, 3, 4], "Its convolutions at each scale")
    extra_statistics: bool = setting(False, "Style also holds each map's peaks, and its means at half the size")
    backbone_statistics: bool = setting(False, "Style also pools the content backbone's stages, all but the deepest")
    token_dim: int = setting(256, "The width of a style token", ge=8, multiple_of=4)
    style_crop: SomeShare = setting(1.0, "The side of a style view, as a share of `data.image_size`")
    content_crop: SomeShare = setting(1.0, "The same for a content view")
    min_area: SomeShare = setting(0.5, "The smallest share of an image that a style view shows")
    jitter: BelowOne = setting(0.0, "The range of brightness, contrast and saturation")
    momentum: BelowOne = setting(0.999, "Of both teachers")
    unet_widths: FiveCounts = setting([64, 128, 256, 512, 512], "The generator's channels")
    critic_widths: list[Count] = setting([64, 128, 256, 512], "PatchGAN's channels", min_length=1, max_length=5)
    gan: Literal["hinge", "lsgan"] = setting("hinge", "The adversarial loss")
    generated: SomeShare = setting(1.0, "The share of each batch that goes through the generator")
    map_grid: Count = setting(8, "Style maps are pooled to this side before SPADE, so that shapes cannot leak")
    round_steps: Count = setting(500, "Steps before source and target pseudo-domains rotate")
    cached: Share = setting(0.0, "The share of the images to restore that are cached views; 0 uses none anywhere")
    bank: Share = setting(0.5, "The share of references that come from the style bank")
    mixing: Share = setting(0.3, "The most that a second reference weighs")
    spectral: Share = setting(0.5, "The strongest amplitude swap")
    replay: float = setting(0.25, "The share of the images to restore that come from earlier steps", ge=0, le=0.5)
    replay_size: Count = setting(64, "The replay buffer's length")
    queue: Count = setting(6000, "The length of MoCo's queue")
    temperature: Positive = setting(0.2, "Of InfoNCE")
    patches: int = setting(100, "PatchNCE's places in each layer", ge=2)
