"""All of a saved model but its networks: what it is, and the heads that read their features."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel
from safetensors.torch import save
from torch import nn

from ststorm.encoders.spaces import FeatureSpace
from ststorm.networks.heads import Head

# 2 added `edges` to an encoder's spec; 3 `backbone_statistics`, `extra_statistics` and `mean_patch`;
# 4 `TokenEncoder`, spots and screens.
FORMAT_VERSION = 4
TRAINED_ON = "trained_on.parquet"
SPOTS = {"whole": "spots-whole.safetensors", "detail": "spots-detail.safetensors"}  # by how a picture is read


class Screen(BaseModel):
    """An image is flagged if these classes' probabilities add up to at least the threshold."""

    classes: list[str]
    threshold: float


class Task(BaseModel):
    name: str
    features: Literal["style", "content", "fused", "spots", "fused_spots", "oddity"]
    head: str
    widths: list[int]
    classes: list[str]
    screen: Screen | None = None


class Description(BaseModel):
    """model.json. It shares no type with `params.yaml`, which may change while this stays readable."""

    format_version: int = FORMAT_VERSION
    method: str
    commit: str
    data_hash: str
    image_size: int
    stored_side: int  # pictures are squeezed to this square, then shrunk to `image_size`
    detail_size: int = 0  # for spots they keep their shape, with at most this long side
    margins: list[float]
    precision: str
    style_features: str
    token_weights: list[float]
    spaces: dict[str, tuple[int, int]]  # branch: its width, and the axes that judge novelty
    tasks: list[Task]


class Readout(nn.Module):
    """Everything that reads the encoder's features."""

    def __init__(self, heads: list[Head], spaces: dict[str, FeatureSpace]) -> None:
        super().__init__()
        self.heads = nn.ModuleList(heads)
        self.spaces = nn.ModuleDict(spaces)


def write_readout(folder: Path, description: Description, readout: Readout, trained_on: bytes | None) -> None:
    """Beside the networks' files. model.json comes last, since it marks the folder as a model."""
    weights = {name: value.cpu().contiguous() for name, value in readout.state_dict().items()}
    (folder / "readout.safetensors").write_bytes(save(weights))
    if trained_on:
        (folder / TRAINED_ON).write_bytes(trained_on)
    (folder / "model.json").write_text(description.model_dump_json(indent=2) + "\n", encoding="utf-8")
