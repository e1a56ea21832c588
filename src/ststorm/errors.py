"""Failures that the user can fix, and how commands show them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Something is wrong with the data, the params or the command; the message names it."""


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:  # a full disk, a missing file, a folder that may not be written
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
