"""Check the params, run a stage, and make sure that nothing it depends on changed meanwhile."""

import hashlib
import importlib
import json
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from ststorm.errors import InputError, exit_on_input_error
from ststorm.params import read_yaml, validate


def _value(params: Any, key: str | dict) -> Any:
    if not isinstance(key, str):  # the whole file
        return params
    names = key.replace("${method}", params["method"]).split(".")
    return reduce(lambda section, name: section.get(name, {}), names, params)


def fingerprint(stage: str) -> str:
    """A hash of the params and source files that dvc.yaml lists for the stage."""
    params, definition = (read_yaml(Path("params.yaml")), read_yaml(Path("dvc.yaml"))["stages"][stage])
    definition = definition.get("do", definition)
    values = [_value(params, key) for key in definition["params"]]
    digest = hashlib.sha256(json.dumps(values, default=str).encode())
    for source in (Path(dep) for dep in definition["deps"] if dep.startswith("src/")):
        for file in sorted(source.rglob("*.py")) if source.is_dir() else [source]:
            digest.update(file.read_bytes())
    return digest.hexdigest()


def main() -> None:
    stage, *arguments = sys.argv[1:]
    with exit_on_input_error():
        params = validate(read_yaml(Path("params.yaml")))  # before the slow imports
        before = fingerprint(stage)
        importlib.import_module(f"ststorm.stages.{stage}").run(params, *arguments)
        # DVC reads both after the stage ends, and would credit this output to the new values.
        if fingerprint(stage) != before:
            raise InputError(f"the params or source of {stage} were edited while it ran; run it again")
