"""Scores as a table with one row per `KEYS`, and as the nested JSON of the metrics files."""

from collections.abc import Collection
from typing import Any

import pandas as pd

KEYS = ["task", "features", "percent", "subset"]
OWN_FEATURES = ("style", "content", "fused")  # the trained encoder's
SPOT_FEATURES = ("spots", "fused_spots", "oddity")  # and what it gives of the patches
HEADLINES = ["macro_f1", "weighted_f1", "accuracy", "top_5"]


def source_of(name: str) -> tuple[str, str]:
    """A feature set's encoder ("", "untrained_", or a baseline's name), and what the saved model calls the set."""
    features = name.removeprefix("untrained_")
    return (name.removesuffix(features), features) if features in OWN_FEATURES + SPOT_FEATURES else (name, "content")


def usual_features(sets: Collection[str]) -> str:
    return "fused" if "fused" in sets else "content"


def score_table(records: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(records, columns=None if records else [*KEYS, "macro_f1"])


def headlines(table: pd.DataFrame, subset: str) -> dict[str, Any]:
    """{task: {features: {"labels_10": {"macro_f1": ...}}}}."""
    nested: dict[str, Any] = {}
    for row in table[table.subset == subset].to_dict("records"):
        shown = {name: round(row[name], 4) for name in HEADLINES if pd.notna(row.get(name))}
        nested.setdefault(row["task"], {}).setdefault(row["features"], {})[f"labels_{row['percent']}"] = shown
    return nested
