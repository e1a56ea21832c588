"""A timm vision transformer that can leave patches out."""

from typing import Any

import torch
from timm.layers import build_sincos2d_pos_embed
from timm.models import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F

from ststorm.errors import InputError
from ststorm.networks.backbone import create_timm, is_plain_vit
from ststorm.networks.edges import EDGE_CHANNELS, edge_maps
from ststorm.networks.masks import take
from ststorm.networks.statistics import Normalise

CELLS = 2


class MaskedVit(nn.Module):
    def __init__(
        self,
        backbone: str,
        image_size: int,
        pretrained: bool,
        patch_size: int | None,
        width: int | None,
        depth: int | None,
        edges: bool = False,
    ) -> None:
        """With `edges`, timm's network reads a patch as 2 x 2 cells of `edge_maps`, and not as pixels."""
        super().__init__()
        if not is_plain_vit(backbone):
            raise InputError(f"this method hides patches, so model.backbone must be a vit_ model, not {backbone}")
        options: dict[str, Any] = {"patch_size": patch_size} if patch_size else {}
        if width:
            options["embed_dim"] = width
        options["img_size"] = image_size
        self.net = create_timm(backbone, pretrained, **options)
        if type(self.net) is not VisionTransformer or self.net.pos_embed is None:
            raise InputError(
                f"this method hides patches, which takes a plain ViT with a table of positions; {backbone} is not"
            )
        self.patch: int = self.net.patch_embed.patch_size[0]
        self.side, self.edges = image_size // self.patch, edges
        if image_size % self.patch or self.side < 3:
            raise InputError(
                f"vit.patch_size ({self.patch}) must divide data.image_size ({image_size}) three times or more"
            )
        if edges:
            if self.patch % CELLS:
                raise InputError(f"edges need an even vit.patch_size, not {self.patch}")
            options |= {"img_size": CELLS * self.side, "patch_size": CELLS, "in_chans": EDGE_CHANNELS}
            self.net = create_timm(backbone, pretrained=False, **options)
        self.net.blocks = self.net.blocks[:depth]
        self.options = options | {"depth": len(self.net.blocks)}  # as timm rebuilds it
        self.normalise = Normalise(self.net.pretrained_cfg["mean"], self.net.pretrained_cfg["std"])
        self.dim: int = self.net.embed_dim
        if not pretrained:  # short runs have no time to learn where patches are
            with torch.no_grad():
                self.net.pos_embed[0, -(self.side**2) :] = 0.25 * build_sincos2d_pos_embed([self.side] * 2, self.dim)

    @torch.no_grad()
    def whiten(self, images: Tensor) -> None:
        """Fix the patch embedding so that these patches' main components are all equally loud.

        Raw patches are nearly all brightness, and a short run never learns to hear their edges.
        """
        patches, embed = self._read(images).flatten(0, 1), self.net.patch_embed.proj
        energy, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
        count = min(self.dim // 2, len(energy))
        noise = 0.02 if self.edges else 1e-3  # components with less energy are not raised to the rest
        components = (axes * (energy.clamp(min=0) + noise).rsqrt()).T[-count:]
        weight = torch.linalg.qr(torch.randn(self.dim, count))[0] @ components / 2
        embed.weight.copy_(weight.view(self.dim, *embed.kernel_size, -1).permute(0, 3, 1, 2))
        embed.weight.requires_grad_(False)

    def forward(self, images: Tensor, visible: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The class token [batch, dim] and the (visible) patches' tokens [batch, count, dim]."""
        return self.finish(self.net.blocks(self.embed(images, visible)))

    def finish(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.net.norm(tokens)
        return tokens[:, 0], tokens[:, self.net.num_prefix_tokens :]

    def embed(self, images: Tensor, visible: Tensor | None = None) -> Tensor:
        """What the first block reads: any prefix tokens, and then the patches."""
        prefix = self.net.num_prefix_tokens
        # A linear layer on the visible patches alone, where timm convolves the whole image.
        embed, patches = self.net.patch_embed, self._read(images)
        tokens = F.linear(
            patches if visible is None else take(patches, visible),
            embed.proj.weight.permute(0, 2, 3, 1).flatten(1),
            embed.proj.bias,
        )
        placed = self.net._pos_embed(tokens.new_zeros(1, self.side**2, self.dim))[0]  # prefix tokens, then positions
        positions = placed[prefix:] if visible is None else F.embedding(visible, placed[prefix:])
        tokens = torch.cat([placed[:prefix].expand(images.shape[0], -1, -1), embed.norm(tokens) + positions], dim=1)
        return self.net.norm_pre(tokens)

    def to_patches(self, images: Tensor) -> Tensor:
        """[batch, place, pixels], at about unit variance."""
        return self._cut((images - 0.5) * 4)

    def _read(self, images: Tensor) -> Tensor:
        return self._cut(edge_maps(images, self.patch // CELLS) if self.edges else self.normalise(images))

    def _cut(self, maps: Tensor) -> Tensor:
        grid = maps.unflatten(3, (self.side, -1)).unflatten(2, (self.side, -1))
        return grid.permute(0, 2, 4, 3, 5, 1).flatten(3).flatten(1, 2)

    def paint(self, images: Tensor, patches: Tensor, places: Tensor) -> Tensor:
        """`images` with the patches at `places` replaced."""
        every = self.to_patches(images).scatter(1, places[..., None].expand_as(patches), patches.float())
        grid = every.view(-1, self.side, self.side, self.patch, self.patch, 3)
        return grid.permute(0, 5, 1, 3, 2, 4).reshape(images.shape) / 4 + 0.5
