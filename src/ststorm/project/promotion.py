"""Hand a checkout's model, and the images to judge it on, to the registry."""

import pandas as pd

from ststorm.inference.model import Model
from ststorm.params import read_yaml
from ststorm.project.checkout import Checkout
from ststorm.project.services import project_name
from ststorm.registry import register
from ststorm.stages import files


def promote(checkout: Checkout, commit: str) -> str:
    root = checkout.path
    manifest, splits, labels = (pd.read_parquet(root / path) for path in (files.MANIFEST, files.SPLITS, files.LABELS))
    images = splits[["sha", "split", "unit"]].assign(
        file=[root / files.DATA / path for path in manifest.path],
        label=labels.iloc[:, 0] if len(labels.columns) else "",
    )
    outputs = [output for stage in read_yaml(root / "dvc.lock")["stages"].values() for output in stage.get("outs", [])]
    model_hash = next(output["md5"] for output in outputs if output["path"] == files.MODEL.as_posix())
    tags = {"model_hash": model_hash, "version_commit": commit}
    return register(project_name(root), Model(root / files.MODEL), images, checkout.home, tags)
