"""Muon (Jordan et al., 2024): each matrix moves along its momentum with all singular values near 1.

PyTorch's and timm's iterate one matrix at a time and always in bf16, which is very slow on a CPU without
it. This one takes matrices of one shape together, in the precision of the autocast around its step.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

MOMENTUM, ITERATIONS = 0.9, 4
LINEAR, CUBIC, QUINTIC = 3.4445, -4.775, 2.0315  # the published Newton-Schulz polynomial
MIN_SIDE = 24  # thinner matrices, such as a first or last layer, do better with Adam


class Muon(torch.optim.AdamW):
    """Groups marked `orthogonal` take Muon's step, scaled to be as large as Adam's; the rest take AdamW's."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._step_supports_amp_scaling = False  # a fused AdamW unscales fp16's gradients itself, but only its own

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        alike = defaultdict(list)
        for number, group in enumerate(self.param_groups):
            for weight in group["params"] if group["orthogonal"] else ():
                if weight.grad is not None:
                    alike[number, weight.shape].append(weight)
        for (number, shape), weights in alike.items():
            rows, columns = shape[0], shape[1:].numel()
            group, gradients = self.param_groups[number], [weight.grad for weight in weights]
            for weight in weights:
                if "momentum" not in self.state[weight]:  # AdamW's loader expects a step
                    self.state[weight] = {"momentum": torch.zeros_like(weight), "step": torch.zeros(())}
            momenta = [self.state[weight]["momentum"] for weight in weights]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            ahead = torch.stack(torch._foreach_lerp(gradients, momenta, MOMENTUM))
            steps = orthogonalise(ahead.reshape(-1, rows, columns)).reshape(ahead.shape).to(ahead.dtype)
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(weights, steps.unbind(), alpha=-group["lr"] * max(rows, columns) ** 0.5 / 4)
        groups = self.param_groups
        self.param_groups = [group for group in groups if not group["orthogonal"]]
        super().step()
        self.param_groups = groups


def suits_muon(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(len(weight), weight[0].numel()) >= MIN_SIDE


def orthogonalise(matrices: Tensor) -> Tensor:
    """[batch, rows, columns]."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(
            matrices, torch.baddbmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC), matrices, beta=LINEAR
        )
    return matrices
