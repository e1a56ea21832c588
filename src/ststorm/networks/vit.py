"""A timm vision transformer that can leave patches out."""

import torch
from timm.layers import build_sincos2d_pos_embed
from torch import Tensor, nn

from ststorm.errors import InputError
from ststorm.networks.backbone import Normalise, create_timm, is_plain_vit
from ststorm.networks.masks import take


class MaskedVit(nn.Module):
    def __init__(
        self,
        backbone: str,
        image_size: int,
        pretrained: bool,
        patch_size: int | None,
        width: int | None,
        depth: int | None,
    ) -> None:
        super().__init__()
        if not is_plain_vit(backbone):
            raise InputError(f"this method hides patches, so model.backbone must be a vit_ model, not {backbone}")
        options = {"patch_size": patch_size} if patch_size else {}
        if width and not pretrained:  # published weights fix the width
            options["embed_dim"] = width
        self.net = create_timm(backbone, pretrained, img_size=image_size, **options)
        self.net.blocks = self.net.blocks[:depth]
        self.options = options | {"img_size": image_size, "depth": len(self.net.blocks)}  # as timm rebuilds it
        self.normalise = Normalise(self.net.pretrained_cfg["mean"], self.net.pretrained_cfg["std"])
        self.dim: int = self.net.embed_dim
        self.patch: int = self.net.patch_embed.patch_size[0]
        self.side = image_size // self.patch
        if image_size % self.patch or self.side < 3:
            raise InputError(
                f"vit.patch_size ({self.patch}) must divide data.image_size ({image_size}) three times or more"
            )
        if not pretrained:  # short runs have no time to learn where patches are
            with torch.no_grad():
                self.net.pos_embed[0, -(self.side**2) :] = 0.25 * build_sincos2d_pos_embed([self.side] * 2, self.dim)

    def forward(self, images: Tensor, visible: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The class token [batch, dim] and the (visible) patches' tokens [batch, count, dim]."""
        prefix = self.net.num_prefix_tokens
        tokens = self.net._pos_embed(self.net.patch_embed(self.normalise(images)))
        if visible is not None:
            tokens = torch.cat([tokens[:, :prefix], take(tokens[:, prefix:], visible)], dim=1)
        tokens = self.net.norm(self.net.blocks(self.net.norm_pre(tokens)))
        return tokens[:, 0], tokens[:, prefix:]

    def to_patches(self, images: Tensor) -> Tensor:
        """[batch, place, pixels], at about unit variance."""
        grid = ((images - 0.5) * 4).reshape(-1, 3, self.side, self.patch, self.side, self.patch)
        return grid.permute(0, 2, 4, 1, 3, 5).reshape(len(images), self.side**2, -1)

    def paint(self, images: Tensor, patches: Tensor, places: Tensor) -> Tensor:
        """`images` with the patches at `places` replaced."""
        every = self.to_patches(images).scatter(1, places[..., None].expand_as(patches), patches.float())
        grid = every.view(-1, self.side, self.side, 3, self.patch, self.patch)
        return grid.permute(0, 3, 1, 4, 2, 5).reshape(images.shape) / 4 + 0.5
