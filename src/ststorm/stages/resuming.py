"""Where a training stage keeps its checkpoints: outside its outputs, which DVC deletes before a run."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ststorm.stages import files
from ststorm.stages.fingerprints import fingerprint

CHECKPOINTS = Path(".state/checkpoints")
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


def clear_checkpoints(workspace: Path) -> None:
    """Not done by the training stage itself: DVC may yet fail to store its outputs, on a full disk."""
    for folder in (workspace / CHECKPOINTS).glob("*/"):
        with suppress(Timeout, FileNotFoundError), FileLock(folder.with_suffix(".lock"), timeout=0):
            if (folder / "finished").exists() or time.time() - folder.stat().st_mtime > ABANDONED_AFTER:
                shutil.rmtree(folder)
