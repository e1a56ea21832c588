"""`outputs/model/`: the encoder, and for each task the head that won on validation data."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from ststorm.config import ProbeParams
from ststorm.errors import InputError
from ststorm.evaluation.features import feature_sets
from ststorm.evaluation.protocol import rank_classes
from ststorm.methods.base import Encoder, Features
from ststorm.networks.heads import Head
from ststorm.training.weights import load_network, plain_weights, save_network

FORMAT_VERSION = 1


@dataclass
class Model:
    encoder: Encoder
    image_size: int
    margins: list[float]
    probe: ProbeParams
    heads: dict[str, tuple[str, Head]]  # task: the feature set that it reads, and its head

    def classify(self, features: Features) -> dict[str, np.ndarray]:
        """Each task's class names, from the encoder's features."""
        sets = feature_sets(features, self.probe)
        return {
            task: rank_classes(head, torch.cat(sets[name], dim=1))[:, 0] for task, (name, head) in self.heads.items()
        }

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_network(self.encoder, folder / "encoder.safetensors")
        for number, (_, head) in enumerate(self.heads.values()):
            save_file(plain_weights(head), folder / f"head_{number}.safetensors")
        description = {
            "format_version": FORMAT_VERSION,
            "image_size": self.image_size,
            "margins": self.margins,
            "probe": self.probe.model_dump(),
            "tasks": [{"name": task, "features": name, "head": head.spec} for task, (name, head) in self.heads.items()],
        }
        (folder / "model.json").write_text(json.dumps(description, indent=2) + "\n")

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = json.loads((folder / "model.json").read_bytes())
        if saved["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} has format {saved['format_version']}, which needs a newer ststorm")
        heads = {}
        for number, task in enumerate(saved["tasks"]):
            head = Head(**task["head"])
            head.load_state_dict(load_file(folder / f"head_{number}.safetensors"))
            heads[task["name"]] = task["features"], head.eval()
        encoder = load_network(folder / "encoder.safetensors")
        return cls(encoder, saved["image_size"], saved["margins"], ProbeParams(**saved["probe"]), heads)
