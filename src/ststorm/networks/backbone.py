"""Any timm network, as one feature vector and its feature maps."""

import difflib
import pickle
from pathlib import Path
from typing import Any, Self

import timm
import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional as F

from ststorm.errors import InputError
from ststorm.networks.statistics import Normalise

WEIGHTS = Path("weights")  # in the project, where stages run
WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")


def create_timm(name: str, pretrained: bool, file: Path | None = None, **options: Any) -> Any:
    if not timm.is_model(name):
        close = ", ".join(difflib.get_close_matches(name, timm.list_models())) or "none"
        raise InputError(f"{name!r} is not a timm model; close names: {close}")
    file = (file or local_weights(name)) if pretrained else None
    source = {"pretrained_cfg_overlay": {"file": str(file), "custom_load": False}} if file else {}
    try:
        return timm.create_model(name, pretrained=pretrained, num_classes=0, **source, **options)
    except (TypeError, AssertionError) as error:  # a network that is built otherwise than its name suggests
        raise InputError(f"{name} cannot be used here: {error}") from error
    except (OSError, RuntimeError, SafetensorError, pickle.UnpicklingError) as error:
        advice = f" With no network, put its weights in {WEIGHTS}/{name}.safetensors" if pretrained and not file else ""
        raise InputError(f"cannot load {file or name}: {str(error).splitlines()[0].rstrip('.:')}.{advice}") from error


def local_weights(name: str) -> Path | None:
    """`resnet18` and `resnet18.a1_in1k` are one model, because that is the tag that timm takes."""

    def published(model: str) -> object:
        return timm.models.get_pretrained_cfg(model) if is_timm_name(model) else model

    files = sorted(path for path in WEIGHTS.glob("*") if path.suffix in WEIGHT_SUFFIXES)
    return next((path for path in files if published(path.stem) == published(name)), None)


def is_timm_name(name: str) -> bool:
    return name in timm.list_pretrained() if "." in name else timm.is_model(name)


def is_plain_vit(name: str) -> bool:
    return name.startswith(("vit_", "deit_", "deit3_")) and "relpos" not in name


def _any_size_options(name: str) -> dict[str, Any]:
    if is_plain_vit(name) or name.startswith("eva"):
        return {"dynamic_img_size": True, "dynamic_img_pad": True}
    return {"strict_img_size": False} if name.startswith("swin_") else {}


def five_depths(layers: list[Tensor]) -> list[Tensor]:
    """At most five, evenly spaced from the first to the last."""
    return [layers[depth] for depth in sorted({step * (len(layers) - 1) // 4 for step in range(5)})]


def patch_features(maps: list[Tensor]) -> Tensor:
    """[batch, height, width, channels]: a middle map, for texture, beside a deep one, for its setting."""
    middle, last = maps[len(maps) // 2], maps[-1]
    if len(maps) > 2 and middle.shape[1] != last.shape[1]:  # maps that widen also shrink, and the last is too coarse
        last = F.interpolate(maps[-2], middle.shape[-2:], mode="nearest")
    return torch.cat([middle.permute(0, 2, 3, 1), last.permute(0, 2, 3, 1)], dim=3)


class Backbone(nn.Module):
    def __init__(self, name: str, pretrained: bool, whole_patches: bool = False) -> None:
        """With `whole_patches`, a ViT's images are resized to fit its patches, and not padded."""
        super().__init__()
        self.options = _any_size_options(name)
        self.net = create_timm(name, pretrained, **self.options)
        self.normalise = Normalise(self.net.pretrained_cfg["mean"], self.net.pretrained_cfg["std"])
        self.pretrained = pretrained
        is_vit = "dynamic_img_size" in self.options
        self.stride: int = self.net.patch_embed.patch_size[0] if is_vit else 32
        self.patch = self.stride if whole_patches and is_vit else 1
        self.takes_any_size = bool(self.options) or not self.net.pretrained_cfg.get("fixed_input_size")

    def input_size(self, size: int) -> int:
        return self.patch * max(1, round(size / self.patch))

    def train(self, mode: bool = True) -> Self:
        """Published batch-norm statistics stay: those of small, jittered crops would undo the weights."""
        super().train(mode)
        for layer in self.modules():
            if self.pretrained and isinstance(layer, nn.BatchNorm2d):
                layer.eval()
        return self

    def forward(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """[batch, dim], and at most five maps [batch, channels, height, width], shallow to deep."""
        if any(side % self.patch for side in images.shape[-2:]):
            images = F.interpolate(images, [self.input_size(side) for side in images.shape[-2:]], mode="bicubic")
        images = self.normalise(images)
        if hasattr(self.net, "forward_intermediates"):
            last, maps = self.net.forward_intermediates(images)
        else:
            last = self.net.forward_features(images)
            maps = [last]
        return self.net.forward_head(last, pre_logits=True), five_depths(maps)

    @torch.no_grad()
    def shapes(self, size: int) -> tuple[int, list[torch.Size]]:
        """The vector's length and each map's [channels, height, width] for images of this size."""
        try:
            vector, maps = self.eval()(torch.zeros(1, 3, size, size))
        except (AssertionError, RuntimeError, TypeError, ValueError, AttributeError) as error:
            name = self.net.pretrained_cfg["architecture"]
            raise InputError(f"{name} cannot take {size} px images: {' '.join(str(error).split())}") from error
        if vector.ndim != 2 or any(feature_map.ndim != 4 for feature_map in maps):
            raise InputError(f"{self.net.pretrained_cfg['architecture']} gives no feature maps to take style from")
        self.train()
        return vector.shape[1], [feature_map.shape[1:] for feature_map in maps]
