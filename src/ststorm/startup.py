"""Settings for a whole process. Only our own commands and stages take them, never a program that imports us."""

import atexit
import ctypes
import gc
import os
import platform
import sys

OBJECTS_BETWEEN_COLLECTIONS = 100_000  # Python's own figure is 700
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def own_process(frugal: bool = False) -> None:
    """A `frugal` process gives large blocks back at once, which is slower but keeps its heap from fragmenting."""
    # Importing PyTorch or MLflow makes millions of objects that all live to the end, and are walked in vain.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(_leave_objects)  # before any library's handler, so it runs after them
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor is mapped afresh, and page faults take a third of a step.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**23 if frugal else 2**30)
        libc.mallopt(M_TRIM_THRESHOLD, 2**26 if frugal else 2**31 - 1)
    from ststorm.data.decode import raise_pillows_limits

    raise_pillows_limits()


def _leave_objects() -> None:
    """Freeing them one by one takes over a second. Triton would then list its own as leaks, so stderr ends here."""
    gc.freeze()
    sys.stdout.flush()
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
