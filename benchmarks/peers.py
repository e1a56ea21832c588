"""MoCo-v3, MAE and I-JEPA from lightly's parts, at the sizes of the `cpu` preset."""

import copy

import timm
import torch
from lightly.data.ijepa_collate import IJEPAMaskCollator
from lightly.loss import NTXentLoss
from lightly.models import utils
from lightly.models.modules import MaskedVisionTransformerDecoderTIMM, MaskedVisionTransformerTIMM
from lightly.models.modules.heads import BYOLPredictionHead, MoCoProjectionHead
from lightly.models.modules.ijepa_timm import IJEPAPredictorTIMM
from lightly.transforms import BYOLTransform, BYOLView1Transform, BYOLView2Transform, MAETransform
from torch import nn
from torch.nn import functional as F

SIZE, PATCH, WIDTH, DECODER = 64, 8, 96, 64
PLACES = (SIZE // PATCH) ** 2


def small_vit():
    options = {"img_size": SIZE, "patch_size": PATCH, "embed_dim": WIDTH, "depth": 3, "num_classes": 0}
    return MaskedVisionTransformerTIMM(timm.create_model("vit_tiny_patch16_224", **options))


class Moco(nn.Module):
    transform = BYOLTransform(BYOLView1Transform(SIZE, min_scale=0.2), BYOLView2Transform(SIZE, min_scale=0.2))
    collate = None

    def __init__(self):
        super().__init__()
        head = MoCoProjectionHead(512, 512, 256, batch_norm=True)
        self.student = nn.Sequential(timm.create_model("resnet18", num_classes=0), head)
        self.teacher = copy.deepcopy(self.student).requires_grad_(False)
        self.predictor = BYOLPredictionHead(256, 512, 256)
        self.loss = NTXentLoss(0.2)

    def forward(self, batch):
        utils.update_momentum(self.student, self.teacher, 0.99)
        views = torch.cat(batch[0])
        queries, keys = self.predictor(self.student(views)).chunk(2), self.teacher(views).chunk(2)
        return self.loss(queries[0], keys[1]) + self.loss(queries[1], keys[0])


class Mae(nn.Module):
    transform = MAETransform(SIZE)
    collate = None

    def __init__(self):
        super().__init__()
        self.encoder, self.embed, self.output = small_vit(), nn.Linear(WIDTH, DECODER), nn.Linear(DECODER, 3 * PATCH**2)
        self.decoder = MaskedVisionTransformerDecoderTIMM(PLACES, DECODER, depth=1, num_heads=2, mlp_ratio=2)

    def forward(self, batch):
        images = batch[0][0]
        kept, hidden = utils.random_token_mask((len(images), PLACES + 1), 0.75)
        seen = self.embed(self.encoder.encode(images, idx_keep=kept))
        tokens = utils.set_at_index(seen.new_zeros(len(images), PLACES + 1, DECODER), kept, seen)
        predicted = self.output(utils.get_at_index(self.decoder(tokens.float(), idx_mask=hidden), hidden))
        return F.mse_loss(
            predicted, utils.normalize_mean_var(utils.get_at_index(utils.patchify(images, PATCH), hidden - 1))
        )


class Ijepa(nn.Module):
    transform = MAETransform(SIZE, min_scale=0.3)
    collate = IJEPAMaskCollator(SIZE, PATCH, (0.85, 1.0), (0.15, 0.2), (0.75, 1.5), npred=4)

    def __init__(self):
        super().__init__()
        self.student = small_vit()
        self.teacher = copy.deepcopy(self.student).requires_grad_(False)
        self.predictor = IJEPAPredictorTIMM(PLACES, 1, WIDTH, DECODER, num_heads=2, mlp_ratio=2)

    def forward(self, batch):
        utils.update_momentum(self.student, self.teacher, 0.99)
        ((images,), *_), context, targets = batch
        predicted = self.predictor(self.student.encode(images, idx_keep=context[0] + 1), context, targets)
        wanted = utils.apply_masks(F.layer_norm(self.teacher.encode(images)[:, 1:], [WIDTH]), targets)
        return F.smooth_l1_loss(predicted, wanted)


PEERS = {"moco": Moco, "mae": Mae, "ijepa": Ijepa}
