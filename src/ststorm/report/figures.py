"""Charts as SVG, and photographs as JPEG or PNG. Users' text goes in the page, where any script shows."""

import io

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

matplotlib.rcParams.update(
    {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "svg.hashsalt": "ststorm"}
)
COLOURS = ["#2563b8", "#e07b16", "#2b9361", "#c93a4b", "#8459c0", "#8a5a44", "#d667b3", "#a3a326", "#1ba6b8"]
OTHER = "#a5acb8"


def _axes(width: float, height: float, left: float = 0.5, bottom: float = 0.45) -> Axes:
    """Margins are in inches: measuring the labels would take longer than drawing."""
    corner = (left / width, bottom / height)
    return Figure(figsize=(width, height)).add_axes((*corner, 0.97 - corner[0], 0.96 - corner[1]))


def _svg(axes: Axes) -> bytes:
    buffer = io.BytesIO()
    axes.get_figure(root=True).savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})  # type: ignore[union-attr]
    return buffer.getvalue()


def feature_colours(names: list[str]) -> dict[str, str]:
    """A twin has its encoder's colour."""
    kinds = list(dict.fromkeys(name.removeprefix("untrained_") for name in names))
    return {name: COLOURS[kinds.index(name.removeprefix("untrained_")) % len(COLOURS)] for name in names}


def label_efficiency(scores: pd.DataFrame, colours: dict[str, str]) -> bytes:
    axes = _axes(4.6, 3.2)
    for name, own in scores.groupby("features", sort=False):
        style = "--" if name.startswith("untrained_") else "o-"
        axes.plot(own.percent, 100 * own.macro_f1, style, color=colours[name], markersize=4)
    axes.set(xscale="log", xlabel="share of the training labels", ylabel="test macro-F1")
    axes.set_xticks([1, 10, 100], ["1%", "10%", "100%"])
    axes.minorticks_off()
    return _svg(axes)


def learning_curve(points: list[dict[str, float]]) -> bytes:
    axes, table = _axes(4.6, 2.8), pd.DataFrame(points)
    axes.fill_between(table.labels, 100 * table.low, 100 * table.high, color=COLOURS[0], alpha=0.12, linewidth=0)
    axes.plot(table.labels, 100 * table.macro_f1, "o-", color=COLOURS[0], markersize=4)
    axes.set(xscale="log", xlabel="labels", ylabel="macro-F1")
    axes.set_xticks(table.labels, table.labels)
    axes.minorticks_off()
    return _svg(axes)


def trade_off(rates: pd.DataFrame, false_alarms: float, missed: float) -> bytes:
    """With a dot at the saved threshold."""
    axes = _axes(4.6, 2.8)
    axes.plot(100 * rates.false_alarms, 100 * rates.missed, color=COLOURS[0])
    axes.plot(100 * false_alarms, 100 * missed, "o", color=COLOURS[3])
    axes.set(xlabel="false alarms, per cent", ylabel="missed, per cent")
    return _svg(axes)


def long_form(history: list[dict[str, float]]) -> list[dict[str, float | str]]:
    """One point per record, so that `dvc plots` needs no list of each method's terms."""
    return [
        {"epoch": record["epoch"], "curve": name, "value": value}
        for record in history
        for name, value in record.items()
        if name not in ("epoch", "seconds")
    ]


def curves(history: list[dict[str, float]]) -> dict[str, bytes]:
    drawn = {}
    for name, own in pd.DataFrame(long_form(history), columns=["epoch", "curve", "value"]).groupby("curve", sort=False):
        axes = _axes(2.2, 1.4, bottom=0.25)
        axes.plot(own.epoch, own.value, marker="." if len(own) < 12 else "", color=COLOURS[0])
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(3))
        drawn[name] = _svg(axes)
    return drawn


def shortcut(points: list[dict[str, float]]) -> bytes:
    axes, table = _axes(4.6, 2.8), pd.DataFrame(points)
    for name, colour in zip(("clean", "stylized"), COLOURS, strict=False):
        axes.plot(table.epoch, 100 * table[name], "o-", label=name, color=colour)
    axes.set(xlabel="epoch", ylabel="test accuracy")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return _svg(axes)


def scatter(points: np.ndarray, colours: list[str]) -> bytes:
    axes = _axes(4, 3.4, left=0.1, bottom=0.1)
    axes.scatter(points[:, 0], points[:, 1], c=colours, s=14, linewidths=0)
    axes.set_axis_off()
    return _svg(axes)


def photograph(pixels: np.ndarray) -> bytes:
    """One uint8 [side, side, 3], or a strip of [count, side, side, 3]."""
    image, buffer = Image.fromarray(np.hstack(list(pixels)) if pixels.ndim == 4 else pixels), io.BytesIO()
    image.thumbnail((10_000, 192))
    image.save(buffer, "JPEG", quality=90, subsampling=0)
    return buffer.getvalue()


def picture_grid(rows: dict[str, np.ndarray]) -> bytes:
    """Named rows of uint8 [count, side, side, 3], as one PNG."""
    count, side = next(iter(rows.values())).shape[:2]
    figure, buffer = Figure(figsize=(1.3 * count, 1.3 * len(rows))), io.BytesIO()
    axes = figure.add_axes((0, 0, 1, 1), frame_on=False)
    axes.imshow(np.vstack([np.hstack(list(row)) for row in rows.values()]))
    axes.set(xticks=[], yticks=(np.arange(len(rows)) + 0.5) * side, yticklabels=list(rows))
    figure.savefig(buffer, format="png", dpi=110, bbox_inches="tight", metadata={"Software": None})
    return buffer.getvalue()
