"""Features of frozen timm models. They are apart from `embed`, so experiments share them."""

from safetensors.numpy import save_file

from ststorm.config import Params
from ststorm.stages import files


def run(params: Params) -> None:
    features = _features(params) if params.baselines.models else {}
    save_file({name: values.numpy() for name, values in features.items()}, files.fresh(files.BASELINES))


def _features(params: Params) -> dict:
    # Imported here, so that a pipeline with no baselines does not wait for PyTorch.
    import pandas as pd

    from ststorm.data.batches import Shelf
    from ststorm.data.store import open_store
    from ststorm.evaluation.baselines import baseline_features

    shelves = [Shelf(open_store(path)) for path in (files.IMAGES, files.STYLIZED_TEST)]
    return baseline_features(params, files.DATA, pd.read_parquet(files.MANIFEST), shelves, files.decode_cache())
