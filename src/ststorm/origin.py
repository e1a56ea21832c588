"""What a result was made from."""

import subprocess
from pathlib import Path

from ststorm.params import read_yaml


def origin(project: Path) -> dict[str, str]:
    """The commit is empty before the project's first."""
    head = subprocess.run(["git", "rev-parse", "--verify", "-q", "HEAD"], cwd=project, capture_output=True, text=True)
    return {"commit": head.stdout.strip(), "data_hash": read_yaml(project / "data.dvc")["outs"][0]["md5"]}
