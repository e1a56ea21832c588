"""The encoders that can ship, and writing one of them as a model."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from ststorm.config import Params
from ststorm.data.store import open_store
from ststorm.encoders.features import FeatureSets, with_spots
from ststorm.encoders.spots import Spots
from ststorm.encoders.weights import load_network, save_network
from ststorm.evaluation.assembly import assemble
from ststorm.evaluation.cross_validation import Selected
from ststorm.evaluation.one_class import fit_one_class
from ststorm.evaluation.protocol import Benchmark
from ststorm.evaluation.spotting import in_detail, learn_whole
from ststorm.evaluation.stored import open_features
from ststorm.hardware import Hardware
from ststorm.inference import provenance
from ststorm.inference.readout import SPOTS, write_readout
from ststorm.stages import files
from ststorm.stages.originals import patch_cache, read_originals


@dataclass
class Candidate:
    encoder: Path
    size: int  # of its images
    sets: FeatureSets  # its features, by the names that a saved model gives them
    selected: dict[str, Selected]
    spots: dict[str, Spots] = field(default_factory=dict)  # by the keys of `SPOTS`
    detail_size: int = 0


def probed_features() -> FeatureSets:
    """Both twins', and the trained one's spots if it has any."""
    sets, spots = open_features(files.EMBED), open_features(files.SPOTS)
    return with_spots(sets, *spots["spots"]) if spots else sets


def add_one_class(
    candidate: Candidate, benchmark: Benchmark, task: str, size: int, params: Params, hardware: Hardware
) -> None:
    """Its spots become those that the good examples give, read at `size`, or if that is 0 at the candidate's own."""
    encoder, candidate.detail_size = load_network(candidate.encoder), size or candidate.size
    originals, cache = read_originals(params.data.margins), patch_cache(encoder)
    with in_detail(encoder, originals, candidate.size, candidate.detail_size, hardware, cache) as detail:
        spots, selected = fit_one_class(detail, benchmark, task, params.probe.false_alarms)
    candidate.spots["detail"], candidate.selected[task] = spots, selected


def write_model(
    folder: Path, candidate: Candidate, params: Params, splits: pd.DataFrame, hardware: Hardware, facts: dict[str, Any]
) -> None:
    """`facts` are the fields of model.json that say where it came from."""
    if "whole" not in candidate.spots:
        originals = read_originals(params.data.margins)
        candidate.spots["whole"] = learn_whole(load_network(candidate.encoder), originals, candidate.size, hardware)
    facts = facts | {"detail_size": candidate.detail_size}
    description, readout = assemble(params, candidate.sets, candidate.selected, splits, candidate.size, **facts)
    fitted = [each.labels_used for each in candidate.selected.values()]
    trained_on = provenance.record(splits, fitted, open_store(files.IMAGES), files.CACHE)
    shutil.copyfile(candidate.encoder, files.fresh(folder / "encoder.safetensors"))
    shutil.copyfile(files.STYLIZER, folder / "stylizer.safetensors")
    for reading, spots in candidate.spots.items():
        save_network(spots, folder / SPOTS[reading])
    write_readout(folder, description, readout, trained_on)
