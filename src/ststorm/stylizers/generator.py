"""ST-STORM's trained generator, as a stylizer that is saved with the model."""

from typing import Any

from torch import Tensor

from ststorm.networks.generator import ContentEncoder, SpadeDecoder, coarse_maps
from ststorm.networks.pyramid import StylePyramid
from ststorm.stylizers.base import Stylizer


class GeneratorStylizer(Stylizer):
    def __init__(self, pyramid: dict[str, Any], unet_widths: list[int], map_grid: int, side: int) -> None:
        super().__init__()
        self.spec = {"pyramid": pyramid, "unet_widths": unet_widths, "map_grid": map_grid, "side": side}
        self.side = side
        self.style = StylePyramid(**pyramid)
        self.unet = ContentEncoder(unet_widths)
        self.decoder = SpadeDecoder(self.unet.widths, self.style.widths, pyramid["token_dim"])

    def paint(self, images: Tensor, references: Tensor) -> Tensor:
        style = self.style(references)
        return self.decoder(self.unet(images), coarse_maps(style.maps, self.spec["map_grid"]), style.tokens)
