"""A small transformer that fills in hidden tokens: every JEPA's predictor, and MAE's decoder."""

import math

import torch
from timm.layers import build_sincos2d_pos_embed
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional as F


class StyleInjection(nn.Module):
    """A style vector sets each channel's gain and bias (HyGDL section 2.4 and Table 3)."""

    def __init__(self, width: int, kind: str) -> None:
        super().__init__()
        self.kind = kind
        self.modulation = nn.Linear(width, 2 * width)

    def forward(self, tokens: Tensor, style: Tensor) -> Tensor:
        if self.kind == "adain":  # each channel, over an image's tokens
            tokens = tokens - tokens.mean(dim=1, keepdim=True)
            tokens = tokens * (tokens.square().mean(dim=1, keepdim=True) + 1e-5).rsqrt()
        elif self.kind == "layernorm":
            tokens = F.layer_norm(tokens, tokens.shape[-1:])
        gamma, beta = self.modulation(style)[:, None].chunk(2, dim=-1)
        return tokens * (1 + gamma) + beta


class Predictor(nn.Module):
    """It is given the visible tokens alone, so hidden ones cannot affect what it predicts."""

    def __init__(
        self, positions: int, inputs: int, outputs: int, width: int, depth: int, injection: str | None = None
    ) -> None:
        super().__init__()
        side = math.isqrt(positions)
        start = (
            build_sincos2d_pos_embed([side, side], width) if side**2 == positions else torch.randn(positions, width) / 2
        )
        self.position = nn.Parameter(start)
        self.mask_token = nn.Parameter(torch.zeros(width))
        self.embed = nn.Linear(inputs, width)
        heads = width // 32 if width % 32 == 0 else 1
        self.blocks = nn.ModuleList(
            Block(width, heads, mlp_ratio=2 if depth == 1 else 4, qkv_bias=True) for _ in range(depth)
        )
        self.injections = nn.ModuleList(StyleInjection(width, injection) for _ in range(depth) if injection)
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, outputs))

    def forward(self, seen: Tensor, visible: Tensor, hidden: Tensor, style: Tensor | None = None) -> Tensor:
        """Tokens `seen` [batch, n, inputs] at `visible` give [batch, m, outputs] at `hidden`."""
        known = self.embed(seen) + F.embedding(visible, self.position)
        tokens = torch.cat([known, self.mask_token + F.embedding(hidden, self.position)], dim=1)
        for depth, block in enumerate(self.blocks):
            tokens = block(tokens if style is None else self.injections[depth](tokens, style))
        return self.output(tokens[:, visible.shape[1] :])
