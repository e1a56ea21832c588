"""`outputs/model/`: the encoder, and for each task its head."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from ststorm.encoders.base import Encoder, Features
from ststorm.encoders.features import feature_sets
from ststorm.encoders.spaces import FeatureSpace
from ststorm.encoders.weights import load_network, save_network
from ststorm.errors import InputError
from ststorm.inference.readout import FORMAT_VERSION, TRAINED_ON, Description, Readout, write_readout
from ststorm.networks.heads import Head
from ststorm.stylizers.base import Stylizer


@dataclass
class SavedModel:
    description: Description
    encoder: Encoder
    readout: Readout
    stylizer: Stylizer
    trained_on: bytes | None = None  # the file of `provenance.record`; models before 0.5.0 have none

    @property
    def deciding_branches(self) -> list[str]:
        """Those that some head reads; prediction skips the other."""
        used = {task.features for task in self.description.tasks}
        return [name for name in self.description.spaces if used & {name, "fused"} or not used]

    def vectors(self, features: Features) -> dict[str, list[Tensor]]:
        return feature_sets(features, self.description.style_features, self.description.token_weights)

    def classify(self, features: Features) -> tuple[list[tuple[Tensor, Tensor]], Tensor]:
        """Per task the class [batch] and calibrated probabilities [batch, class]; and novelty [batch]."""
        vectors, answers = self.vectors(features), []
        for task, head in zip(self.description.tasks, self.readout.heads, strict=True):
            logits = head(torch.cat(vectors[task.features], dim=1))
            answers.append((logits.argmax(dim=1), head.probabilities(logits)))  # type: ignore[operator]
        novelty = [self.space(name).novelty(vectors[name][0]) for name in self.deciding_branches]
        return answers, torch.stack(novelty).amax(dim=0)

    def space(self, branch: str) -> FeatureSpace:
        return self.readout.spaces[branch]  # type: ignore[return-value]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_network(self.encoder, folder / "encoder.safetensors")
        save_network(self.stylizer, folder / "stylizer.safetensors")
        write_readout(folder, self.description, self.readout, self.trained_on)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """`folder` may also be a project, or the model's own model.json."""
        places = [folder, folder / "outputs/model", *([folder.parent] if folder.name == "model.json" else [])]
        found = next((place for place in places if (place / "model.json").is_file()), None)
        if found is None:
            raise InputError(f"{folder} is not a model: it has no model.json. `dvc repro` makes outputs/model")
        try:
            return cls._read(found)
        except (ValidationError, ValueError, KeyError, RuntimeError, OSError, SafetensorError) as error:
            raise InputError(f"the model in {found} is damaged or incomplete: {str(error).splitlines()[0]}") from error

    @classmethod
    def _read(cls, folder: Path) -> Self:
        raw = json.loads((folder / "model.json").read_bytes())
        if raw["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} has format {raw['format_version']}, which needs a newer ststorm")
        description = Description.model_validate(raw)
        with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random state
            heads = [Head(task.head, task.widths, task.classes) for task in description.tasks]
            readout = Readout(heads, {name: FeatureSpace(*shape) for name, shape in description.spaces.items()})
            readout.load_state_dict(load_file(folder / "readout.safetensors"))
            encoder, stylizer = (load_network(folder / f"{part}.safetensors") for part in ("encoder", "stylizer"))
        trained_on = (folder / TRAINED_ON).read_bytes() if (folder / TRAINED_ON).exists() else None
        return cls(description, encoder, readout.eval().requires_grad_(False), stylizer, trained_on)
