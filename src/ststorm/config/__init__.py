"""Every setting's type, default and description. Defaults are the papers'; our recipes are in presets.yaml."""

from typing import Literal, get_args

from ststorm.config.baselines import IjepaParams, MaeParams, MocoParams
from ststorm.config.data import DataParams, PartitionParams, StylizeParams
from ststorm.config.evaluation import (
    BaselineParams,
    CompactParams,
    FinetuneParams,
    ProbeParams,
    ReportParams,
    SpotsParams,
    TransferParams,
)
from ststorm.config.fields import Section, Seed, setting
from ststorm.config.hygdl import HygdlLosses, HygdlParams
from ststorm.config.ststorm import GENERATOR_TERMS, StStormLosses, StStormParams
from ststorm.config.training import MaskedRecipe, ModelParams, Recipe, TrainParams

MethodName = Literal["ststorm", "hygdl", "moco", "ijepa", "mae"]
METHOD_NAMES = get_args(MethodName)
# Those that a frozen backbone's branches do not read.
PYRAMID_SETTINGS = " ".join(
    [f"loss.jepa_{term}" for term in ("contrast", "views", "covariance")]
    + [f"ststorm.{name}" for name in StStormParams.model_fields.keys() - {"backbone", "frozen", "pairs", "token_dim"}]
)


class LossParams(HygdlLosses, StStormLosses):
    """A weight of 0 also skips the term's work."""


class Params(Section):
    preset: str | None = setting(None, "Supplies what `params.yaml` leaves out")
    method: MethodName = setting("ststorm", "Only its own section is read")
    seed: Seed = setting(0, "Of weights, batch order and augmentation")
    data: DataParams = DataParams()
    partition: PartitionParams = PartitionParams()
    stylize: StylizeParams = StylizeParams()
    model: ModelParams = ModelParams()
    train: TrainParams = TrainParams()
    loss: LossParams = LossParams()
    ststorm: StStormParams = StStormParams()
    hygdl: HygdlParams = HygdlParams()
    moco: MocoParams = MocoParams()
    ijepa: IjepaParams = IjepaParams()
    mae: MaeParams = MaeParams()
    spots: SpotsParams = SpotsParams()
    probe: ProbeParams = ProbeParams()
    baselines: BaselineParams = BaselineParams()
    finetune: FinetuneParams = FinetuneParams()
    compact: CompactParams = CompactParams()
    transfer: TransferParams = TransferParams()
    report: ReportParams = ReportParams()

    @property
    def recipe(self) -> Recipe:
        return getattr(self, self.method)

    @property
    def backbone(self) -> str:
        return self.recipe.backbone if self.model.backbone == "auto" else self.model.backbone

    @property
    def baseline_models(self) -> list[tuple[str, str, int]]:
        """Each as it is written, its timm name, and the size that it reads."""
        parts = [(model, *model.partition("@")) for model in self.baselines.models]
        return [(model, name, int(size or self.data.image_size)) for model, name, _, size in parts]

    @property
    def is_frozen(self) -> bool:
        """Whether ST-STORM's branches are solved on a frozen backbone's features."""
        return self.method == "ststorm" and self.ststorm.frozen and self.model.pretrained

    @property
    def takes_steps(self) -> bool:
        """Whether any network is trained by gradients."""
        return not self.is_frozen or self.ststorm.pyramid or any(getattr(self.loss, term) for term in GENERATOR_TERMS)

    def unmet_needs(self) -> dict[str, str]:
        """The settings that the others leave with no effect, and what each needs."""
        from_scratch, own_backbone = not self.model.pretrained, self.model.backbone == "auto"
        rules = [
            ("stylize.adain_depth stylize.adain_steps", self.stylize.stylizer == "adain", "stylize.stylizer=adain"),
            ("partition.pseudo_domains", self.partition.pseudo_domains_by != "domain", "another pseudo_domains_by"),
            ("model.pretrained_lr", self.model.pretrained, "model.pretrained=true"),
            ("ststorm.style_widths ststorm.style_depths", not self.ststorm.style_backbone, "style_backbone=null"),
            ("ststorm.frozen", self.model.pretrained, "model.pretrained=true"),
            ("ststorm.pairs ststorm.pyramid", self.ststorm.frozen, "ststorm.frozen=true"),
            ("loss.content_nce loss.content_jepa", not self.is_frozen, "ststorm.frozen=false"),
            (PYRAMID_SETTINGS, self.takes_steps, "ststorm.pyramid=true"),
            ("mae.target", self.mae.restyle is not None, "mae.restyle"),
            ("probe.token_weights", self.probe.style_features == "weighted", "probe.style_features=weighted"),
            ("probe.catch", (self.probe.normal, self.probe.screen) != (None, None), "probe.normal or probe.screen"),
            ("compact.size compact.epochs compact.batch_size", bool(self.compact.backbone), "compact.backbone"),
        ]
        if isinstance(self.recipe, MaskedRecipe):
            name = self.method
            rules += [
                (f"{name}.edges", bool(self.recipe.whiten), f"{name}.whiten"),
                (f"{name}.whiten {name}.edges {name}.vit.width", from_scratch, "model.pretrained=false"),
                (f"{name}.vit.width {name}.vit.depth", own_backbone, "model.backbone=auto"),
            ]
        return {key: need for keys, is_met, need in rules if not is_met for key in keys.split()}
