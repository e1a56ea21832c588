"""The three phases of a round (section IV-A): stylize, diversify, reconstruct."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ststorm.config import Params
from ststorm.config.ststorm import GENERATOR_TERMS
from ststorm.data.augment import as_float, as_stored, per_image
from ststorm.data.ranks import JoinedBatch, join, leading, own
from ststorm.losses.adversarial import critic_loss, generator_loss
from ststorm.losses.appearance import fft_loss, swd_loss, token_consistency_loss
from ststorm.losses.contrastive import patch_nce_loss
from ststorm.methods.base import Losses, nonzero
from ststorm.networks.generator import ContentEncoder, SpadeDecoder, coarse_maps
from ststorm.networks.heads import mlp
from ststorm.networks.patchgan import PatchGan
from ststorm.networks.ring import Ring
from ststorm.stylizers.fourier import swap_amplitude

PATCH_LEVELS = slice(1, 4)  # the skips at strides 2, 4 and 8
SWD_SLICES, SWD_PATCH = 32, 5


class Round(NamedTuple):
    """One step's images for the generator, each [count, 3, size, size]."""

    sources: Tensor  # x
    references: Tensor  # y
    cached: Tensor  # the first few sources' cached stylizations
    spectra: Tensor  # bank pictures that lend their amplitudes


def diversify(images: Round, stylized: Tensor, strength: float) -> Tensor:
    """A second stylization of each source: cached or live, then spectrally perturbed."""
    mixed = torch.cat([images.cached, stylized[len(images.cached) :]])
    return swap_amplitude(mixed, images.spectra, per_image(mixed, 0, strength))


class StyleTransfer(nn.Module):
    def __init__(self, params: Params, map_widths: list[int], replay: Tensor) -> None:
        """`replay` starts the buffer: uint8 [pair, stylized or source, size, size, 3]."""
        super().__init__()
        self.recipe = recipe = params.ststorm
        self.weights = nonzero(params.loss.model_dump(include=set(GENERATOR_TERMS)))
        if "adversarial" in self.weights:
            self.weights["critic"] = 1.0
        self.unet = ContentEncoder(recipe.unet_widths)
        self.decoder = SpadeDecoder(self.unet.widths, map_widths, recipe.token_dim)
        self.critic = PatchGan(recipe.critic_widths)
        self.patch_heads = nn.ModuleList(mlp(width, width, width) for width in self.unet.widths[PATCH_LEVELS])
        self.replay = Ring(replay)

    def forward(self, images: Round, student: nn.Module, teacher: nn.Module) -> tuple[Losses, Tensor]:
        """Stylize (eq. 15), toward a mix of each reference and its neighbour in the batch."""
        wanted, (maps, tokens) = self.weights, self.describe(images.references, student)
        share = per_image(images.references, 0, self.recipe.mixing)
        skips = self.unet(images.sources)
        stylized = self.decoder(skips, [_mix(each, share) for each in maps], _mix(tokens, share))
        losses = self._realism(stylized, images.references) if "adversarial" in wanted else {}
        if "style_tokens" in wanted:
            target = _mix(teacher(images.references).tokens, share)
            losses["style_tokens"] = token_consistency_loss(join(teacher(stylized).tokens), join(target))
        if "fft" in wanted:
            losses["fft"] = fft_loss(stylized, images.references)
        if "swd" in wanted:
            directions = F.normalize(torch.randn(SWD_SLICES, 3 * SWD_PATCH**2, device=stylized.device))
            losses["swd"] = swd_loss(stylized, images.references, directions.view(-1, 3, SWD_PATCH, SWD_PATCH))
        if "patch_nce" in wanted:
            losses["patch_nce"] = self._patch_nce(skips, self.unet(stylized))
        return losses, stylized.detach()

    def reconstruct(self, sources: Tensor, stylized: Tensor, diversified: Tensor, student: nn.Module) -> Losses:
        """Eq. 16, on most of the `diversified` sources and on some stylizations from earlier steps."""
        joined = len(sources) * JoinedBatch.ranks
        fresh_in_all = joined - round(self.recipe.replay * joined)
        fresh = leading(len(sources), fresh_in_all / joined)
        replayed = self.replay.sample(joined - fresh_in_all)[
            (JoinedBatch.rank - fresh_in_all) % JoinedBatch.ranks :: JoinedBatch.ranks
        ]
        damaged = torch.cat([diversified[:fresh], as_float(replayed[:, 0])])
        originals = torch.cat([sources[:fresh], as_float(replayed[:, 1])])
        self.replay.push(join(torch.stack([as_stored(stylized), as_stored(sources)], dim=1)))
        restored = self.decoder(self.unet(damaged), *self.describe(originals, student))
        return {"reconstruction": F.l1_loss(restored, originals)}

    def describe(self, images: Tensor, student: nn.Module) -> tuple[list[Tensor], Tensor]:
        style = student(images)
        return coarse_maps(style.maps, self.recipe.map_grid), style.tokens

    def _realism(self, stylized: Tensor, references: Tensor) -> Losses:
        """Both players' losses from one pass of the critic, each reaching its own weights alone."""
        fake = stylized.detach().requires_grad_()
        logits = self.critic(torch.cat([references, fake]))
        real_logits, fake_logits = logits.chunk(2)
        fooling = generator_loss(fake_logits, self.recipe.gan)
        (gradient,) = torch.autograd.grad(fooling, fake, retain_graph=True)
        return {
            "adversarial": fooling.detach() + ((stylized - stylized.detach()) * gradient).sum(),
            "critic": critic_loss(real_logits, fake_logits, self.recipe.gan),
        }

    def _patch_nce(self, source: list[Tensor], stylized: list[Tensor]) -> Tensor:
        queries, keys = [], []
        for head, *pair in zip(self.patch_heads, source[PATCH_LEVELS], stylized[PATCH_LEVELS], strict=True):
            query, key = head(sample_places(pair, self.recipe.patches))
            queries.append(query)
            keys.append(key)
        return patch_nce_loss(queries, keys)


def sample_places(maps: list[Tensor], count: int) -> Tensor:
    """The same random places of each map: [map, batch, place, channels]."""
    tokens = [each.flatten(2).mT for each in maps]
    places = torch.rand(tokens[0].shape[1], device=maps[0].device).argsort()[:count]
    return torch.stack([each.index_select(1, places) for each in tokens])


def _mix(styles: Tensor, share: Tensor) -> Tensor:
    return styles + (own(join(styles).roll(1, dims=0)) - styles) * share.view(-1, *[1] * (styles.ndim - 1))
