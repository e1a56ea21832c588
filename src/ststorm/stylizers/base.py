"""What a stylizer does."""

from typing import Any

from torch import Tensor, nn


class Stylizer(nn.Module):
    """`type(stylizer)(**stylizer.spec)` rebuilds it. A strength of 0 changes nothing; 1 goes all the way."""

    spec: dict[str, Any]
    side = 256  # what a picture of any size is shrunk to for `paint`

    def paint(self, images: Tensor, references: Tensor, strength: float) -> Tensor:
        """Move each image toward the look of its reference."""
        return self(images, self.describe(references), strength)

    def describe(self, images: Tensor) -> Tensor:
        """Each image's style statistics, [batch, features], for the stylizers that fill a bank."""
        raise NotImplementedError

    def forward(self, images: Tensor, styles: Tensor, strength: float | Tensor) -> Tensor:
        """Move each image toward a described style."""
        raise NotImplementedError
