"""Scores as a table with one row per `KEYS`, and as the nested JSON of the metrics files."""

from typing import Any

import pandas as pd

KEYS = ["task", "features", "percent", "subset"]
OWN_FEATURES = ("style", "content", "fused")  # the trained encoder's
HEADLINES = ["macro_f1", "weighted_f1", "accuracy", "top_5"]


def score_table(records: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(records, columns=None if records else [*KEYS, "macro_f1"])


def headlines(table: pd.DataFrame, subset: str) -> dict[str, Any]:
    """{task: {features: {"labels_10": {"macro_f1": ...}}}}."""
    nested: dict[str, Any] = {}
    for row in table[table.subset == subset].to_dict("records"):
        shown = {name: round(row[name], 4) for name in HEADLINES if pd.notna(row.get(name))}
        nested.setdefault(row["task"], {}).setdefault(row["features"], {})[f"labels_{row['percent']}"] = shown
    return nested


def choose_features(table: pd.DataFrame) -> tuple[str, dict[str, str]]:
    """The better encoder on validation data ("" or "untrained_"), and its best features for each task.

    Further training can harm published weights, and then they are what should ship.
    """
    full = table[(table.subset == "validation") & (table.percent == 100)]
    if full.empty:
        return "", {}
    scores = full.pivot_table("macro_f1", "task", "features", sort=False)
    branches = [name for name in OWN_FEATURES if name in scores]
    options = {prefix: scores[[prefix + name for name in branches]] for prefix in ("", "untrained_")}
    prefix = max(options, key=lambda prefix: options[prefix].max(axis=1).mean())
    return prefix, options[prefix].idxmax(axis=1).str.removeprefix(prefix).to_dict()
