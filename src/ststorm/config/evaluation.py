"""Settings for scoring and reporting."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ststorm.config.fields import Names, Section, SomeShare, Whole, setting
from ststorm.config.training import OptimizerParams

SizedModel = Annotated[str, Field(pattern=r"^[\w.-]+(@[1-9]\d{1,3})?$")]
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


class BaselineParams(Section):
    models: list[SizedModel] = setting([], "Frozen timm models; `name@224` decodes the files at that size")


class FinetuneParams(Section):
    epochs: Whole = setting(0, "0 skips fine-tuning")
    starts: list[Literal["trained", "untrained", "random"]] = setting(["trained"], "`untrained` is the twin")
    fractions: list[Literal[1, 10, 100]] = setting([100], "Per cent of the labels")
    batch_size: int = setting(64, "Of all ranks together", ge=2)
    optimizer: OptimizerParams = OptimizerParams(lr=5e-4, warmup=0.07)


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
