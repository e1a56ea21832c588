"""The discriminator, which judges local patches."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm


class PatchGan(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise([3, *widths]):
            self.layers.append(spectral_norm(nn.Conv2d(inputs, outputs, 4, stride=2, padding=1)))
            self.layers.append(nn.LeakyReLU(0.2, inplace=True))
        self.layers.append(spectral_norm(nn.Conv2d(widths[-1], 1, 3, padding=1)))

    def forward(self, images: Tensor) -> Tensor:
        """One logit per patch: [batch, 1, height, width]."""
        return self.layers(2 * images - 1).float()
