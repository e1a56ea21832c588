"""MAE (He et al., 2022), and the restyled variants that the HyGDL paper compares with."""

import numpy as np
import torch
from torch import Tensor

from ststorm.config import Params
from ststorm.data.augment import as_float, random_crop
from ststorm.data.batches import Batch, TrainingSet
from ststorm.data.ranks import join
from ststorm.encoders.plain import VitEncoder
from ststorm.losses.pixels import masked_patch_loss
from ststorm.methods.base import Losses, Method
from ststorm.methods.vit_setup import baseline_vit
from ststorm.networks.masks import random_mask, take
from ststorm.networks.predictor import Predictor
from ststorm.stylizers.bank import StyleBank
from ststorm.stylizers.fourier import swap_amplitude


class Mae(Method):
    encoder: VitEncoder

    def __init__(self, params: Params, data: TrainingSet, bank: StyleBank) -> None:
        super().__init__(params, data, bank)
        self.recipe, self.strength = params.mae, params.stylize.strength
        self.weights = {"pixels": 1.0}
        self.encoder = baseline_vit(params, self.recipe, data.images)
        vit, shape = self.encoder.vit, self.recipe.decoder
        self.decoder = Predictor(vit.side**2, vit.dim, 3 * vit.patch**2, shape.width, shape.depth)

    def load(self, positions: np.ndarray, step: int, rng: np.random.Generator) -> Batch:
        references = torch.from_numpy(rng.integers(len(self.data.bank), size=len(positions)))
        return {"images": self.data.images[positions], "references": references}

    def forward(self, batch: Batch) -> Losses:
        _, targets, hidden, predicted = self._reconstruct(batch)
        patches = take(self.encoder.vit.to_patches(targets), hidden)
        return {"pixels": masked_patch_loss(predicted, patches, normalise=True)}

    def _reconstruct(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Inputs, target images, hidden places, and the patches predicted there."""
        inputs = images = random_crop(as_float(batch["images"]), self.size, self.recipe.min_area)
        if self.recipe.restyle == "bss":
            inputs = swap_amplitude(images, join(images[:1])[:1], strength=1)
        elif self.recipe.restyle == "stylizer":
            inputs = self.bank(images, batch["references"], self.strength)
        vit = self.encoder.vit
        visible, hidden = random_mask(len(images), vit.side**2, self.recipe.mask_ratio, images.device)
        predicted = self.decoder(vit(inputs, visible)[1], visible, hidden)
        return inputs, images if self.recipe.target == "original" else inputs, hidden, predicted

    def pictures(self, batch: Batch) -> dict[str, Tensor]:
        inputs, targets, hidden, predicted = self._reconstruct(batch)
        vit = self.encoder.vit
        # The decoder predicts normalised patches: lend them the true mean and contrast.
        std, mean = torch.std_mean(take(vit.to_patches(targets), hidden), dim=-1, keepdim=True)
        return {
            "input": vit.paint(inputs, torch.zeros_like(predicted), hidden),
            "reconstruction": vit.paint(targets, predicted * std + mean, hidden),
            "target": targets,
        }
