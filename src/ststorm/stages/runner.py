"""Check the params, run a stage, and make sure that nothing it depends on changed meanwhile."""

import importlib
import sys
from pathlib import Path

from ststorm.errors import InputError, exit_on_input_error
from ststorm.params import read_params
from ststorm.stages.fingerprints import fingerprint
from ststorm.startup import collect_rarely


def main() -> None:
    collect_rarely()
    stage, *arguments = sys.argv[1:]
    with exit_on_input_error():
        params = read_params(Path())  # before the slow imports
        before = fingerprint(stage)
        importlib.import_module(f"ststorm.stages.{stage}").run(params, *arguments)
        # DVC reads both after the stage ends, and would credit this output to the new values.
        if fingerprint(stage) != before:
            raise InputError(f"the params or source of {stage} were edited while it ran; run it again")
