"""Write the report and the training stages' metrics, and complete the run in MLflow."""

import numpy as np
import pandas as pd

from ststorm.audit.findings import summary
from ststorm.config import Params
from ststorm.data.store import open_store
from ststorm.evaluation.tables import headlines, score_table
from ststorm.progress import say
from ststorm.report import figures
from ststorm.report.page import render
from ststorm.stages import files
from ststorm.stages.files import read_json, write_json
from ststorm.tracking import finish_run

REPORT = files.OUTPUTS / "report.html"
PICTURES = files.OUTPUTS / "pictures"
METRICS = ("probe", "validation", "transfer", "finetune", "pretrain")


def run(params: Params) -> None:
    training, history = (read_json(files.PRETRAIN / name) for name in ("summary.json", "history.json"))
    finetuned = read_json(files.FINETUNE / "scores.json")
    _write_training_metrics(training, score_table(finetuned))
    write_json(files.OUTPUTS / "curves.json", figures.long_form(history))

    chosen = read_json(files.PROBE / "chosen.json")
    pictures = _draw(history, list(chosen))
    for name, png in pictures.items():
        files.fresh(PICTURES / f"{name}.png").write_bytes(png)
    metrics = {name: read_json(files.METRICS / f"{name}.json") for name in METRICS}
    page = render(
        method=params.method,
        training=training,
        chosen=chosen,
        scores=score_table(read_json(files.PROBE / "scores.json") + finetuned),
        transfer=metrics["transfer"],
        disentanglement=read_json(files.PROBE / "disentanglement.json"),
        audit=summary(read_json(files.INGEST / "audit.json") | read_json(files.PARTITION / "audit.json")),
        pictures=pictures,
    )
    REPORT.write_text(page, encoding="utf-8")
    finish_run(params, files.workspace(), training["mlflow_run"], history, metrics, [REPORT, *PICTURES.iterdir()])
    say(f"The report is {REPORT}")


def _write_training_metrics(training: dict, finetuned: pd.DataFrame) -> None:
    """Here, because a stage with uncached outputs cannot be pulled back from a worker."""
    write_json(files.METRICS / "pretrain.json", {key: training[key] for key in ("seconds", "images_per_second")})
    by_subset = {name: headlines(finetuned, name) for name in finetuned.subset.unique()}
    write_json(files.METRICS / "finetune.json", by_subset)


def _draw(history: list[dict[str, float]], tasks: list[str]) -> dict[str, bytes]:
    pictures = {
        "training": figures.picture_grid(dict(np.load(files.PRETRAIN / "pictures.npz"))),
        "stylization": figures.picture_grid(_cached_views()),
        "losses": figures.curves(history),
        "shortcut": figures.shortcut(read_json(files.TRANSFER / "shortcut.json")),
    }
    for number, task in enumerate(tasks):
        pairs = pd.DataFrame(read_json(files.confusion(number, task)))
        pictures[f"confusion_{number}"] = figures.confusion(task, pairs)
    return pictures


def _cached_views() -> dict[str, np.ndarray]:
    rows = np.flatnonzero(pd.read_parquet(files.SPLITS).split == "train")
    shown = np.random.default_rng(0).permutation(len(rows))[:8]
    references = np.load(files.STYLIZE / "view_references.npy")[shown]
    return {
        "source": open_store(files.IMAGES)[rows[shown]],
        "reference": open_store(files.STYLIZE / "bank.npy")[references],
        "cached view": open_store(files.STYLIZE / "views.npy")[shown],
    }
