"""Make the style bank and stylized copies of images, training AdaIN's decoder if it is wanted."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn import functional as F

from ststorm.config import OptimizerParams, StylizeParams
from ststorm.data.augment import as_float, as_stored, random_crop
from ststorm.data.batches import Batch, Shelf
from ststorm.data.store import chunks
from ststorm.methods.base import Losses, Objective
from ststorm.networks.backbone import mean_and_std
from ststorm.progress import track
from ststorm.stylizers.adain import AdainStylizer, adain
from ststorm.stylizers.bank import StyleBank
from ststorm.stylizers.base import Stylizer
from ststorm.stylizers.fourier import FourierStylizer
from ststorm.training.hardware import Hardware
from ststorm.training.loop import Plan, fit

PIXELS_PER_BATCH = 2**18
ADAIN_BATCH = 8
ADAIN_OPTIMIZER = OptimizerParams(name="adamw", lr=2e-3, betas=(0.9, 0.99), weight_decay=0, warmup=0.05)


class AdainDecoding(Objective):
    """The AdaIN paper's content and style losses, and one that makes strength 0 change nothing."""

    def __init__(self, stylizer: AdainStylizer, images: Shelf, references: Shelf) -> None:
        super().__init__()
        self.stylizer, self.images, self.references = stylizer, images, references
        self.weights = {"content": 1.0, "style": 3.0, "identity": 10.0}

    def load(self, positions: np.ndarray, step: int, rng: np.random.Generator) -> Batch:
        styles = rng.integers(len(self.references), size=len(positions) // 2)
        return {"images": self.images[positions % len(self.images)], "references": self.references[styles]}

    def forward(self, batch: Batch) -> Losses:
        """The first half of the batch is restyled, and the second only decoded."""
        half, side = len(batch["references"]), batch["images"].shape[1]
        pictures = as_float(torch.cat([batch["references"], batch["images"]]))
        pictures = random_crop(pictures, side * 4 // 5, min_area=0.6)
        maps = self.stylizer.encode(pictures)
        styles = [mean_and_std(each[:half]) for each in maps]
        target = adain(maps[-1][half : 2 * half], styles[-1], 1)
        decoded = self.stylizer.decode(torch.cat([target, maps[-1][2 * half :]]))
        made = self.stylizer.encode(decoded[:half])
        # Errors are relative, because VGG's activations grow with depth.
        errors = [
            F.mse_loss(mean_and_std(each), style) / style.square().mean()
            for each, style in zip(made, styles, strict=True)
        ]
        return {
            "content": F.mse_loss(made[-1].float(), target) / target.square().mean(),
            "style": torch.stack(errors).sum(),
            "identity": F.l1_loss(decoded[half:], pictures[2 * half :]),
        }


def make_bank(params: StylizeParams, images: Shelf, references: Shelf, seed: int, hardware: Hardware) -> StyleBank:
    stylizer: Stylizer = FourierStylizer()
    if params.stylizer == "adain":
        torch.manual_seed(seed)
        stylizer = AdainStylizer(params.adain_depth)
        stylizer.load_vgg()
        plan = Plan(params.adain_steps * ADAIN_BATCH, 1, ADAIN_BATCH, ADAIN_OPTIMIZER, seed)
        fit(AdainDecoding(stylizer, images, references), plan, hardware)
    hardware.place(stylizer)
    with torch.no_grad(), hardware.autocast():
        styles = [stylizer.describe(as_float(hardware.upload(references[part]))) for part in _parts(references)]
    return StyleBank(stylizer, torch.cat(styles))


def restyle(
    bank: StyleBank, images: Shelf, references: np.ndarray, strength: float, hardware: Hardware
) -> Iterator[np.ndarray]:
    """Blocks of uint8 [n, side, side, 3]: image i in the style of the bank's `references[i]`."""
    parts = _parts(images)
    for part in track(parts, len(parts), "stylizing"):
        styles = hardware.upload(torch.from_numpy(references[part]))
        with hardware.autocast():
            stylized = bank(as_float(hardware.upload(images[part])), styles, strength)
        yield as_stored(stylized).cpu().numpy()


def _parts(images: Shelf) -> list[np.ndarray]:
    return chunks(np.arange(len(images)), max(1, PIXELS_PER_BATCH // images.store.shape[1] ** 2))
