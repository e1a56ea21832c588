"""The whole objective (eq. 33 and 34), and the rounds that feed it (eq. 2)."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from ststorm.config import Params
from ststorm.data.augment import as_float, as_stored, resize
from ststorm.data.batches import Batch, TrainingSet
from ststorm.data.ranks import evenly, leading
from ststorm.encoders.base import Encoder
from ststorm.encoders.ststorm import StormEncoder
from ststorm.methods.base import PICTURES, Losses, Method
from ststorm.methods.ststorm.content import ContentBranch
from ststorm.methods.ststorm.style_jepa import StyleJepa
from ststorm.methods.ststorm.transfer import Round, StyleTransfer, diversify
from ststorm.networks.pyramid import StylePyramid
from ststorm.networks.teacher import Teacher
from ststorm.stylizers.bank import StyleBank
from ststorm.stylizers.base import Stylizer
from ststorm.stylizers.generator import GeneratorStylizer

CRITIC_LR = 0.5  # multiplies lr
STYLE_MUON_LR = 4.0  # multiplies lr, which must stay low enough for the generator and its critic


class StStorm(Method):
    encoder: StormEncoder

    def __init__(self, params: Params, data: TrainingSet, bank: StyleBank) -> None:
        super().__init__(params, data, bank)
        self.recipe = recipe = params.ststorm
        self.members = [np.flatnonzero(data.pseudo_domains == k) for k in np.unique(data.pseudo_domains)]
        pyramid = {
            "backbone": recipe.style_backbone,
            "widths": recipe.style_widths,
            "depths": recipe.style_depths,
            "token_dim": recipe.token_dim,
        }
        self.encoder = StormEncoder(
            params.backbone, pyramid, recipe.backbone_statistics, recipe.extra_statistics, params.model.pretrained
        )
        self.style_teacher = Teacher(self.encoder.style)
        self.style_jepa = StyleJepa(params)
        self.transfer = StyleTransfer(params, self.encoder.style.widths, self._first_replay(params.seed))
        self.content = ContentBranch(params, self.encoder.content)
        if params.is_frozen:  # that branch is solved afterwards
            self.content.weights = {}
        self.weights = self.style_jepa.weights | self.transfer.weights | self.content.weights
        if params.model.pretrained and not self.content.weights:
            self.encoder.content.requires_grad_(False)

    def _first_replay(self, seed: int) -> Tensor:
        rng = np.random.default_rng(seed)
        positions = rng.integers(len(self.data.images), size=self.recipe.replay_size)
        sources = self.data.images[positions]
        pair = self.data.stylized(positions, rng) if self.recipe.cached else sources, sources
        return torch.stack([as_stored(self._whole(each.cpu())) for each in pair], dim=1)

    def _whole(self, stored: Tensor) -> Tensor:
        return resize(as_float(stored), self.size)

    def load(self, positions: np.ndarray, step: int, rng: np.random.Generator) -> Batch:
        """The batch's leading images come from the round's source pseudo-domain."""
        data, recipe = self.data, self.recipe
        source, target = ((step // recipe.round_steps + offset) % len(self.members) for offset in (0, 1))
        joined = max(2, round(recipe.generated * len(positions) * self.ranks))
        count = evenly(joined, self.ranks, "ststorm.generated")
        sources = rng.choice(self.members[source], count, replace=len(self.members[source]) < count)
        positions = np.concatenate([sources, positions[~np.isin(positions, sources)]])[: len(positions)]
        banked = len(range(self.rank, round(recipe.bank * joined), self.ranks))
        in_bank = rng.choice(np.flatnonzero(np.isin(data.bank_domains, (target, -1))), banked)
        references = data.images[rng.choice(self.members[target], count - banked)]
        batch = {
            "images": data.images[positions],
            "references": torch.cat([references, data.bank[in_bank].to(references.device)]),
            "spectra": data.bank[rng.integers(len(data.bank), size=count)],
        }
        return batch | {"stylized": data.stylized(positions, rng)} if recipe.cached else batch

    def _round(self, batch: Batch) -> Round:
        count = len(batch["spectra"])
        cached = batch.get("stylized", batch["images"])[: leading(count, self.recipe.cached)]
        parts = [batch["images"][:count], batch["references"], cached, batch["spectra"]]
        return Round(*self._whole(torch.cat(parts)).split([len(part) for part in parts]))

    def forward(self, batch: Batch) -> Losses:
        return {name: loss for part in self.parts(batch) for name, loss in part.items()}

    def parts(self, batch: Batch) -> Iterator[Losses]:
        images, generated = as_float(batch["images"]), self._round(batch)
        positives = as_float(batch["stylized"]) if "stylized" in batch else images
        if self.style_jepa.weights:
            yield self.style_jepa(images, self.encoder.style, self.style_teacher)
        if self.transfer.weights:
            losses, first = self.transfer(generated, self.encoder.style, self.style_teacher)
            if losses:
                yield losses
        else:  # with no generator, the cache supplies every stylization
            first = resize(positives[: len(generated.sources)], self.size)
        second = diversify(generated, first, self.recipe.spectral)
        if "reconstruction" in self.weights:
            yield self.transfer.reconstruct(generated.sources, first, second, self.encoder.style)
        if self.content.weights:
            yield self.content(images, positives, first, second)

    def pictures(self, batch: Batch) -> dict[str, Tensor]:
        sources = self._whole(batch["images"][:PICTURES])
        references = self._whole(batch["images"].roll(PICTURES + 1, dims=0)[:PICTURES])
        stylizer = self.stylizer(self.encoder).eval()
        stylized = stylizer.paint(sources, references)
        restored = stylizer.paint(stylized, sources)
        return {"source": sources, "reference": references, "stylized": stylized, "reconstruction": restored}

    def stylizer(self, encoder: Encoder) -> Stylizer:
        if "reconstruction" not in self.weights:  # the generator was never taught to keep a picture
            return self.bank.stylizer
        made = GeneratorStylizer(encoder.spec["pyramid"], self.recipe.unet_widths, self.recipe.map_grid, self.size)
        made.style = cast(StylePyramid, encoder.style)
        made.unet = self.transfer.unet
        made.decoder = self.transfer.decoder
        return made

    def after_step(self, progress: float) -> None:
        self.style_teacher.follow(self.encoder.style, self.recipe.momentum)
        if self.content.weights:
            self.content.teacher.follow(self.content.student, self.recipe.momentum)

    def lr_scales(self) -> dict[nn.Module, float]:
        return super().lr_scales() | {self.transfer.critic: CRITIC_LR}

    def muon_scales(self) -> dict[nn.Module, float]:
        """On the backbone's wide matrices, Muon would cost more than the rest of the step."""
        return dict.fromkeys([self.encoder.style, self.style_jepa], STYLE_MUON_LR)
