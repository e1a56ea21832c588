"""Progress with the time left, as plain lines that read the same in a terminal and in a log."""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta

SECONDS_BETWEEN_LINES = 10


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def time_left(seconds: float, share_done: float) -> str:
    return f"{timedelta(seconds=round(seconds * (1 - share_done) / share_done))} left"


def track[Item](items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    """Yield `items`, and say how far the work is whenever it has been quiet for a while."""
    start = last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - last > SECONDS_BETWEEN_LINES and done < total:
            say(f"{label}: {done / total:.0%}, {time_left(now - start, done / total)}")
            last = now
