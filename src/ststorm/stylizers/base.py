"""What a stylizer does."""

from torch import Tensor, nn


class Stylizer(nn.Module):
    def describe(self, images: Tensor) -> Tensor:
        """Each image's style statistics, [batch, features]."""
        raise NotImplementedError

    def forward(self, images: Tensor, styles: Tensor, strength: float | Tensor) -> Tensor:
        """Move each image toward a described style: 0 leaves it, 1 goes all the way."""
        raise NotImplementedError
