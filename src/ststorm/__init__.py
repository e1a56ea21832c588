"""Self-supervised vision that separates how an image looks from what it shows."""

import os
from typing import TYPE_CHECKING

from ststorm.errors import InputError

if TYPE_CHECKING:
    from ststorm.inference.model import Model

__all__ = ["InputError", "load"]

# These libraries report usage by default. A user's own choice stands.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("DVC_NO_ANALYTICS", "1")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")


def load(model: str | os.PathLike[str], device: str = "auto") -> "Model":  # noqa: UP037 - inspect.signature evaluates it
    """Open a saved model, such as `outputs/model`, on the device `auto`, `cpu`, `cuda` or `mps`."""
    from ststorm.inference.model import Model  # here, so that importing this package stays quick

    return Model(model, device)
