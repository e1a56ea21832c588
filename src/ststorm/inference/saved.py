"""`outputs/model/`: the encoder, and for each task its head."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from ststorm.encoders.base import PATCHES, Encoder, Features
from ststorm.encoders.features import feature_sets, with_spots
from ststorm.encoders.spaces import FeatureSpace
from ststorm.encoders.spots import Spots
from ststorm.encoders.tokens import TokenEncoder
from ststorm.encoders.weights import load_network, save_network
from ststorm.errors import InputError
from ststorm.inference.answers import Answer, answer
from ststorm.inference.readout import FORMAT_VERSION, SPOTS, TRAINED_ON, Description, Readout, write_readout
from ststorm.networks.heads import Head
from ststorm.stylizers.base import Stylizer


@dataclass
class SavedModel:
    description: Description
    encoder: Encoder
    readout: Readout
    stylizer: Stylizer
    trained_on: bytes | None = None  # the file of `provenance.record`; models before 0.5.0 have none
    spots: dict[str, Spots] = field(default_factory=dict)  # by the keys of `SPOTS`; nor have they these

    @property
    def deciding_branches(self) -> list[str]:
        """Those that some head reads; prediction skips the other. If none reads either, they judge novelty alone."""
        used, branches = {task.features for task in self.description.tasks}, list(self.description.spaces)
        if isinstance(self.encoder, TokenEncoder):
            # One pass gives both. Style keeps only the training images' main axes, so content must judge novelty too.
            return branches
        return [name for name in branches if used & {name, "fused", "fused_spots"}] or branches

    @property
    def reads_detail(self) -> bool:
        return any(task.features in ("spots", "fused_spots", "oddity") for task in self.description.tasks)

    @property
    def asked_of_encoder(self) -> list[str]:
        return self.deciding_branches + [PATCHES] * ("whole" in self.spots)

    def vectors(self, features: Features) -> dict[str, list[Tensor]]:
        sets = feature_sets(features, self.description.style_features, self.description.token_weights)
        return with_spots(sets, features["spots"]) | {"oddity": [features["oddity"]]} if "spots" in features else sets

    def pool(self, reading: str, kept: Tensor) -> Features:
        """From a batch's most unusual patches."""
        return {"spots": self.spots[reading](kept), "oddity": self.spots[reading].oddity(kept)}

    def kept_whole(self, features: Features) -> Tensor:
        whole = self.spots["whole"]
        return whole.keep(whole.nothing_kept(features[PATCHES].shape[0]), features[PATCHES])

    def logits(self, features: Features, task: int) -> Tensor:
        return self.head(task)(torch.cat(self.vectors(features)[self.description.tasks[task].features], dim=1))

    def classify(self, features: Features) -> tuple[list[Answer], Tensor]:
        """Each task's answer, and novelty [batch]: above 1, the picture or a part of it is unfamiliar."""
        tasks, vectors = enumerate(self.description.tasks), self.vectors(features)
        answers = [answer(self.head(number), self.logits(features, number), task.screen) for number, task in tasks]
        novelty = [self.space(name).novelty(vectors[name][0]) for name in self.deciding_branches]
        if whole := self.spots.get("whole"):
            novelty.append(whole.oddity(self.kept_whole(features))[:, 0] / whole.limit)
        if self.reads_detail:
            novelty.append(features["oddity"][:, 0] / self.spots["detail"].limit)
        return answers, torch.stack(novelty).amax(dim=0)

    def head(self, task: int) -> Head:
        return self.readout.heads[task]  # type: ignore[return-value]

    def space(self, branch: str) -> FeatureSpace:
        return self.readout.spaces[branch]  # type: ignore[return-value]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_network(self.encoder, folder / "encoder.safetensors")
        save_network(self.stylizer, folder / "stylizer.safetensors")
        for reading, spots in self.spots.items():
            save_network(spots, folder / SPOTS[reading])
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
        spots = {reading: load_network(folder / name) for reading, name in SPOTS.items() if (folder / name).exists()}
        if description.detail_size and "detail" not in spots:
            raise FileNotFoundError(f"it has no {SPOTS['detail']}")
        trained_on = (folder / TRAINED_ON).read_bytes() if (folder / TRAINED_ON).exists() else None
        return cls(description, encoder, readout.eval().requires_grad_(False), stylizer, trained_on, spots)
