"""Features of frozen timm models. They are apart from `embed`, so experiments share them."""

import pandas as pd

from ststorm.config import Params
from ststorm.stages import files
from ststorm.stages.inputs import probed_images


def run(params: Params) -> None:
    sizes = {}
    if params.baselines.models:
        # With no baselines, PyTorch is not waited for.
        from ststorm.encoders.weights import save_network
        from ststorm.evaluation.baselines import embed_baselines

        manifest, (images, rows) = pd.read_parquet(files.MANIFEST), probed_images()
        stores, originals = {params.data.image_size: images}, manifest.assign(path=f"{files.DATA}/" + manifest.path)
        encoders = embed_baselines(params, stores, rows, files.BASELINES, files.feature_cache(), originals)
        for name, (encoder, sizes[name]) in encoders.items():
            save_network(encoder, files.BASELINES / f"{name}.safetensors")  # one of them may ship
    files.write_json(files.BASELINES / "sizes.json", sizes)
