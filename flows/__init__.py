"""Prefect flows. They chain what DVC and `ststorm.project` do, and hold no copy of the graph."""

import ststorm  # noqa: F401  (turns usage reports off before Prefect is imported)
