"""Check the versions and params, run a stage, and make sure that nothing it depends on changed meanwhile."""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

from ststorm.errors import InputError, exit_on_input_error
from ststorm.params import override, read_params, read_yaml, write_yaml
from ststorm.progress import say
from ststorm.stages.fingerprints import fingerprint
from ststorm.stages.pins import require_pinned
from ststorm.startup import own_process

FRUGAL = ("retakes", "probe")  # on a large set, their heaps would grow by gigabytes


def main() -> None:
    stage, *arguments = sys.argv[1:]
    own_process(frugal=stage in FRUGAL)
    with exit_on_input_error():
        require_pinned(Path())
        params = read_params(Path())  # before the slow imports
        before = fingerprint(stage)
        decisions = importlib.import_module(f"ststorm.stages.{stage}").run(params, *arguments)
        # DVC reads both after the stage ends, and would credit this output to the new values.
        if fingerprint(stage) != before:
            raise InputError(f"the params of {stage} were edited while it ran; run it again")
        if decisions:
            record_decisions(decisions)


def record_decisions(decisions: dict[str, Any]) -> None:
    """Replace `auto` by what the stage chose. That gives the same outputs, so DVC may credit them to it."""
    if "sample" in read_yaml(Path("data.dvc")).get("meta", {}):  # the checkout's params are every project's template
        return
    write_yaml(override(read_yaml(Path("params.yaml")), decisions), Path("params.yaml"))
    settings = ", ".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in decisions.items())
    say(f"Wrote to params.yaml: {settings}")
