"""Settings for scoring and reporting."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ststorm.config.fields import Count, Names, Positive, Section, SomeShare, Whole, setting
from ststorm.config.training import OptimizerParams

SizedModel = Annotated[str, Field(pattern=r"^[\w.-]+(@[1-9]\d{1,3})?$")]
Side = Annotated[int, Field(ge=32, le=1024, multiple_of=32)]
TargetName = Annotated[str, Field(pattern=r"^[\w-]+$")]


class ProbeParams(Section):
    head: Literal["linear", "mlp"] = setting("linear", "The classifier on frozen features")
    fusion: Literal["blend", "gate"] = setting("gate", "How style and content are fused")
    style_features: Literal["statistics", "global", "concat", "mean", "weighted"] = setting(
        "concat",
        "`statistics` are each scale's mean and deviation, or their map if frozen; the rest are eq. 27 to 30",
    )
    token_weights: list[float] = setting([1.0] * 6, "Five scales, then the global token", min_length=6, max_length=6)
    self_training: bool = setting(True, "The saved model's linear heads also learn from unlabelled images")
    balanced: bool = setting(True, "Weigh classes equally, as macro-F1 does")
    normal: str | None = setting(None, "A class: the saved model flags all others, at the threshold for `catch`")
    screen: str | None = setting(None, "A class: the saved model flags this one, likewise")
    catch: float = setting(0.95, "The share of them that must be flagged", gt=0, lt=1)
    false_alarms: float = setting(0.05, "With labels of one class alone: the share of it to flag", gt=0, le=0.5)

    @model_validator(mode="after")
    def _has_one_screen(self) -> Self:
        if self.normal is not None and self.screen is not None:
            raise ValueError("normal and screen both say what to flag; set only one")
        return self


class SpotsParams(Section):
    size: int = setting(0, "The longest side at which pictures are read for small spots; 0 skips that", ge=0, le=4096)

    @model_validator(mode="after")
    def _shows_something(self) -> Self:
        if 0 < self.size < 32:
            raise ValueError("size is in pixels: 0, or from 32 to 4096")
        return self


class BaselineParams(Section):
    models: list[SizedModel] = setting([], "Frozen timm models; `name@224` decodes the files at that size")


class FinetuneParams(Section):
    epochs: Whole = setting(0, "0 skips fine-tuning")
    starts: list[Literal["trained", "untrained", "random"]] = setting(["trained"], "`untrained` is the twin")
    fractions: list[Literal[1, 10, 100]] = setting([100], "Per cent of the labels")
    batch_size: int = setting(64, "Of all ranks together", ge=2)
    optimizer: OptimizerParams = OptimizerParams(lr=5e-4, warmup=0.07)
    rates: list[Positive] = setting([1.0], "Multiples of `lr` to try; validation images pick one", min_length=1)


class CompactParams(Section):
    backbone: str | None = setting(None, "A small timm network to distil the model into, or `auto`; `null` skips that")
    size: Side | Literal["auto"] = setting("auto", "Its input side; `auto` is the model's, or 224 if that reads spots")
    epochs: Count | Literal["auto"] = setting("auto", "`auto` shows it about 8,000 images, and each at least twice")
    batch_size: int = setting(32, "Of all ranks together", ge=2)
    optimizer: OptimizerParams = OptimizerParams(lr=1e-3, betas=(0.9, 0.99), weight_decay=0.01, warmup=0.1)


class TransferParams(Section):
    targets: dict[TargetName, str] = setting({}, "`name: folder` for each other data set to probe on")

    @model_validator(mode="after")
    def _spares_stylized(self) -> Self:
        if "stylized" in self.targets:
            raise ValueError("the target name 'stylized' is taken by the stylized test set")
        return self


class ReportParams(Section):
    photographs: bool = setting(True, "`false` keeps every picture of your data out of the report and MLflow")
    columns: Names = setting([], "Columns to break the scores down by")
    sensitivity: SomeShare = setting(0.9, "The share of a rare class's validation images that its threshold must find")
