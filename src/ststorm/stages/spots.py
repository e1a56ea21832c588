"""Learn which patches are ordinary, and pool each picture's unusual ones."""

import numpy as np

from ststorm.config import Params
from ststorm.data.store import ROWS
from ststorm.encoders.weights import load_network, save_network
from ststorm.evaluation.spotting import in_detail, learn_whole
from ststorm.evaluation.stored import distinct, write_features, write_rows
from ststorm.hardware import Hardware
from ststorm.inference.readout import SPOTS
from ststorm.stages import files
from ststorm.stages.originals import patch_cache, read_originals


def run(params: Params) -> None:
    encoder, hardware = load_network(files.ENCODERS[""]), Hardware.for_embedding(params.train)
    originals, size = read_originals(params.data.margins), params.data.image_size
    save_network(learn_whole(encoder, originals, size, hardware), files.fresh(files.SPOTS / SPOTS["whole"]))
    keys = np.load(files.IMAGES / ROWS)
    if params.spots.size:
        with in_detail(encoder, originals, size, params.spots.size, hardware, patch_cache(encoder)) as detail:
            spots = detail.learn()
            save_network(spots, files.SPOTS / SPOTS["detail"])
            for rows, features in detail.spots(spots, distinct(keys, np.load(files.EMBEDDED))):
                write_features(files.SPOTS, keys[rows], {"spots": features})
    write_rows(files.SPOTS, keys, ["spots"])
