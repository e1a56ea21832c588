"""Stylization in the amplitude spectrum. Phase, which holds shapes, is left alone."""

import math

import torch
from torch import Tensor

from ststorm.stylizers.base import Stylizer

OCTAVES = 6  # 1 to 32 cycles per picture, whatever its size in pixels
MAX_LOG_GAIN = math.log(3)  # more would mostly amplify noise


class FourierStylizer(Stylizer):
    """Matches mean colour and each octave's energy. Its filter is smooth, so nothing rings."""

    opponent: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.spec = {}
        axes = torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]])  # brightness, warmth, tint
        self.register_buffer("opponent", torch.nn.functional.normalize(axes), persistent=False)

    def describe(self, images: Tensor) -> Tensor:
        return self._analyse(images)[0].flatten(1)

    def forward(self, images: Tensor, styles: Tensor, strength: float | Tensor) -> Tensor:
        own, spectrum, bands = self._analyse(images)
        with torch.autocast(images.device.type, enabled=False):
            change = styles.view_as(own) - own
            log_gains = change[..., 1:].clamp(-MAX_LOG_GAIN, MAX_LOG_GAIN) * strength
            gain = (log_gains @ bands).exp().view(*spectrum.shape[:-1], 1)
            planes = torch.fft.irfft2(torch.view_as_complex(spectrum * gain), images.shape[-2:], norm="forward")
            planes = planes.flatten(2) + change[..., :1] * strength
            return (self.opponent.T @ planes).view(images.shape).clamp(0, 1)

    def _analyse(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[batch, 3, mean and log energies], the spectrum, and weights [octave, frequency]."""
        height, width = images.shape[-2:]
        with torch.autocast(images.device.type, enabled=False):
            planes = (self.opponent @ images.float().flatten(2)).view(images.shape)
            spectrum = torch.view_as_real(torch.fft.rfft2(planes, norm="forward"))
            radius = _cycles(height, width, images.device).flatten()
            octave = radius.clamp(1, 2 ** (OCTAVES - 1)).log2()
            centres = torch.arange(OCTAVES, device=images.device)[:, None]
            bands = (1 - (octave - centres).abs()).relu() * (radius > 0)
            power = (spectrum[..., 0].square() + spectrum[..., 1].square()).flatten(2)
            energies = (power @ bands.T + 1e-6).log() / 2
        return torch.cat([spectrum[..., 0, :1, 0], energies], dim=-1), spectrum, bands


def swap_amplitude(images: Tensor, references: Tensor, strength: float | Tensor, band: float = 0.1) -> Tensor:
    """Take the references' amplitudes at frequencies below `band` of the highest.

    One reference for a whole batch is batch style standardisation.
    """
    height, width = images.shape[-2:]
    spectrum = torch.fft.rfft2(images.float())
    amplitude = spectrum.abs()
    low = _cycles(height, width, images.device) <= band * height / 2
    wanted = amplitude + (torch.fft.rfft2(references.float()).abs() - amplitude) * strength * low
    return torch.fft.irfft2(spectrum * ((wanted + 1e-6) / (amplitude + 1e-6)), (height, width)).clamp(0, 1)


def _cycles(height: int, width: int, device: torch.device) -> Tensor:
    """Cycles per picture of each rfft2 coefficient."""
    down, across = (torch.arange(count, device=device).float() for count in (height, width // 2 + 1))
    return (torch.minimum(down, height - down)[:, None].square() + across.square()).sqrt()  # ONNX has no fftfreq
