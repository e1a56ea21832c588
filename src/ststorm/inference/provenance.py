"""Which images a model was trained on, kept as hashes and 8 x 8 grey sketches that also match a re-saved copy."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.spatial import KDTree

from ststorm.data.store import Store, summarise

SKETCH = 8
MAX_DIFFERENCE = 2  # levels, in any cell of a sketch
MIN_CONTRAST = 4.0  # plainer sketches, such as fog's, match by chance


def record(splits: pd.DataFrame, fitted: list[np.ndarray], images: Store, cache: Path | None) -> bytes:
    """A Parquet file of the images that pretraining saw, and of the `fitted` rows, whose labels the heads saw."""
    is_labelled = np.zeros(len(splits), bool)
    for own in fitted:
        is_labelled[own] = True
    rows = np.flatnonzero(is_labelled | (splits.drawn == "train"))
    sketches = [sketch.tobytes() for sketch in summarise(images.take(rows), _sketches, cache)]
    table = pd.DataFrame({"sha": splits.sha.to_numpy()[rows], "sketch": sketches, "labelled": is_labelled[rows]})
    return table.to_parquet()


def labelled_shas(recorded: bytes | None) -> list[str]:
    return pd.read_parquet(io.BytesIO(recorded)).query("labelled").sha.tolist() if recorded else []


def trained_on(recorded: bytes, shas: pd.Series, images: Store) -> np.ndarray:
    """For each image: "labelled", "unlabelled" if only pretraining saw it, or "" if it is new."""
    table, sketches = pd.read_parquet(io.BytesIO(recorded)), summarise(images, _sketches, None)
    found = np.full(len(shas), "", object)
    for name, known in (("unlabelled", table[~table.labelled]), ("labelled", table[table.labelled])):
        tree = KDTree(np.frombuffer(b"".join(known.sketch), np.uint8).reshape(-1, SKETCH**2))
        distances, _ = tree.query(sketches, p=np.inf, distance_upper_bound=MAX_DIFFERENCE + 0.5)
        is_copy = np.isfinite(distances) & (sketches.std(axis=1) >= MIN_CONTRAST)
        found[shas.isin(known.sha).to_numpy() | is_copy] = name
    return found


def _sketches(images: np.ndarray) -> np.ndarray:
    """uint8 [images, SKETCH²]."""
    greys = (Image.fromarray(image).convert("L") for image in images)
    small = b"".join(grey.resize((SKETCH, SKETCH), Image.Resampling.BOX).tobytes() for grey in greys)
    return np.frombuffer(small, np.uint8).reshape(-1, SKETCH**2)
