"""Small networks on top of features: projectors, classifiers and the fusion gate."""

from itertools import pairwise

import torch
from torch import Tensor, nn

HIDDEN = 256
FUSED = 128


def mlp(*widths: int, batch_norm: bool = False) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths[:-1]):
        norm = [nn.BatchNorm1d(outputs)] if batch_norm else []
        layers.extend([nn.Linear(inputs, outputs), *norm, nn.ReLU(inplace=True)])
    return layers.append(nn.Linear(widths[-2], widths[-1]))


class GatedFusion(nn.Module):
    """ST-STORM section IV-G. Its input is style and content features side by side."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.widths = widths
        self.style, self.content = (nn.Sequential(nn.LayerNorm(width), nn.Linear(width, FUSED)) for width in widths)
        self.gate = nn.Linear(2 * FUSED, FUSED)
        self.norm = nn.LayerNorm(FUSED)

    def forward(self, features: Tensor) -> Tensor:
        style, content = features.split(self.widths, dim=1)
        style, content = self.style(style), self.content(content)
        gate = self.gate(torch.cat([content, style], dim=1)).sigmoid()
        return self.norm(gate * content + (1 - gate) * style)


class Head(nn.Module):
    """One task's classifier (eq. 31). Two `widths` mean that a gate fuses style and content."""

    mean: Tensor
    spread: Tensor
    sharpness: Tensor
    prior: Tensor

    def __init__(self, head: str, widths: list[int], classes: list[str]) -> None:
        super().__init__()
        self.spec = {"head": head, "widths": widths, "classes": classes}
        self.classes = classes
        self.register_buffer("mean", torch.zeros(sum(widths)))
        self.register_buffer("spread", torch.ones(sum(widths)))
        self.register_buffer("sharpness", torch.ones(()))
        self.register_buffer("prior", torch.zeros(len(classes)))
        self.fusion = GatedFusion(widths) if len(widths) == 2 else nn.Identity()
        inputs = FUSED if len(widths) == 2 else widths[0]
        self.classifier = mlp(inputs, *([HIDDEN] if head == "mlp" else []), len(classes))

    def forward(self, features: Tensor) -> Tensor:
        return self.classifier(self.fusion((features - self.mean) / self.spread))

    def probabilities(self, logits: Tensor) -> Tensor:
        return (logits * self.sharpness + self.prior).softmax(dim=-1)
