"""Write the report and the metrics of stages that may run on a worker, and complete the run in MLflow."""

from typing import Any

import numpy as np
import pandas as pd

from ststorm.audit.findings import summary
from ststorm.config import Params
from ststorm.data.spreadsheets import write_csv
from ststorm.data.store import open_store
from ststorm.evaluation import wording
from ststorm.evaluation.stored import open_features
from ststorm.evaluation.tables import headlines, score_table
from ststorm.inference.model import Model
from ststorm.progress import say
from ststorm.report import figures
from ststorm.report.heat import Painter
from ststorm.report.page import render
from ststorm.report.sections import Images, space_section, suspects, task_section
from ststorm.stages import files
from ststorm.stages.files import read_json, write_json
from ststorm.stages.resuming import clear_checkpoints
from ststorm.tracking.runs import finish_run

REPORT = files.OUTPUTS / "report.html"
PICTURES = files.OUTPUTS / "pictures"
SUSPECTS, SUSPECT_COLUMNS = files.OUTPUTS / "suspects.csv", ["path", "task", "given", "proposed", "confidence"]
METRICS = ("model", "probe", "validation", "transfer", "finetune", "compact", "pretrain")
TITLES = {"training": "What training made of some images", "stylization": "The stylization cache"}


def run(params: Params) -> None:
    training, history = (read_json(files.PRETRAIN / name) for name in ("summary.json", "history.json"))
    finetuned = read_json(files.FINETUNE / "scores.json")
    compact = read_json(files.DISTILLATION / "summary.json")
    _write_training_metrics(training, score_table(finetuned), compact)
    write_json(files.OUTPUTS / "curves.json", figures.long_form(history))
    metrics = {name: read_json(files.METRICS / f"{name}.json") for name in METRICS}

    grids = _grids() if params.report.photographs else {}
    PICTURES.mkdir(exist_ok=True)
    for name, rows in grids.items():
        (PICTURES / f"{name}.png").write_bytes(figures.picture_grid(rows))
    shortcut = read_json(files.TRANSFER / "shortcut.json")
    page = render(
        method=params.method,
        sensitivity=params.report.sensitivity,
        origin=read_json(files.MODEL / "model.json"),
        training=training,
        finetuned=bool(finetuned),
        compact=compact,
        about_compact={task: wording.about_compact(task, own) for task, own in compact.get("tasks", {}).items()},
        transfer=metrics["transfer"],
        disentanglement=read_json(files.PROBE / "disentanglement.json"),
        shortcut=shortcut and figures.shortcut(shortcut),
        curves=figures.curves(history),
        grids={
            TITLES[title]: {name: figures.photograph(row) for name, row in rows.items()}
            for title, rows in grids.items()
        },
        audit=summary(read_json(files.INGEST / "audit.json") | read_json(files.PARTITION / "audit.json")),
        **_sections(params, score_table(read_json(files.PROBE / "scores.json") + finetuned)),
    )
    REPORT.write_text(page, encoding="utf-8")
    clear_checkpoints(files.workspace())
    finish_run(params, files.workspace(), training["mlflow_run"], history, metrics, [REPORT, *PICTURES.iterdir()])
    say(f"The report is {REPORT}")


def _write_training_metrics(training: dict, finetuned: pd.DataFrame, compact: dict) -> None:
    """Here, because a stage with uncached outputs cannot be pulled back from a worker."""
    write_json(files.METRICS / "transfer.json", read_json(files.TRANSFER / "headlines.json"))
    write_json(files.METRICS / "pretrain.json", {key: training[key] for key in ("seconds", "images_per_second")})
    by_subset = {name: headlines(finetuned, name) for name in finetuned.subset.unique()}
    write_json(files.METRICS / "finetune.json", by_subset)
    estimates = {task: own["estimate"] for task, own in compact.get("tasks", {}).items() if own["estimate"]}
    rounded = {task: {name: round(value, 4) for name, value in own.items()} for task, own in estimates.items()}
    write_json(files.METRICS / "compact.json", rounded)


def _sections(params: Params, scores: pd.DataFrame) -> dict[str, Any]:
    manifest, splits, labels, columns = map(
        pd.read_parquet, (files.MANIFEST, files.SPLITS, files.LABELS, files.COLUMNS)
    )
    store = open_store(files.IMAGES) if params.report.photographs else None
    images, verdicts = Images(manifest.path, labels, columns, store), read_json(files.PROBE / "verdicts.json")
    if params.report.photographs and any(verdicts.values()):
        images.painter = Painter(Model(files.MODEL), files.DATA, manifest.path)
    tasks, sentences, doubted = {}, {}, [pd.DataFrame(columns=SUSPECT_COLUMNS)]
    for number, (task, verdict) in enumerate(verdicts.items()):
        remarks = wording.about_screen(verdict) + wording.about_labels(verdict)
        remarks += wording.about_features(verdict, params.model.pretrained)
        sentences[task] = wording.about_score(task, verdict), remarks
        if verdict and verdict["estimate"]:
            own = scores[(scores.task == task) & (scores.subset == "test")]
            predictions = pd.read_parquet(files.predictions(number))
            tasks[task] = task_section(task, own, predictions, verdict, images, params.report)
            found = suspects(predictions).rename(columns={"actual": "given", "predicted": "proposed"})
            doubted.append(found.assign(path=manifest.path[found.index], task=task)[SUSPECT_COLUMNS])
    write_csv(SUSPECTS, doubted)
    sets, sampled = open_features(files.EMBED), splits.split.where(splits.sampled, "")
    branches = {name: parts[0] for name, parts in sets.items() if name in ("style", "content")}
    return {
        "verdicts": verdicts,
        "sentences": sentences,
        "tasks": tasks,
        "spaces": space_section(branches, sampled, images),
    }


def _grids() -> dict[str, dict[str, np.ndarray]]:
    rows = pd.read_parquet(files.PRETRAINING).row.to_numpy()
    shown = np.random.default_rng(0).permutation(len(rows))[:8]
    references = np.load(files.STYLIZE / "view_references.npy")[shown]
    cached = {
        "source": open_store(files.IMAGES)[rows[shown]],
        "reference": np.load(files.STYLIZE / "bank.npy")[references],
        "cached view": open_store(files.VIEWS)[shown],
    }
    return {"training": dict(np.load(files.PRETRAIN / "pictures.npz")), "stylization": cached}
