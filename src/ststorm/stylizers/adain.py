"""AdaIN style transfer (Huang and Belongie, 2017) over the first blocks of VGG-16."""

from itertools import pairwise

from torch import Tensor, nn

from ststorm.networks.statistics import Normalise, mean_and_std
from ststorm.stylizers.base import Stylizer

VGG = "vgg16.tv_in1k"
# The widths of the convolutions from each relu{n}_1 to the next; pooling precedes each last one.
VGG_STAGES = ([3, 64], [64, 64, 128], [128, 128, 256], [256, 256, 256, 512])


def _conv(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="replicate"), nn.ReLU(inplace=True)]


class AdainStylizer(Stylizer):
    def __init__(self, depth: int) -> None:
        super().__init__()
        self.spec = {"depth": depth}
        self.normalise = Normalise((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        self.stages = nn.ModuleList()
        for number, widths in enumerate(VGG_STAGES[:depth]):
            layers = [layer for pair in pairwise(widths) for layer in _conv(*pair)]
            pool = [nn.MaxPool2d(2)] if number else []
            self.stages.append(nn.Sequential(*layers[:-2], *pool, *layers[-2:]))
        self.stages.requires_grad_(False)
        # Half as wide as VGG: online stylization pays for this on every step.
        widths = [stage[-1] // 2 for stage in reversed(VGG_STAGES[:depth])]
        self.decoder = nn.Sequential(*_conv(2 * widths[0], widths[0]))
        for inputs, outputs in pairwise(widths):
            self.decoder.extend([*_conv(inputs, outputs), nn.Upsample(scale_factor=2), *_conv(outputs, outputs)])
        self.decoder.append(_conv(widths[-1], 3)[0])

    def load_vgg(self, vgg: nn.Module) -> None:
        published = [layer for layer in vgg.get_submodule("features").children() if isinstance(layer, nn.Conv2d)]
        own = [layer for layer in self.stages.modules() if isinstance(layer, nn.Conv2d)]
        for target, source in zip(own, published, strict=False):
            target.load_state_dict(source.state_dict())

    def encode(self, images: Tensor) -> list[Tensor]:
        maps = [self.normalise(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]

    def decode(self, features: Tensor) -> Tensor:
        return self.decoder(features).float() / 4 + 0.5

    def describe(self, images: Tensor) -> Tensor:
        return mean_and_std(self.encode(images)[-1])

    def forward(self, images: Tensor, styles: Tensor, strength: float | Tensor) -> Tensor:
        return self.decode(adain(self.encode(images)[-1], styles, strength)).clamp(0, 1)


def adain(features: Tensor, styles: Tensor, strength: float | Tensor) -> Tensor:
    """Move each channel's mean and deviation toward `styles` [batch, 2 * channels]."""
    own = mean_and_std(features)
    mean, std = own[:, :, None, None].chunk(2, dim=1)
    new_mean, new_std = (own + (styles - own) * strength)[:, :, None, None].chunk(2, dim=1)
    return (features - mean) * (new_std / std) + new_mean
