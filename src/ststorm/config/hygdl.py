"""HyGDL's settings. The defaults are its paper's Table 5."""

from typing import Literal, Self

from pydantic import model_validator

from ststorm.config.fields import BelowOne, InnerShare, Section, Share, SomeShare, Weight, setting
from ststorm.config.training import MaskedRecipe, OptimizerParams


class HygdlLosses(Section):
    self_reconstruction: Weight = setting(1.0, "HyGDL: decoding the original in its own style")
    distill: Weight = setting(0.15, "Aligning the stylized view's class token with the teacher's")
    cross_reconstruction: Weight = setting(0.1, "Decoding the original in the stylized view's style")


class HygdlParams(MaskedRecipe):
    optimizer: OptimizerParams = OptimizerParams(lr=3e-6, warmup=0.03)
    mask_ratio: InnerShare = setting(0.75, "The share of patches hidden")
    jitter: BelowOne = setting(0.0, "The range of brightness, contrast and saturation in the teacher's view")
    momentum: BelowOne = setting(0.996, "The teacher's at the start; it rises to 1")
    strength: Share = setting(0.5, "Stylization's alpha at its peak")
    outlined: BelowOne = setting(0.0, "The share of the stylized views that are line drawings")
    curriculum: tuple[Share, Share] = setting((0.01, 0.1), "The shares of training at which stages 2 and 3 begin")
    alignment: Literal["mse", "infonce", "dino"] = setting("mse", "The distillation loss")
    injection: Literal["adain", "film", "layernorm"] = setting("adain", "How style enters the decoder")
    projector: bool = setting(False, "Align standardised tokens through an MLP")
    student_drop: float = setting(0.0, "The share of the stylized view's patches that the student skips", ge=0, le=0.9)
    reconstructed: SomeShare = setting(1.0, "The share of each batch that is decoded")
    augment_teacher: bool = setting(True, "The teacher sees a crop of its own")
    cross_gradient: bool = setting(True, "`false` stops cross-reconstruction's gradient before the encoder")
    mean_patch: bool = setting(False, "Content features hold the mean patch token beside the class token")

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.curriculum[0] >= self.curriculum[1]:
            raise ValueError("curriculum must rise, such as [0.01, 0.1]")
        return self
