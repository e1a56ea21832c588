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
        down, across = (_cosines(length, images.device) for length in images.shape[-2:])
        with torch.autocast(images.device.type, enabled=False):
            change = styles.view_as(own) - own
            log_gains = change[..., 1:].clamp(-MAX_LOG_GAIN, MAX_LOG_GAIN) * strength
            planes = down.T @ (spectrum * (log_gains @ bands).exp_().view_as(spectrum)) @ across
            shift = self.opponent.T @ change[..., :1] * strength
            return (self.opponent.T @ planes.flatten(2)).add_(shift).clamp_(0, 1).view(images.shape)

    def _analyse(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[batch, 3, mean and log energies], the spectrum, and weights [octave, frequency]."""
        height, width = images.shape[-2:]
        down, across = (_cosines(length, images.device) for length in (height, width))
        with torch.autocast(images.device.type, enabled=False):
            planes = (self.opponent @ images.float().flatten(2)).view(images.shape)
            spectrum = (down / height) @ planes @ (across.T / width)
            rows, columns = (torch.arange(length, device=images.device) / 2 for length in (height, width))
            radius = (rows[:, None].square() + columns.square()).sqrt().flatten()
            octave = radius.clamp(1, 2 ** (OCTAVES - 1)).log2()
            centres = torch.arange(OCTAVES, device=images.device)[:, None]
            bands = (1 - (octave - centres).abs()).relu() * (radius > 0)
            energies = (spectrum.square().flatten(2) @ bands.T + 1e-6).log() / 2
        return torch.cat([spectrum[..., 0, :1], energies], dim=-1), spectrum, bands


def _cosines(length: int, device: torch.device) -> Tensor:
    """The cosine transform, [frequency, place]. Unlike the FFT it does not wrap edges round, and ONNX has it."""
    steps = torch.arange(length, device=device).float()
    return torch.cos(math.pi / length * steps[:, None] * (steps + 0.5)) * (1 + steps.clamp(max=1)).sqrt()[:, None]


def swap_amplitude(images: Tensor, references: Tensor, strength: float | Tensor, band: float = 0.1) -> Tensor:
    """Take the references' amplitudes at frequencies below `band` of the highest.

    One reference for a whole batch is batch style standardisation.
    """
    height, width = images.shape[-2:]
    spectrum = torch.fft.rfft2(images.float())
    amplitude = spectrum.abs()
    down = torch.fft.fftfreq(height, 1 / height, device=images.device)
    low = torch.hypot(down[:, None], torch.fft.rfftfreq(width, 1 / width, device=images.device)) <= band * height / 2
    wanted = amplitude + (torch.fft.rfft2(references.float()).abs() - amplitude) * strength * low
    return torch.fft.irfft2(spectrum * ((wanted + 1e-6) / (amplitude + 1e-6)), (height, width)).clamp(0, 1)
