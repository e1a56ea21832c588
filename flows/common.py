"""What every flow needs."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from prefect import get_run_logger

from ststorm.errors import InputError
from ststorm.project.tools import Log

DVC_TIPS = re.compile(r"To track the changes|To enable auto staging|\s+git add |\s+dvc config |Use `dvc push`")


class _NoTraceback(logging.Filter):
    """An InputError's message says it all."""

    def filter(self, record: logging.LogRecord) -> bool:
        if record.exc_info and isinstance(record.exc_info[1], InputError):
            record.exc_info = None
        return True


for _logger in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_logger).addFilter(_NoTraceback())


def run_log() -> Log:
    logger = get_run_logger()
    return lambda line: DVC_TIPS.match(line) or logger.info(line)


@contextmanager
def until_flow_ends() -> Iterator[threading.Event]:
    """Cancelling interrupts the flow's own thread alone. This tells its tasks' threads."""
    ended = threading.Event()
    try:
        yield ended
    finally:
        ended.set()
