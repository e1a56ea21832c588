"""The model for other runtimes: ONNX, and backbones for timm."""

import copy
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F

from ststorm.encoders.weights import plain_weights
from ststorm.errors import InputError
from ststorm.inference.overwriting import replacing, require_replaceable
from ststorm.inference.saved import SavedModel
from ststorm.networks.backbone import Backbone
from ststorm.networks.vit import MaskedVit

TOLERANCE = 1e-3


class _Graph(nn.Module):
    """From uint8 [batch, side, side, 3] to every output, in the order of `names`."""

    shrink: Tensor

    def __init__(self, saved: SavedModel) -> None:
        super().__init__()
        about = saved.description
        self.saved, self.encoder, self.readout = saved, copy.deepcopy(saved.encoder).cpu(), saved.readout
        # As a matrix, since runtimes differ in how they antialias.
        identity = torch.eye(about.stored_side)[None, None]
        shape = (about.stored_side, about.image_size)
        self.register_buffer("shrink", F.interpolate(identity, shape, mode="bilinear", antialias=True)[0, 0])
        per_task = [f"{task.name}.{output}" for task in about.tasks for output in ("class", "probabilities")]
        self.names = [*per_task, "novelty", *saved.deciding_branches]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        saved = self.saved
        planes = self.shrink.T @ (images.permute(0, 3, 1, 2).float() / 255) @ self.shrink
        features = self.encoder(planes, saved.deciding_branches)
        answers, novelty = saved.classify(features)
        vectors = [saved.space(name).embed(saved.vectors(features)[name][0]) for name in saved.deciding_branches]
        return *(output for answer in answers for output in answer), novelty, *vectors


@torch.no_grad()
def to_onnx(saved: SavedModel, path: Path) -> float:
    """The file is written only if onnxruntime agrees with PyTorch, at other batch sizes too."""
    require_replaceable(path, "export")
    import onnxruntime  # seconds to import, and only this needs it

    onnxruntime.disable_telemetry_events()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    graph, side = _Graph(saved).eval(), saved.description.stored_side
    with warnings.catch_warnings(action="ignore"):  # about the exporter's own internals
        program = torch.onnx.export(
            graph,
            (_pictures(2, side),),
            input_names=["images"],
            output_names=graph.names,
            dynamic_shapes=({0: "batch"},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props["ststorm"] = saved.description.model_dump_json()
    serialised = program.model_proto.SerializeToString()
    session, gap = onnxruntime.InferenceSession(serialised, providers=["CPUExecutionProvider"]), 0.0
    for images in (_pictures(1, side), _pictures(5, side)):
        for ours, theirs in zip(graph(images), session.run(None, {"images": images.numpy()}), strict=True):
            if ours.is_floating_point():
                gap = max(gap, ((ours - torch.from_numpy(theirs)).abs() / (1 + ours.abs())).nan_to_num(1).max().item())
    if gap > TOLERANCE:
        raise InputError(f"onnxruntime's outputs differ from PyTorch's by {gap:.2g}, so {path} was not written")
    with replacing(path, "export") as draft:
        draft.write_bytes(serialised)
    return gap


def _pictures(count: int, side: int) -> Tensor:
    coarse = torch.rand(count, 3, 8, 8, generator=torch.Generator().manual_seed(count))
    return (255 * F.interpolate(coarse, side, mode="bilinear")).byte().permute(0, 2, 3, 1).contiguous()


def to_timm(saved: SavedModel, folder: Path) -> list[Path]:
    networks = {
        folder / ("style" if name.startswith("style") else "content"): part
        for name, part in saved.encoder.named_modules()
        if isinstance(part, Backbone | MaskedVit)
    }
    for path in networks:
        require_replaceable(path, "export")
    for path, part in networks.items():
        config = _timm_config(part, saved.description.image_size)
        with replacing(path, "export") as draft:
            draft.mkdir()
            save_file(plain_weights(part.net), draft / "model.safetensors")
            (draft / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    return list(networks)


def _timm_config(part: Backbone | MaskedVit, size: int) -> dict[str, Any]:
    published = part.net.pretrained_cfg
    size = part.input_size(size) if isinstance(part, Backbone) else size
    preprocessing = {"input_size": [3, size, size], "crop_pct": 1.0, "crop_mode": "squash", "num_classes": 0}
    kept = {key: published[key] for key in ("mean", "std", "interpolation", "first_conv", "classifier")}
    if isinstance(part, MaskedVit) and part.edges:  # its input is `edge_maps`, which needs no scaling
        shape = [part.options[key] for key in ("in_chans", "img_size", "img_size")]
        preprocessing |= {"input_size": shape, "mean": [0.0] * shape[0], "std": [1.0] * shape[0]}
    return {
        "architecture": published["architecture"],
        "num_classes": 0,
        "model_args": part.options,
        "pretrained_cfg": kept | preprocessing,
    }
