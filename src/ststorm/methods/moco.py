"""MoCo-v3 (Chen, Xie and He, 2021): two views, each predicting the momentum encoder's other."""

import torch
from torch import Tensor, nn

from ststorm.config import Params
from ststorm.data.augment import as_float, blur, per_image, random_crop, recolour, solarize
from ststorm.data.batches import Batch, TrainingSet
from ststorm.data.ranks import join
from ststorm.encoders.plain import TimmEncoder
from ststorm.encoders.pooled import PooledTimm
from ststorm.losses.contrastive import moco_v3_loss
from ststorm.methods.base import Losses, Method, rising_momentum
from ststorm.networks.backbone import is_plain_vit
from ststorm.networks.heads import mlp
from ststorm.networks.teacher import Teacher
from ststorm.stylizers.bank import StyleBank

DIM = 256


class Projected(nn.Module):
    def __init__(self, encoder: TimmEncoder, widths: list[int]) -> None:
        super().__init__()
        self.encoder = encoder
        self.projector = mlp(*widths, batch_norm=True).append(nn.BatchNorm1d(DIM, affine=False))

    def forward(self, images: Tensor) -> Tensor:
        return self.projector(self.encoder(images, ["content"])["content"])


class MocoV3(Method):
    def __init__(self, params: Params, data: TrainingSet, bank: StyleBank) -> None:
        super().__init__(params, data, bank)
        self.recipe = params.moco
        self.weights = {"contrast": 1.0}
        self.view_size = max(16, round(self.size * self.recipe.crop))
        kind = PooledTimm if self.recipe.style_pooling else TimmEncoder
        self.encoder = encoder = kind(params.backbone, pretrained=params.model.pretrained)
        hidden = [self.recipe.head_width]
        if is_plain_vit(params.backbone):  # the published ViT recipe
            encoder.backbone.net.patch_embed.requires_grad_(False)
            hidden *= 2
        self.student = Projected(encoder, [encoder.backbone.shapes(self.view_size)[0], *hidden, DIM])
        self.predictor = mlp(DIM, self.recipe.head_width, DIM, batch_norm=True)
        self.teacher = Teacher(self.student, batch_statistics=True)

    def forward(self, batch: Batch) -> Losses:
        views = torch.cat(list(self.pictures(batch).values()))  # both views in one pass
        queries = join(self.predictor(self.student(views))).unflatten(0, (2, -1))
        keys = join(self.teacher(views)).unflatten(0, (2, -1))
        return {"contrast": moco_v3_loss(queries, keys, self.recipe.temperature)}

    def pictures(self, batch: Batch) -> dict[str, Tensor]:
        images, recipe = as_float(batch["images"]), self.recipe

        def view() -> Tensor:
            crops = random_crop(images, self.view_size, min_area=0.2)
            crops = torch.where(per_image(crops) < 0.8, recolour(crops, recipe.jitter, recipe.hue), crops)
            return recolour(crops, 0, greyscale=recipe.greyscale)

        return {"first view": blur(view(), 1), "second view": solarize(blur(view(), 0.1), recipe.solarize)}

    def after_step(self, progress: float) -> None:
        self.teacher.follow(self.student, rising_momentum(self.recipe.momentum, progress))
