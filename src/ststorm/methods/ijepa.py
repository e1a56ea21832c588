"""I-JEPA (Assran et al., 2023): from one block of an image, predict the tokens of four others."""

import torch
from torch import Tensor

from ststorm.config import Params
from ststorm.data.augment import as_float, random_crop
from ststorm.data.batches import Batch, TrainingSet
from ststorm.encoders.plain import VitEncoder
from ststorm.losses.jepa import ijepa_loss
from ststorm.methods.base import Losses, Method
from ststorm.methods.vit_setup import baseline_vit
from ststorm.networks.masks import block_mask, take
from ststorm.networks.predictor import Predictor
from ststorm.networks.teacher import Teacher
from ststorm.stylizers.bank import StyleBank


class Ijepa(Method):
    encoder: VitEncoder

    def __init__(self, params: Params, data: TrainingSet, bank: StyleBank) -> None:
        super().__init__(params, data, bank)
        self.recipe = params.ijepa
        self.weights = {"prediction": 1.0}
        self.encoder = baseline_vit(params, self.recipe, data.images)
        vit, shape = self.encoder.vit, self.recipe.decoder
        self.predictor = Predictor(vit.side**2, vit.dim, vit.dim, shape.width, shape.depth)
        self.teacher = Teacher(vit)

    def forward(self, batch: Batch) -> Losses:
        images, context, targets = self._view(batch)
        blocks = targets.shape[1]
        _, seen = self.encoder.vit(images, context)
        # Each block is predicted on its own: [batch * blocks, count, dim].
        seen, context = (each.repeat_interleave(blocks, dim=0) for each in (seen, context))
        predicted = self.predictor(seen, context, targets.flatten(0, 1))
        wanted = take(self.teacher(images)[1], targets.flatten(1)).view_as(predicted)
        return {"prediction": ijepa_loss(predicted, wanted)}

    def _view(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        images = random_crop(as_float(batch["images"]), self.size, self.recipe.min_area)
        return images, *block_mask(len(images), self.encoder.vit.side, images.device)

    def pictures(self, batch: Batch) -> dict[str, Tensor]:
        images, context, targets = self._view(batch)
        vit, blank = self.encoder.vit, torch.full_like(images, 0.5)
        shown = {"context": context, "targets": targets.flatten(1)}
        return {"image": images} | {
            name: vit.paint(blank, take(vit.to_patches(images), places), places) for name, places in shown.items()
        }

    def after_step(self, progress: float) -> None:
        self.teacher.follow(self.encoder.vit, 1 - (1 - self.recipe.momentum) * (1 - progress))
