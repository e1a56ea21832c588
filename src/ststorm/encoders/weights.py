"""A network as one safetensors file that says how to rebuild it."""

import json
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ststorm.encoders.base import Encoder
from ststorm.encoders.hygdl import HygdlEncoder
from ststorm.encoders.plain import TimmEncoder, VitEncoder
from ststorm.encoders.pooled import PooledTimm, PooledVit
from ststorm.encoders.spots import Spots
from ststorm.encoders.ststorm import StormEncoder
from ststorm.encoders.tokens import TokenEncoder
from ststorm.networks.heads import Head
from ststorm.stylizers.adain import AdainStylizer
from ststorm.stylizers.base import Stylizer
from ststorm.stylizers.fourier import FourierStylizer
from ststorm.stylizers.generator import GeneratorStylizer

ENCODERS = (HygdlEncoder, PooledTimm, PooledVit, StormEncoder, TimmEncoder, TokenEncoder, VitEncoder)
TYPES = {kind.__name__: kind for kind in (*ENCODERS, Spots, Head, AdainStylizer, FourierStylizer, GeneratorStylizer)}


class _NoRandomStart(TorchFunctionMode):
    """Drawing weights that are about to be replaced takes longer than loading them."""

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if getattr(func, "__name__", "") in ("uniform_", "normal_", "kaiming_uniform_", "erfinv_"):
            return args[0] if args else (kwargs or {})["tensor"]
        return func(*args, **kwargs or {})


def plain_weights(net: nn.Module) -> dict[str, Tensor]:
    return {name: value.cpu().contiguous() for name, value in net.state_dict().items()}


def save_network(net: Encoder | Spots | Head | Stylizer, path: Path) -> None:
    description = {"type": type(net).__name__, "spec": net.spec}
    path.write_bytes(save(plain_weights(net), {"network": json.dumps(description)}))


def blank_network(path: Path) -> Any:
    """The saved architecture, with random weights."""
    with safe_open(path, "pt") as file:
        description = json.loads(file.metadata()["network"])
    return TYPES[description["type"]](**description["spec"])


def load_network(path: Path) -> Any:
    with _NoRandomStart():
        net = blank_network(path)
    net.load_state_dict(load_file(path))
    return net.eval()
