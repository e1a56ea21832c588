"""Upgrade a project of 0.4.0, which held a copy of the package and listed every setting."""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from ststorm.config import METHOD_NAMES
from ststorm.config.data import STYLES
from ststorm.errors import InputError
from ststorm.params import flatten, override, preset, preset_values, read_presets, read_yaml, resolve, write_yaml
from ststorm.project.template import replace_files
from ststorm.project.tools import git
from ststorm.stages.fingerprints import files_in
from ststorm.stages.pins import OLD_RECORD

OLD_PARAMS = ".state/params-0.4.0.yaml"  # for the user's comments
CODE = ("flows", "src/ststorm")
LINK = ".package-delete-if-broken"
LEFTOVERS = (OLD_RECORD, "src/dvc.yaml", "src/dvc.lock", LINK)
DELETED = {"hygdl.views": "online", "ststorm.critic_lr": 0.5, "ststorm.hidden_tokens": 3}  # with their fixed values
# With the values that keep a project's recipe.
ADDED = {"ststorm.frozen": False, "mae.min_area": 0.2, "ijepa.min_area": 0.3}
ADDED |= {f"{name}.style_pooling": False for name in ("moco", "mae", "ijepa")}


def migrate(project: Path) -> None:
    """Data, outputs and dvc.lock are not touched."""
    if "DVC_STAGE" in os.environ:  # 0.4.0's pipeline runs this command by itself
        raise InputError(
            "this project was made by an earlier ststorm, and nothing has been changed. Run `ststorm upgrade`, "
            "or go back to ststorm 0.4.0 to run it as it is"
        )
    record = json.loads((project / OLD_RECORD).read_bytes())
    if record["version"] != "0.4.0":
        raise InputError(f"ststorm {record['version']} made this project: first run `ststorm upgrade` with 0.4.0")
    params = _migrate_params(flatten(read_yaml(project / "params.yaml")))

    # A file that the user added to the code counts as an edit. `dvc freeze` edited src/dvc.yaml, which does not.
    code = [path.relative_to(project).as_posix() for folder in CODE for path in files_in(project / folder)]
    recorded = dict.fromkeys(code, "") | record["files"]
    del recorded["src/dvc.yaml"]
    replace_files(project, recorded)

    (project / OLD_PARAMS).parent.mkdir(exist_ok=True)
    shutil.copyfile(project / "params.yaml", project / OLD_PARAMS)
    write_yaml(params, project / "params.yaml")
    _rewrite(project / "prefect.yaml", r"flows/(pipeline|retrain|sweep|train)\.py:", r"ststorm.flows.\1.")
    _rewrite(project / ".gitignore", f"/{LINK}\n", "")
    shutil.rmtree(project / ".state/decoded", ignore_errors=True)  # a cache, which outputs/images replaces
    for name in LEFTOVERS:
        (project / name).unlink(missing_ok=True)
    git(project, "update-index", "--remove", "--", *LEFTOVERS)
    for folder in (*CODE, "src"):
        # The user's own scripts and hidden files may be there too.
        if all(path.is_dir() or path.suffix == ".pyc" for path in (project / folder).rglob("*")):
            shutil.rmtree(project / folder, ignore_errors=True)


def _migrate_params(old: dict[str, Any]) -> Any:
    """The nearest preset's params.yaml, with every value that differs from it written in."""
    for key, fixed in DELETED.items():
        if old.pop(key, fixed) != fixed:
            raise InputError(f"{key} is no longer a setting: set it to {fixed} in params.yaml, and upgrade again")
    old |= {key: "auto" for key, value in old.items() if key.endswith((".whiten", ".edges")) and value is True}
    old |= {key: value for key, value in ADDED.items() if key.startswith(("ststorm.", f"{old.get('method')}."))}
    if old.get("stylize.styles") == "outputs/ingest/images.npy":
        old["stylize.styles"] = STYLES
    if old.get("data.tasks") == "auto":  # `init` wrote null for what later labels may yet hold
        old |= {key: "auto" for key in ("data.group", "data.domain") if old.get(key) is None}

    def differences(name: str) -> dict[str, Any]:
        values = flatten(preset_values(name))
        return {key: value for key, value in old.items() if key not in values or value != values[key]}

    unused = tuple(f"{name}." for name in METHOD_NAMES if name != old.get("method"))
    nearest = min(read_presets(), key=lambda name: sum(not key.startswith(unused) for key in differences(name)))
    changes = differences(nearest)
    idle = resolve(override(preset(nearest), changes)).unmet_needs()  # 0.4.0 ignored these, and now they are errors
    kept = {key: value for key, value in changes.items() if key not in idle or value in (None, False, "auto")}
    return override(preset(nearest), kept)


def _rewrite(file: Path, pattern: str, replacement: str) -> None:
    if file.exists():
        file.write_text(re.sub(pattern, replacement, file.read_text(encoding="utf-8")), encoding="utf-8")
