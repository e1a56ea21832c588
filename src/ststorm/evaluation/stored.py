"""Features on disk. Each named set is a store with a row for every image."""

from pathlib import Path
from typing import Any

import numpy as np

from ststorm.data.store import ROWS, Shards, Store


def distinct(keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """One of `rows` for each key."""
    return np.sort(rows[np.unique(keys[rows], return_index=True)[1]])


def write_features(folder: Path, keys: np.ndarray, features: dict[str, Any]) -> None:
    for name, values in features.items():
        Shards(folder / name).append([(keys, values.numpy())])


def write_rows(folder: Path, keys: np.ndarray, names: list[str]) -> None:
    """Every image's key, and the order in which tables show the sets."""
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / ROWS, keys)
    (folder / "names.txt").write_text("\n".join(name for name in names if (folder / name).is_dir()))


def open_features(folder: Path) -> dict[str, list[Store]]:
    """With `fused` wherever there are both branches. A row that was not embedded cannot be read."""
    keys, sets = np.load(folder / ROWS), dict[str, list[Store]]()
    for name in (folder / "names.txt").read_text().split():
        sets[name] = [Shards(folder / name).select(keys, partial=True)]
        prefix = name.removesuffix("content")
        if prefix != name and f"{prefix}style" in sets:
            sets[f"{prefix}fused"] = sets[f"{prefix}style"] + sets[name]
    return sets


def open_baselines(folder: Path) -> dict[str, list[Store]]:
    return {name: parts for own in sorted(folder.glob("*/")) for name, parts in open_features(own).items()}
