"""An encoder as one safetensors file that says how to rebuild it."""

import json
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from ststorm.methods import METHODS
from ststorm.methods.base import Encoder

ENCODERS = {method.encoder_type.__name__: method.encoder_type for method in METHODS.values()}


def plain_weights(net: nn.Module) -> dict[str, Tensor]:
    return {name: value.cpu().contiguous() for name, value in net.state_dict().items()}


def save_encoder(encoder: Encoder, path: Path) -> None:
    description = {"type": type(encoder).__name__, "spec": encoder.spec}
    save_file(plain_weights(encoder), path, {"encoder": json.dumps(description)})


def blank_encoder(path: Path) -> Encoder:
    """The saved architecture, with random weights."""
    with safe_open(path, "pt") as file:
        description = json.loads(file.metadata()["encoder"])
    return ENCODERS[description["type"]](**description["spec"])


def load_encoder(path: Path) -> Encoder:
    encoder = blank_encoder(path)
    encoder.load_state_dict(load_file(path))
    return encoder.eval()
