"""Shorten a command's start and end, which in a short stage are most of its time."""

import atexit
import gc

OBJECTS_BETWEEN_COLLECTIONS = 100_000  # Python's own figure is 700


def collect_rarely() -> None:
    """Importing PyTorch or MLflow makes millions of objects that all live to the end, and are walked in vain."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
