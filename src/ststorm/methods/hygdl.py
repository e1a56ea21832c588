"""HyGDL (Fu, Dong and Meng): style is the part of a class token orthogonal to its content."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ststorm.config import HygdlParams, Params
from ststorm.data.augment import as_float, outline, per_image, random_crop, recolour, resize
from ststorm.data.batches import Batch, TrainingSet
from ststorm.data.ranks import JoinedBatch, evenly, join, leading, own
from ststorm.encoders.hygdl import HygdlEncoder, content_direction, style_residual
from ststorm.encoders.plain import VitEncoder
from ststorm.losses.alignment import dino_loss, distillation_loss
from ststorm.losses.contrastive import info_nce
from ststorm.losses.jepa import standardise
from ststorm.losses.pixels import masked_patch_loss
from ststorm.methods.base import Losses, Method, nonzero, rising_momentum
from ststorm.methods.vit_setup import build_vit
from ststorm.networks.heads import mlp
from ststorm.networks.masks import random_mask, take
from ststorm.networks.predictor import Predictor
from ststorm.networks.teacher import Teacher
from ststorm.stylizers.bank import StyleBank
from ststorm.stylizers.fourier import FourierStylizer

TERMS = {"self_reconstruction", "distill", "cross_reconstruction"}
PROTOTYPES, PROJECTOR = 1024, (512, 128)
LINE_THRESHOLDS = (0.8, 1.8)  # from a busy drawing to a sparse one


class Alignment(nn.Module):
    """Section 2.2.2, and the two alternatives of Table 3."""

    centre: Tensor

    def __init__(self, dim: int, recipe: HygdlParams) -> None:
        super().__init__()
        self.kind, self.projects = recipe.alignment, recipe.projector
        if self.projects:
            self.projector = mlp(dim, *PROJECTOR, batch_norm=True)
            self.teacher, dim = Teacher(self.projector, batch_statistics=True), PROJECTOR[-1]
        if self.kind == "dino":
            self.prototypes = nn.Parameter(torch.randn(PROTOTYPES, dim))
            self.register_buffer("centre", torch.zeros(PROTOTYPES))

    def forward(self, student: Tensor, teacher: Tensor) -> Tensor:
        student, teacher = join(student), join(teacher)
        if self.projects:  # young class tokens are nearly all alike, so a constant would match them
            student = join(self.projector(own(standardise(student))))
            teacher = standardise(join(self.teacher(own(standardise(teacher)))))
        if self.kind == "mse":
            return distillation_loss(student, teacher)
        if self.kind == "infonce":
            return info_nce(student, teacher, temperature=0.2).mean()
        student, teacher = (F.normalize(token) @ F.normalize(self.prototypes).T for token in (student, teacher))
        loss = dino_loss(student, teacher, self.centre)
        self.centre.lerp_(teacher.detach().float().mean(dim=0), 0.1)
        return loss


class Views(NamedTuple):
    original: Tensor  # A
    stylized: Tensor  # A', pixel for pixel the same scene
    teacher: Tensor
    in_teachers_colours: Tensor  # A, as self-reconstruction must give it from the teacher's style
    ramp: Tensor  # 0 in the curriculum's first stage, rising to 1 through the second


class Hygdl(Method):
    encoder: VitEncoder

    def __init__(self, params: Params, data: TrainingSet, bank: StyleBank) -> None:
        super().__init__(params, data, bank)
        self.recipe = params.hygdl
        self.weights = nonzero(params.loss.model_dump(include=TERMS))
        self.encoder = build_vit(HygdlEncoder, params, self.recipe, data.images, mean_patch=self.recipe.mean_patch)
        some = np.arange(0, len(data.bank), 1 + len(data.bank) // 128)
        references = resize(as_float(data.bank[some].cpu()), self.size)
        self.encoder.average_style = FourierStylizer().describe(references).mean(dim=0, keepdim=True)
        vit, shape = self.encoder.vit, self.recipe.decoder
        self.teacher = Teacher(vit)
        self.alignment = Alignment(vit.dim, self.recipe)
        self.style_projector = mlp(vit.dim, vit.dim, shape.width)
        self.decoder = Predictor(
            vit.side**2, vit.dim, 3 * vit.patch**2, shape.width, shape.depth, self.recipe.injection
        )

    def load(self, positions: np.ndarray, step: int, rng: np.random.Generator) -> Batch:
        references = torch.from_numpy(rng.integers(len(self.data.bank), size=len(positions)))
        return {"images": self.data.images[positions], "references": references}

    def forward(self, batch: Batch) -> Losses:
        views, vit = self._views(batch), self.encoder.vit
        joined = max(1, round(self.recipe.reconstructed * len(views.original) * JoinedBatch.ranks))
        drop, count = self.recipe.student_drop, evenly(joined, JoinedBatch.ranks, "hygdl.reconstructed")
        seen = random_mask(len(views.stylized), vit.side**2, drop, views.ramp.device)[0] if drop else None
        student, teacher = vit(views.stylized, seen)[0], self.teacher(views.teacher)[0]
        losses = {}
        if "distill" in self.weights:
            losses["distill"] = views.ramp * self.alignment(student, teacher)
        targets = {"self_reconstruction": views.in_teachers_colours, "cross_reconstruction": views.stylized}
        if wanted := [name for name in targets if name in self.weights]:
            hidden, decoded = self._decode(views.original[:count], student[:count], teacher[:count], wanted)
            for name, predicted in zip(wanted, decoded, strict=True):
                patches = take(vit.to_patches(targets[name][:count]), hidden)
                losses[name] = masked_patch_loss(predicted, patches, normalise=False)
        if "cross_reconstruction" in losses:  # the third stage
            losses["cross_reconstruction"] = losses["cross_reconstruction"] * (views.ramp >= 1)
        return losses

    def _views(self, batch: Batch) -> Views:
        recipe, images = self.recipe, as_float(batch["images"])
        start, end = recipe.curriculum
        ramp = ((batch["progress"] - start) / (end - start)).clamp(0, 1)
        original = random_crop(images, self.size, recipe.min_area)
        stylized = self._restyle(original, batch["references"], ramp)
        if not recipe.augment_teacher:
            return Views(original, stylized, resize(images, self.size), original, ramp)
        side_by_side = torch.cat([random_crop(images, self.size, recipe.min_area), original], dim=3)  # for one jitter
        teacher, recoloured = recolour(side_by_side, recipe.jitter).chunk(2, dim=3)
        return Views(original, stylized, teacher, recoloured, ramp)

    def _restyle(self, original: Tensor, references: Tensor, ramp: Tensor) -> Tensor:
        """The batch's first rows take a style from the bank, and its last become line drawings."""
        recipe = self.recipe
        count = max(1, leading(len(original), 1 - recipe.outlined))
        painted = self.bank(original[:count], references[:count], ramp * recipe.strength)
        if not recipe.outlined:
            return painted
        drawn = outline(original[count:], per_image(original, *LINE_THRESHOLDS)[count:])
        return torch.cat([painted, original[count:].lerp(drawn, ramp)])

    def _decode(
        self, original: Tensor, student: Tensor, teacher: Tensor, wanted: list[str]
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Hidden places, and their patches in each wanted style, from the masked original."""
        vit = self.encoder.vit
        visible, hidden = random_mask(len(original), vit.side**2, self.recipe.mask_ratio, original.device)
        _, content = vit(original, visible)
        direction = content_direction(student, teacher)
        contents, residuals = [], []
        for term in wanted:
            is_cross = term == "cross_reconstruction"
            residual = style_residual(student if is_cross else teacher, direction)
            stops_gradient = is_cross and not self.recipe.cross_gradient
            contents.append(content.detach() if stops_gradient else content)
            residuals.append(residual.detach() if stops_gradient else residual)
        styles = self.style_projector(torch.cat(residuals))
        copies = len(wanted)  # one pass decodes every style
        decoded = self.decoder(torch.cat(contents), visible.repeat(copies, 1), hidden.repeat(copies, 1), styles)
        return hidden, decoded.chunk(copies)

    def pictures(self, batch: Batch) -> dict[str, Tensor]:
        views, vit = self._views(batch), self.encoder.vit
        student, teacher = vit(views.stylized)[0], self.teacher(views.teacher)[0]
        hidden, (itself, cross) = self._decode(
            views.original, student, teacher, ["self_reconstruction", "cross_reconstruction"]
        )
        return {
            "original": views.original,
            "masked": vit.paint(views.original, torch.zeros_like(itself), hidden),
            "self-reconstruction": vit.paint(views.in_teachers_colours, itself, hidden),
            "stylized": views.stylized,
            "cross-reconstruction": vit.paint(views.stylized, cross, hidden),
        }

    def after_step(self, progress: float) -> None:
        momentum = rising_momentum(self.recipe.momentum, progress)
        self.teacher.follow(self.encoder.vit, momentum)
        if self.alignment.projects:
            self.alignment.teacher.follow(self.alignment.projector, momentum)
