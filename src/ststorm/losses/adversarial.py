"""GAN losses on a PatchGAN's logits (ST-STORM eq. 17 and 18, and their least-squares variant)."""

from typing import Literal

from torch import Tensor

Kind = Literal["hinge", "lsgan"]


def critic_loss(real: Tensor, fake: Tensor, kind: Kind) -> Tensor:
    if kind == "hinge":
        return (1 - real).relu().mean() + (1 + fake).relu().mean()
    return (real - 1).square().mean() + fake.square().mean()


def generator_loss(fake: Tensor, kind: Kind) -> Tensor:
    return -fake.mean() if kind == "hinge" else (fake - 1).square().mean()
