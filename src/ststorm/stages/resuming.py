"""Where a training stage keeps its checkpoints: outside its outputs, which DVC deletes before a run."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ststorm.stages import files
from ststorm.stages.fingerprints import fingerprint  # changes no result

CHECKPOINTS = Path(".state/checkpoints")
CHOICES = "choices.json"
ABANDONED_AFTER = 30 * 24 * 3600  # seconds


@contextmanager
def checkpoint_folder(stage: str, rank: int) -> Iterator[Path]:
    """Named by the stage's params, inputs and code, so that no other run can resume from it."""
    folder = files.workspace() / CHECKPOINTS / f"{stage}-{fingerprint(stage, with_inputs=True)}"
    if rank:  # only the first rank reads or writes there
        yield folder
        return
    with FileLock(files.fresh(folder.with_suffix(".lock"))):  # a second, identical run waits and reuses
        folder.mkdir(exist_ok=True)
        yield folder
        (folder / "finished").touch()


def earlier_choices(folder: Path) -> dict[str, Any]:
    """What was chosen automatically, which a resumed run keeps even on other hardware."""
    return files.read_json(folder / CHOICES) if (folder / CHOICES).exists() else {}


def keep_choices(folder: Path, choices: dict[str, Any]) -> None:
    files.write_json(folder / CHOICES, choices)


def keep_precision(folder: Path, hardware: Any) -> None:
    """For a stage that chooses nothing else."""
    hardware.precision = hardware.share(earlier_choices(folder).get("precision", hardware.precision))
    if hardware.rank == 0:
        keep_choices(folder, {"precision": hardware.precision})


def clear_checkpoints(workspace: Path) -> None:
    """Not done by the training stage itself: DVC may yet fail to store its outputs, on a full disk."""
    for folder in (workspace / CHECKPOINTS).glob("*/"):
        with suppress(Timeout, FileNotFoundError), FileLock(folder.with_suffix(".lock"), timeout=0):
            if (folder / "finished").exists() or time.time() - folder.stat().st_mtime > ABANDONED_AFTER:
                shutil.rmtree(folder)
