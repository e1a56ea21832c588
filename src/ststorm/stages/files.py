"""Where the stages keep things. dvc.yaml lists the same paths."""

import json
import os
import re
from pathlib import Path
from typing import Any

DATA = Path("data")
CACHE = Path(".state/cache")  # hashes, sketches and checks of files that have not changed; it can be deleted
METRICS = Path("metrics")
OUTPUTS = Path("outputs")
INGEST = OUTPUTS / "ingest"
IMAGES = OUTPUTS / "images"
MANIFEST = INGEST / "manifest.parquet"
LABELS = INGEST / "labels.parquet"
COLUMNS = INGEST / "columns.parquet"
RETAKES = OUTPUTS / "retakes/ties.parquet"
PARTITION = OUTPUTS / "partition"
SPLITS = PARTITION / "splits.parquet"
PRETRAINING = PARTITION / "pretraining.parquet"
RESTYLED = PARTITION / "restyled.npy"
EMBEDDED = PARTITION / "embedded.npy"
FRACTIONS = PARTITION / "fractions.parquet"
STYLIZE = OUTPUTS / "stylize"
VIEWS = OUTPUTS / "views"
TARGETS = OUTPUTS / "targets"
STYLIZED_TEST = TARGETS / "stylized"
PRETRAIN = OUTPUTS / "pretrain"
ENCODERS = {"": PRETRAIN / "encoders/trained.safetensors", "untrained_": PRETRAIN / "encoders/untrained.safetensors"}
STYLIZER = PRETRAIN / "stylizer.safetensors"
SNAPSHOTS = PRETRAIN / "encoders/snapshots"
EMBED = OUTPUTS / "embed"
SPOTS = OUTPUTS / "spots"
BASELINES = OUTPUTS / "baselines"
PROBE = OUTPUTS / "probe"
CONFUSIONS = PROBE / "confusion"
MODEL = OUTPUTS / "model"
FINETUNE = OUTPUTS / "finetune"
COMPACT = OUTPUTS / "compact"
DISTILLATION = OUTPUTS / "distillation"
TRANSFER = OUTPUTS / "transfer"


def workspace() -> Path:
    """The project's own folder, even from an experiment's temporary copy."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def feature_cache() -> Path:
    """Outside the outputs, which DVC deletes before each run."""
    return workspace() / ".state" / "features"


def confusion(number: int, task: str) -> Path:
    safe_name = re.sub(r"\W", "_", task)[:50]
    return CONFUSIONS / f"{number}_{safe_name}.json"


def predictions(number: int) -> Path:
    return PROBE / f"predictions_{number}.parquet"


def fresh(path: Path) -> Path:
    """`path`, with its folder made."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_json(path: Path, value: Any) -> None:
    draft = fresh(path).with_suffix(".draft")  # a killed stage leaves no half file to resume from
    draft.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    draft.replace(path)


def write_records(path: Path, table: Any) -> None:
    """A pandas table as JSON, where a class name cannot turn into a number or a formula."""
    write_json(path, json.loads(table.to_json(orient="records", double_precision=6)))
