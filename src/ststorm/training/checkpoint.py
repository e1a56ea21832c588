"""Save training as it goes, and when it is told to stop, so that it can go on from there."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from ststorm.progress import say

# Saving takes half a per cent of training, within these bounds on the seconds between saves.
WORK_PER_SAVE, SHORTEST, LONGEST = 200, 2, 600
SECONDS_BETWEEN_TRIES = 5


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.next_save = 0.0
        self.signal = 0  # the one that asked training to stop

    def load(self) -> dict[str, Any] | None:
        return torch.load(self.path, map_location="cpu", weights_only=True) if self.path.exists() else None

    def is_due(self) -> bool:
        return bool(self.signal) or time.monotonic() >= self.next_save

    def save(self, state: dict[str, Any], last: bool = False) -> None:
        """A failure keeps the checkpoint before. Training can go on without this one, but not end."""
        started = time.monotonic()
        failure = self._write(state)
        seconds = time.monotonic() - started
        self.next_save = time.monotonic() + min(max(SHORTEST, WORK_PER_SAVE * seconds), LONGEST)
        if failure:
            plan = "Waiting to save the finished training" if last else "Training goes on"
            say(f"Cannot write {self.path}: {failure}. {plan}; free some space.")
        while failure and last and not self.signal:
            time.sleep(SECONDS_BETWEEN_TRIES)
            failure = self._write(state)

    def _write(self, state: dict[str, Any]) -> str | None:
        draft = self.path.with_suffix(".draft")
        try:
            with draft.open("wb") as file:
                torch.save(state, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)
        except (OSError, RuntimeError) as error:  # torch.save wraps the former in the latter
            draft.unlink(missing_ok=True)
            return str(error.__context__ or error)
        return None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """SIGTERM and Ctrl-C wait for the step to end. A second Ctrl-C does not."""

        def note(number: int, frame: Any) -> None:
            if self.signal == number == signal.SIGINT:
                raise KeyboardInterrupt
            self.signal = number

        before = {number: signal.signal(number, note) for number in (signal.SIGTERM, signal.SIGINT)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
