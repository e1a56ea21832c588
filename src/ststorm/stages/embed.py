"""Frozen features of the images that are probed, and of their stylized copies, trained and untrained."""

from ststorm.config import Params
from ststorm.evaluation.embedding import embed_twins
from ststorm.hardware import Hardware
from ststorm.stages import files
from ststorm.stages.inputs import probed_images


def run(params: Params) -> None:
    images, rows = probed_images()
    embed_twins(files.ENCODERS, images, rows, params, files.EMBED, files.feature_cache())
    precision = Hardware.for_embedding(params.train).precision
    files.write_json(files.EMBED / "settings.json", {"precision": precision})
