"""What the page shows for each task, and for the feature spaces."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ststorm.config import ReportParams
from ststorm.data.labels.columns import named
from ststorm.data.store import Store
from ststorm.report import breakdowns, figures, spaces
from ststorm.report.heat import Painter

MISTAKES, QUERIES, NEIGHBOURS = 12, 5, 5
CATCHES = (0.5, 0.8, 0.9, 0.95, 1.0)
MAX_SEARCHED, MAX_MAPPED = 3000, 500


@dataclass
class Images:
    """All share one row order."""

    paths: pd.Series
    labels: pd.DataFrame
    columns: pd.DataFrame  # everything that the label tables and folder names say
    store: Store | None  # None keeps every photograph out
    painter: Painter | None = None


def task_section(
    task: str,
    scores: pd.DataFrame,
    predictions: pd.DataFrame,
    verdict: dict[str, Any],
    images: Images,
    params: ReportParams,
) -> dict[str, Any]:
    """`scores` are this task's, on the test split."""
    test, colours = predictions[predictions.scored], figures.feature_colours(list(scores.features.unique()))
    doubted, curve, screen, painter = suspects(predictions), verdict["curve"], verdict["screen"], images.painter
    rates = breakdowns.misses_and_alarms(test) if screen and "auroc" in screen else None
    columns = [named(images.columns, name, "report.columns") for name in params.columns]
    return {
        "scores": {
            name: own.set_index("percent").to_dict("index") for name, own in scores.groupby("features", sort=False)
        },
        "colours": colours,
        "efficiency": figures.label_efficiency(scores, colours) if len(scores) else None,
        "class_count": test.actual.nunique(),
        "classes": breakdowns.per_class(test),
        "confusion": breakdowns.confusion(test),
        "rare": [] if screen else breakdowns.rare_classes(predictions, params.sensitivity),
        "slices": {column: breakdowns.by_column(test, images.columns[column]) for column in columns},
        "confidence": {"stated": test.confidence.mean(), "right": (test.actual == test.predicted).mean()},
        "curve": curve,
        "curve_chart": figures.learning_curve(curve) if len(curve) > 1 else None,
        "trade_off": None if rates is None else figures.trade_off(rates, screen["false_alarms"], 1 - screen["caught"]),
        "alarms_at": {}
        if rates is None
        else {catch: rates.false_alarms[rates.missed <= 1 - catch + 1e-9].min() for catch in CATCHES},
        "examples": painter.examples(predictions, task) if painter else [],
        "suspect_count": len(doubted),
        "mistakes": [
            mistake
            | {"path": images.paths[row], "photo": None}
            | (painter.pair(row, task, mistake["predicted"]) if painter else {})
            for row, mistake in doubted.drop_duplicates("unit")[:MISTAKES].to_dict("index").items()
        ],
    }


def suspects(predictions: pd.DataFrame) -> pd.DataFrame:
    """The labels that a head which never saw them disputes, the most doubtful first."""
    return predictions[predictions.doubt > 0].sort_values("doubt", ascending=False, kind="stable")


def space_section(branches: dict[str, Store], splits: pd.Series, images: Images) -> dict[str, Any]:
    """Test images are the queries and the points, if there are any. `splits` is "" where there are no features."""
    rng = np.random.default_rng(0)
    shown, training = (rng.permutation(np.flatnonzero(splits == name)) for name in ("test", "train"))
    shown = (shown if len(shown) else training)[:MAX_MAPPED]
    queries = shown[: min(QUERIES, len(training) // 2)]
    searched = np.concatenate([queries, training[~np.isin(training, queries)][:MAX_SEARCHED]])
    neighbours, maps = {}, {}
    for name, features in branches.items():
        if images.store is not None:
            found = searched[spaces.nearest(spaces.directions(features[searched]), len(queries), NEIGHBOURS)]
            neighbours[name] = [_photo(images, rows) for rows in found]
        if len(shown) >= 5:
            maps[name] = spaces.flat_map(spaces.directions(features[shown]))
    colourings = {task: images.labels[task].to_numpy(object)[shown] for task in images.labels.columns[:2]}
    return {
        "queries": [_photo(images, row) for row in queries.tolist()],
        "neighbours": neighbours,
        "maps": [_coloured(task, names, maps) for task, names in (colourings or {"": np.full(len(shown), "")}).items()],
    }


def _coloured(task: str, names: np.ndarray, maps: dict[str, np.ndarray]) -> dict[str, Any]:
    commonest = pd.Series(names[names != ""]).value_counts().index[: len(figures.COLOURS)]
    legend = dict(zip(sorted(commonest), figures.COLOURS, strict=False))
    colours = [legend.get(name, figures.OTHER) for name in names]
    return {
        "task": task,
        "legend": legend,
        "charts": {name: figures.scatter(each, colours) for name, each in maps.items()},
    }


def _photo(images: Images, rows: int | np.ndarray) -> bytes | None:
    return None if images.store is None else figures.photograph(np.asarray(images.store[rows]))
