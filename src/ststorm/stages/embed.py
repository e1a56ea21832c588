"""Frozen features of every image and of the stylized test set, trained and untrained."""

from safetensors.torch import save_file

from ststorm.config import Params
from ststorm.data.batches import Shelf
from ststorm.data.store import open_store
from ststorm.evaluation.features import extract
from ststorm.stages import files
from ststorm.training.hardware import Hardware
from ststorm.training.weights import load_network


def run(params: Params) -> None:
    hardware = Hardware(params.train.device, params.train.precision)
    shelves = [Shelf(open_store(path)) for path in (files.IMAGES, files.STYLIZED_TEST)]
    for encoder in files.ENCODERS.values():
        features = extract(load_network(encoder), shelves, params.data.image_size, hardware)
        save_file(features, files.fresh(files.EMBED / encoder.name))
    files.write_json(files.EMBED / "settings.json", {"precision": hardware.precision})
