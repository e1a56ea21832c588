"""Distil the saved model into a small network, when params ask for it."""

from ststorm.config import Params
from ststorm.stages import files


def run(params: Params) -> None:
    summary: dict | None = {}
    if params.compact.backbone:
        from ststorm.stages.compact_job import make_compact  # with none to make, PyTorch is not waited for

        summary = make_compact(params)
    if summary is not None:  # the first rank
        if not summary:  # DVC warns of an empty folder
            files.fresh(files.COMPACT / "README.md").write_text("Set compact.backbone to auto to make this model.\n")
        files.write_json(files.DISTILLATION / "summary.json", summary)
