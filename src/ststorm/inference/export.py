"""The model for other runtimes: ONNX, and backbones for timm."""

import copy
import json
import logging
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F

from ststorm.encoders.base import PATCHES
from ststorm.encoders.weights import plain_weights
from ststorm.errors import InputError
from ststorm.inference.inputs import list_items
from ststorm.inference.overwriting import replacing, require_replaceable
from ststorm.inference.running import Runner
from ststorm.inference.saved import SavedModel
from ststorm.networks.backbone import Backbone
from ststorm.networks.vit import MaskedVit

TOLERANCE = 1e-3
RESIZED_TOLERANCE = 0.1  # where the graph resizes, it rounds pixels otherwise than Pillow does
OUTPUTS = {"class": "picked", "probabilities": "probabilities", "score": "score", "flagged": "flagged"}


class _Graph(nn.Module):
    """From uint8 [batch, side, side, 3], and any patches kept in detail, to every output in the order of `names`."""

    shrink: Tensor

    def __init__(self, saved: SavedModel) -> None:
        super().__init__()
        about = saved.description
        self.saved, self.encoder, self.readout = saved, copy.deepcopy(saved.encoder).cpu(), saved.readout
        self.spots = nn.ModuleDict(saved.spots)
        # As a matrix, since runtimes differ in how they antialias.
        identity = torch.eye(about.stored_side)[None, None]
        shape = (about.stored_side, about.image_size)
        self.register_buffer("shrink", F.interpolate(identity, shape, mode="bilinear", antialias=True)[0, 0])
        per_task = [f"{task.name}.{name}" for task in about.tasks for name in list(OUTPUTS)[: 4 if task.screen else 2]]
        self.names = [*per_task, "novelty", *saved.deciding_branches]

    def forward(self, images: Tensor, kept: Tensor | None = None) -> tuple[Tensor, ...]:
        saved = self.saved
        planes = self.shrink.T @ (images.permute(0, 3, 1, 2).float() / 255) @ self.shrink
        features = self.encoder(planes, saved.asked_of_encoder) | ({} if kept is None else saved.pool("detail", kept))
        answers, novelty = saved.classify(features)
        per_task = [getattr(answer, field) for answer in answers for field in OUTPUTS.values()]
        vectors = [saved.space(name).embed(saved.vectors(features)[name][0]) for name in saved.deciding_branches]
        return *(output for output in per_task if output is not None), novelty, *vectors


class _Keep(nn.Module):
    """One more tile of each picture, float [batch, 3, height, width] from 0 to 255."""

    def __init__(self, graph: _Graph) -> None:
        super().__init__()
        self.encoder, self.spots = graph.encoder, graph.saved.spots["detail"]

    def forward(self, tiles: Tensor, kept: Tensor) -> Tensor:
        return self.spots.keep(kept, self.encoder(tiles / 255, [PATCHES])[PATCHES])


@torch.no_grad()
def to_onnx(runner: Runner, path: Path) -> float:
    """The file is written only if onnxruntime agrees with PyTorch, at other batch sizes too."""
    require_replaceable(path, "export")
    saved, graph = runner.saved, _Graph(runner.saved).eval()
    model = (
        _tiled(runner, graph) if saved.reads_detail else _export(graph, {"images": _pictures(2, runner)}, graph.names)
    )
    model.metadata_props.add(key="ststorm", value=saved.description.model_dump_json())
    serialised = model.SerializeToString()
    session, gap = open_session(serialised), 0.0
    for images in (_pictures(1, runner), _pictures(3, runner)):
        for ours, theirs in zip(
            _expected(runner, graph, images), session.run(None, {"images": images.numpy()}), strict=True
        ):
            if ours.is_floating_point():
                gap = max(gap, ((ours - torch.from_numpy(theirs)).abs() / (1 + ours.abs())).nan_to_num(1).max().item())
    if gap > (RESIZED_TOLERANCE if saved.reads_detail else TOLERANCE):
        raise InputError(f"onnxruntime's outputs differ from PyTorch's by {gap:.2g}, so {path} was not written")
    with replacing(path, "export") as draft:
        draft.write_bytes(serialised)
    return gap


def open_session(model: bytes | Path) -> Any:
    import onnxruntime  # seconds to import, and only exports need it

    onnxruntime.disable_telemetry_events()
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])


def _export(net: nn.Module, inputs: dict[str, Tensor], names: list[str], sides: Any = None) -> Any:
    """The batch may have any size, and so may any `sides` of the first input."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    batch = torch.export.Dim("batch")
    shapes = [{0: batch} | (sides if place == 0 and sides else {}) for place in range(len(inputs))]
    with warnings.catch_warnings(action="ignore"):  # about the exporter's own internals
        program = torch.onnx.export(
            net,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=names,
            dynamic_shapes=shapes,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    return program.model_proto


def _tiled(runner: Runner, graph: _Graph) -> Any:
    from ststorm.inference.tiled_graph import around

    tiling, side, kept = runner.reader.tiling, runner.about.stored_side, runner.saved.spots["detail"].nothing_kept(2)
    answer = _export(graph, {"images": torch.zeros(2, side, side, 3, dtype=torch.uint8), "kept": kept}, graph.names)
    is_fixed = tiling.step == tiling.tile
    tiles = torch.zeros(2, 3, *((tiling.step, tiling.step) if is_fixed else (5 * tiling.step, 7 * tiling.step)))
    sides = None if is_fixed else {2: torch.export.Dim.AUTO, 3: torch.export.Dim.AUTO}
    return around(_export(_Keep(graph).eval(), {"tiles": tiles, "kept": kept}, ["after"], sides), answer, tiling, side)


def _pictures(count: int, runner: Runner) -> Tensor:
    """Of the graph's input size. Where that is free, they are long enough for two tiles."""
    side = runner.about.stored_side
    size = (side, runner.reader.tiling.tile + side) if runner.saved.reads_detail else (side, side)
    coarse = torch.rand(count, 3, 24, 24, generator=torch.Generator().manual_seed(count))
    return (255 * F.interpolate(coarse, size, mode="bilinear")).byte().permute(0, 2, 3, 1).contiguous()


def _expected(runner: Runner, graph: _Graph, images: Tensor) -> tuple[Tensor, ...]:
    if not runner.saved.reads_detail:
        return graph(images)
    uncut = Runner(
        replace(runner.saved, description=runner.about.model_copy(update={"margins": [0.0] * 4})), runner.hardware
    )
    ((block, _),) = uncut.features(list_items(images.numpy()), [], in_detail=False)
    with uncut.exactly():
        return graph(torch.from_numpy(block.pixels), uncut.kept_in_detail(block))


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
