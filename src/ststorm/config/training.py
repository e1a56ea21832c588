"""Settings that every method shares."""

from typing import Annotated, Literal

from pydantic import Field

from ststorm.config.fields import BelowOne, Count, Positive, Section, SomeShare, Weight, Whole, setting

LARGEST_BATCH = 256  # that `auto` takes


class ModelParams(Section):
    backbone: str = setting("auto", "A timm name, used whole; `auto` takes the `backbone` of the method's section")
    pretrained: bool = setting(False, "Start from timm's weights, whose batch-norm statistics stay as published")
    pretrained_lr: Weight = setting(0.1, "Multiplies the learning rate of pretrained weights")


class TrainParams(Section):
    epochs: Whole = setting(100, "0 scores the encoder as it starts")
    batch_size: Annotated[int, Field(ge=2)] | Literal["auto"] = setting(
        8, "Of all ranks together; `auto` takes the largest power of two up to 256 that fits in memory"
    )
    device: Literal["auto", "cpu", "cuda"] = setting("auto", "`auto` takes a GPU if there is one")
    devices: Count = setting(1, "GPUs, or CPU processes, on this machine; embedding uses as many GPUs")
    precision: Literal["auto", "bf16", "fp16", "fp32"] = setting(
        "auto", "`auto` takes bf16 where the hardware has it, and fp16 on other GPUs"
    )
    cuda_graphs: bool = setting(True, "On one GPU, record a step once and replay it")
    compile: bool = setting(False, "`torch.compile`, which needs a C++ compiler and takes minutes to start")
    snapshots: Whole = setting(0, "Encoders kept through training, for the shortcut curve")
    stylized: bool = setting(False, "Pretrain on the cached views in place of the images")


class OptimizerParams(Section):
    name: Literal["adamw", "muon", "lars"] = setting("adamw", "Muon steps matrices, and leaves the rest to AdamW")
    lr: Positive = setting(..., "The peak learning rate")
    betas: tuple[BelowOne, BelowOne] = setting((0.9, 0.95), "LARS takes the first as its momentum")
    weight_decay: Weight = setting(0.05, "Of matrices alone")
    warmup: BelowOne = setting(0.05, "The share of training in which the rate rises; a cosine follows")


class Recipe(Section):
    """What every method's section holds."""

    backbone: str
    optimizer: OptimizerParams


class VitParams(Section):
    patch_size: Count | None = setting(None, "`null` keeps the backbone's own, here and in the next two")
    width: int | None = setting(None, "Pretrained weights keep their own", ge=48, multiple_of=48)
    depth: Count | None = setting(None, "Transformer blocks")


class DecoderParams(Section):
    width: int = setting(192, "Of the decoder or predictor", ge=32, multiple_of=32)
    depth: Count = setting(4, "Its transformer blocks")


class MaskedRecipe(Recipe):
    backbone: str = setting("vit_small_patch16_224", "A timm `vit_` model")
    vit: VitParams = VitParams()
    min_area: SomeShare = setting(0.2, "The smallest share of an image that a crop shows")
    whiten: Literal["auto"] | bool = setting(False, "Fix a whitened patch embedding; `auto` does so from scratch")
    edges: Literal["auto"] | bool = setting(False, "Read edges and colours, not pixels; `auto` does so with `whiten`")
    decoder: DecoderParams = DecoderParams()
