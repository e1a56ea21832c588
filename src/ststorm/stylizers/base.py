"""What a stylizer does."""

from typing import Any

from torch import Tensor, nn


class Stylizer(nn.Module):
    """`type(stylizer)(**stylizer.spec)` rebuilds it."""

    spec: dict[str, Any]
    side = 256  # what a picture of any size is shrunk to for `paint`

    def paint(self, images: Tensor, references: Tensor) -> Tensor:
        """Give each image the look of its reference."""
        return self(images, self.describe(references), 1)

    def describe(self, images: Tensor) -> Tensor:
        """Each image's style statistics, [batch, features], for the stylizers that fill a bank."""
        raise NotImplementedError

    def forward(self, images: Tensor, styles: Tensor, strength: float | Tensor) -> Tensor:
        """Move each image toward a described style: 0 leaves it, 1 goes all the way."""
        raise NotImplementedError
