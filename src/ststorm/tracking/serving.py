"""The model as an MLflow model. Requests carry the images' bytes, never a path on the server."""

import base64
import logging
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd

from ststorm.data.decode import UnreadableImage
from ststorm.inference.inputs import Item
from ststorm.inference.model import Model
from ststorm.params import PACKAGE

logging.getLogger("mlflow.utils.environment").setLevel(logging.ERROR)  # it warns where pip is absent
NEEDS = (
    "charset-normalizer mlflow numpy openpyxl pandas pillow pillow-heif pyarrow pydantic ruamel.yaml safetensors "
    "scipy timm torch torchvision"
)


class _Served:
    def __init__(self, folder: str) -> None:
        self.model = Model(folder)

    def predict(self, requests: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        items = [Item("", _picture(cell)) for cell in requests["image"]]
        if not self.model.tasks:
            rows = [row.tolist() for _, vectors in self.model.embed_blocks(items) for row in vectors]
            return pd.DataFrame({"features": rows})
        table = pd.concat(self.model.predict_blocks(items), ignore_index=True).drop(columns="path")
        return table.astype(object).where(table.notna(), None)  # JSON has no NaN


def _picture(cell: str) -> bytes | UnreadableImage:
    try:
        return base64.b64decode(cell)
    except ValueError, TypeError:
        return UnreadableImage("not base64 text")


def _load_pyfunc(folder: str) -> _Served:
    """The name is MLflow's."""
    return _Served(folder)


def save_mlflow_model(model: Model, folder: Path) -> None:
    """With a copy of this package, so that the server needs only public libraries."""
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example")
        model.saved.save(Path(scratch, "model"))
        mlflow.pyfunc.save_model(
            folder,
            loader_module=__name__,
            data_path=str(Path(scratch, "model")),
            code_paths=[str(PACKAGE)],
            signature=mlflow.models.ModelSignature(mlflow.types.Schema([mlflow.types.ColSpec("string", "image")])),
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in NEEDS.split()],
        )
