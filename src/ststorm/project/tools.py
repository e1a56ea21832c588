"""Run git and DVC."""

import os
import subprocess
import sys
from pathlib import Path

from ststorm.errors import InputError


def run(project: Path, *command: str, quiet: bool = True) -> str:
    """This environment's programs come first, because DVC runs stages with the `python` on PATH."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    try:
        done = subprocess.run(
            command,
            cwd=project,
            env=os.environ | {"PATH": path},
            stdout=subprocess.PIPE if quiet else sys.stderr,
            stderr=subprocess.STDOUT,
            text=True,
        )
    except FileNotFoundError:
        raise InputError(f"{command[0]} is not installed") from None
    if done.returncode:
        raise InputError(f"`{' '.join(command)}` failed. {(done.stdout or '').strip()}")
    return done.stdout
