"""The report's figures, as PNG bytes."""

import io

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

matplotlib.rcParams.update(
    {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
)
MAX_NAMED_CLASSES = 30


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, bbox_inches="tight", metadata={"Software": None})
    return buffer.getvalue()


def picture_grid(rows: dict[str, np.ndarray]) -> bytes:
    """Named rows of uint8 [count, side, side, 3]."""
    count, side = next(iter(rows.values())).shape[:2]
    figure = Figure(figsize=(1.3 * count, 1.3 * len(rows)))
    axes = figure.add_axes((0, 0, 1, 1), frame_on=False)
    axes.imshow(np.vstack([np.hstack(list(row)) for row in rows.values()]))
    axes.set(xticks=[], yticks=(np.arange(len(rows)) + 0.5) * side, yticklabels=list(rows))
    return _png(figure)


def long_form(history: list[dict[str, float]]) -> list[dict[str, float | str]]:
    """One point per record, so that `dvc plots` needs no list of each method's terms."""
    return [
        {"epoch": record["epoch"], "curve": name, "value": value}
        for record in history
        for name, value in record.items()
        if name not in ("epoch", "seconds")
    ]


def curves(history: list[dict[str, float]]) -> bytes:
    points = pd.DataFrame(long_form(history), columns=["epoch", "curve", "value"])
    rows = max(1, -(-points.curve.nunique() // 4))
    figure = Figure(figsize=(10, 1.9 * rows))
    figure.subplots_adjust(hspace=0.55, wspace=0.3)
    for number, (name, curve) in enumerate(points.groupby("curve", sort=False), 1):
        axes = figure.add_subplot(rows, 4, number, title=name)
        axes.plot(curve.epoch, curve.value, marker="." if len(curve) < 12 else "")
    return _png(figure)


def shortcut(points: list[dict[str, float]]) -> bytes:
    figure = Figure(figsize=(5, 3))
    axes = figure.add_subplot(xlabel="epoch", ylabel="test accuracy of content features")
    for name in ("clean", "stylized"):
        axes.plot([point["epoch"] for point in points], [point[name] for point in points], "o-", label=name)
    axes.legend(frameon=False)
    return _png(figure)


def confusion(task: str, pairs: pd.DataFrame) -> bytes:
    names = sorted({*pairs.actual, *pairs.predicted})
    counts = pd.crosstab(pairs.actual, pairs.predicted).reindex(index=names, columns=names, fill_value=0).to_numpy()
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    side = min(10, 2 + 0.35 * len(names))
    figure = Figure(figsize=(side, side))
    axes = figure.add_subplot(title=task, xlabel="predicted", ylabel="actual")
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(names) <= MAX_NAMED_CLASSES:
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(names)), names)
        for (row, column), count in np.ndenumerate(counts):
            axes.text(
                column,
                row,
                str(count),
                ha="center",
                va="center",
                color="white" if shares[row, column] > 0.5 else "black",
            )
    return _png(figure)
