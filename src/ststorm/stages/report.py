"""Write the report and the training stages' metrics, and complete the run in MLflow."""

import numpy as np
import pandas as pd

from ststorm.config import Params
from ststorm.data.store import open_store
from ststorm.evaluation.tables import headlines, score_table
from ststorm.progress import say
from ststorm.report import figures
from ststorm.report.page import render
from ststorm.stages import files
from ststorm.tracking import finish_run

REPORT = files.OUTPUTS / "report.html"
PICTURES = files.OUTPUTS / "pictures"


def run(params: Params) -> None:
    # Written here because a stage with uncached outputs cannot be pulled back from a worker.
    training = files.read_json(files.PRETRAIN / "summary.json")
    files.write_json(
        files.METRICS / "pretrain.json",
        {key: training[key] for key in ("seconds", "images_per_second")},
    )
    finetuned = score_table(files.read_json(files.FINETUNE / "scores.json"))
    files.write_json(
        files.METRICS / "finetune.json",
        {name: headlines(finetuned, name) for name in finetuned.subset.unique()},
    )

    history = files.read_json(files.PRETRAIN / "history.json")
    files.write_json(files.OUTPUTS / "curves.json", figures.long_form(history))
    model = files.read_json(files.OUTPUTS / "model" / "model.json")
    confusions = sorted(
        (files.PROBE / "confusion").glob("*.json"), key=lambda path: int(path.name.split("_")[0])
    )
    pictures = {
        "training": figures.picture_grid(dict(np.load(files.PRETRAIN / "pictures.npz"))),
        "stylization": figures.picture_grid(_cached_views()),
        "losses": figures.curves(history),
        "shortcut": figures.shortcut(files.read_json(files.TRANSFER / "shortcut.json")),
    }
    for number, (task, path) in enumerate(zip(model["tasks"], confusions, strict=True)):
        pictures[f"confusion_{number}"] = figures.confusion(
            task["name"], pd.DataFrame(files.read_json(path))
        )
    for name, png in pictures.items():
        files.fresh(PICTURES / f"{name}.png").write_bytes(png)

    metrics = {
        name: files.read_json(files.METRICS / f"{name}.json")
        for name in ("probe", "validation", "transfer", "finetune", "pretrain")
    }
    page = render(
        method=params.method,
        training=training,
        chosen={task["name"]: task["features"] for task in model["tasks"]},
        scores=score_table(
            files.read_json(files.PROBE / "scores.json")
            + files.read_json(files.FINETUNE / "scores.json")
        ),
        transfer=metrics["transfer"],
        disentanglement=files.read_json(files.PROBE / "disentanglement.json"),
        audit=files.read_json(files.INGEST / "audit.json")
        | files.read_json(files.PARTITION / "audit.json"),
        pictures=pictures,
    )
    REPORT.write_text(page, encoding="utf-8")
    finish_run(
        params,
        files.workspace(),
        training["mlflow_run"],
        history,
        metrics,
        [REPORT, *sorted(PICTURES.iterdir())],
    )
    say(f"The report is {REPORT}")


def _cached_views() -> dict[str, np.ndarray]:
    rows = np.flatnonzero(pd.read_parquet(files.SPLITS).split == "train")
    shown = np.random.default_rng(0).permutation(len(rows))[:8]
    references = np.load(files.STYLIZE / "view_references.npy")[shown]
    return {
        "source": open_store(files.IMAGES)[rows[shown]],
        "reference": open_store(files.STYLIZE / "bank.npy")[references],
        "cached view": open_store(files.STYLIZE / "views.npy")[shown],
    }
