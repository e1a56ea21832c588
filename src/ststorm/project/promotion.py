"""Hand a checkout's model, and the images to judge it on, to the registry."""

from pathlib import Path

import pandas as pd

from ststorm.evaluation.cross_validation import TEST
from ststorm.inference.model import Model
from ststorm.params import read_yaml
from ststorm.project.checkout import Checkout
from ststorm.project.services import project_name
from ststorm.stages import files
from ststorm.tracking.registry import register


def promote(checkout: Checkout, commit: str) -> str:
    root = checkout.path
    model = Model(root / files.MODEL)
    outputs = [output for stage in read_yaml(root / "dvc.lock")["stages"].values() for output in stage.get("outs", [])]
    model_hash = next(output["md5"] for output in outputs if output["path"] == files.MODEL.as_posix())
    tags = {"model_hash": model_hash, "version_commit": commit}
    return register(project_name(root), model, judged_images(root, model), checkout.home, tags)


def judged_images(root: Path, model: Model) -> pd.DataFrame:
    """What `register` takes. Test images are given no prediction, so they have no say in the choice."""
    manifest, splits, labels = (pd.read_parquet(root / path) for path in (files.MANIFEST, files.SPLITS, files.LABELS))
    images = splits[["sha", "unit"]].assign(file=[root / files.DATA / path for path in manifest.path])
    if not model.tasks:
        return images.assign(label="", predicted="")
    task = next(iter(model.tasks))
    predictions = pd.read_parquet(root / files.predictions(labels.columns.get_loc(task)))
    cross_validated = predictions.predicted[predictions.fold != TEST]
    return images.assign(label=labels[task], predicted=cross_validated.reindex(images.index, fill_value=""))
