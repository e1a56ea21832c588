"""Hashes of what dvc.yaml says that a stage depends on."""

import hashlib
import json
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import Any

from ststorm.params import read_yaml


def fingerprint(stage: str, with_inputs: bool = False) -> str:
    """Of the stage's params and source files, and perhaps of the files that it reads."""
    params, definition = read_yaml(Path("params.yaml")), read_yaml(Path("dvc.yaml"))["stages"][stage]
    definition = definition.get("do", definition)
    values = [_value(params, key) for key in definition["params"]]
    digest = hashlib.sha256(json.dumps(values, default=str).encode())
    for path in _files(dep for dep in definition["deps"] if with_inputs or dep.startswith("src/")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def _value(params: Any, key: str | dict) -> Any:
    if not isinstance(key, str):  # the whole file
        return params
    names = key.replace("${method}", params["method"]).split(".")
    return reduce(lambda section, name: section.get(name, {}), names, params)


def _files(deps: Iterable[str]) -> list[Path]:
    found = [path for dep in map(Path, deps) for path in (sorted(dep.rglob("*")) if dep.is_dir() else [dep])]
    return [path for path in found if path.is_file() and "__pycache__" not in path.parts]
