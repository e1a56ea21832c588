"""The files that a project gets from the installed package, at `init` and at each upgrade."""

import hashlib
import json
import tomllib
from importlib.metadata import version
from pathlib import Path
from typing import Any

from packaging.version import Version

from ststorm.errors import InputError
from ststorm.params import PACKAGE, TEMPLATE, read_yaml, write_yaml
from ststorm.project.tools import git

RECORD = "src/installed.json"  # the version that was copied, and each file's hash as it was copied
# How DVC watches the installed package, with no machine's path in git. Its error for a dead link shows this name.
LINK = ".package-delete-if-broken"
USERS_OWN = (".dvc/config", ".gitattributes", ".gitignore", "params.yaml", "prefect.yaml")


def packaged_files() -> dict[str, Path]:
    """Each file's name in a project. pyproject.toml alone lists the pipeline's files."""
    roots = {"src/ststorm": PACKAGE, "src/dvc.yaml": PACKAGE / "project/upgrade_stage.yaml"}
    if TEMPLATE.is_relative_to(PACKAGE):
        roots["."] = TEMPLATE
    else:  # an editable install
        build = tomllib.loads((TEMPLATE / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
        roots |= {name: TEMPLATE / name for name in build["targets"]["wheel"]["force-include"]}
    found = {
        (name / path.relative_to(root)).as_posix(): path
        for name, root in ((Path(name), root) for name, root in roots.items())
        for path in (root.rglob("*") if root.is_dir() else [root])
        if path.is_file() and "__pycache__" not in path.parts
    }
    return {name: path for name, path in sorted(found.items()) if not name.startswith("src/ststorm/template/")}


def install(project: Path) -> None:
    """The code is versioned with the results, so that an old commit reruns as it first ran."""
    files = packaged_files()
    _copy(project, files, list(files))


def upgrade(project: Path) -> list[str]:
    """Copy what the installed package has changed, keeping the user's edits. Returns those names."""
    if not (project / RECORD).exists():
        raise InputError("run this in a project made by `ststorm init`")
    record, files = json.loads((project / RECORD).read_bytes()), packaged_files()
    link_package(project, PACKAGE)
    if Version(version("ststorm")) < Version(record["version"]):  # a colleague has upgraded the project
        return []
    was, now = record["files"], _hashes(files)
    changed = sorted(name for name in was.keys() | now.keys() if was.get(name) != now.get(name))
    if edited := [name for name in changed if _hash(project / name) not in (was.get(name), now.get(name), None)]:
        raise InputError(
            f"the installed ststorm changes {', '.join(edited)}, which you have edited. Commit, delete those files, "
            "upgrade, and merge your edits back; or stay as you are with `dvc freeze src/dvc.yaml:package`"
        )
    _copy(project, files, changed)
    if new := [name for name in changed if name not in was]:
        git(project, "add", "--force", "--", *new)  # queued and temporary experiments leave untracked files out
    params = read_yaml(project / "params.yaml")
    if _add_missing(params, read_yaml(files["params.yaml"])):
        write_yaml(params, project / "params.yaml")
        changed.append("params.yaml")
    return changed


def link_package(project: Path, package: Path) -> None:
    link = project / LINK
    link.unlink(missing_ok=True)
    link.symlink_to(package)


def _copy(project: Path, files: dict[str, Path], names: list[str]) -> None:
    for name in names:
        if name in files:
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_bytes(files[name].read_bytes())
        else:
            (project / name).unlink(missing_ok=True)
    (project / RECORD).write_text(json.dumps({"version": version("ststorm"), "files": _hashes(files)}, indent=1) + "\n")


def _hashes(files: dict[str, Path]) -> dict[str, str | None]:
    return {name: _hash(path) for name, path in files.items() if name not in USERS_OWN}


def _hash(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16] if path.exists() else None


def _add_missing(params: Any, template: Any) -> bool:
    added = False
    for key, value in template.items():
        if key not in params:
            params[key], added = value, True
        elif isinstance(value, dict) and isinstance(params[key], dict):
            added |= _add_missing(params[key], value)
    return added
