"""Make a standalone git and DVC project around a copy of the user's data."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ststorm.data.labels.catalog import Catalog, read_catalog
from ststorm.data.labels.records import classes_file
from ststorm.data.public_sets import PUBLIC_SETS
from ststorm.errors import InputError
from ststorm.params import PACKAGE, TEMPLATE, override, preset, read_presets, read_yaml, validate, write_yaml
from ststorm.progress import say, track
from ststorm.project.tools import run

PIPELINE_FILES = (
    "dvc.yaml",
    ".dvcignore",
    ".gitattributes",
    ".gitignore",
    ".dvc/config",
    "plots/curves.json",
    "src/run_stage.py",
)
MAX_EPOCHS = 100


def init_project(project: Path, source: Path, preset_name: str, scratch: bool, overrides: dict[str, Any]) -> Catalog:
    source = source.resolve()
    if project.exists() and (not project.is_dir() or any(project.iterdir())):
        raise InputError(f"{project} already exists and is not empty")
    if project.resolve().is_relative_to(source):
        raise InputError(f"the project cannot lie inside the data folder {source}, which is only read")
    pretrained = bool(overrides.get("model.pretrained", not scratch))
    document = override(preset(preset_name, pretrained), overrides)
    params = validate(document)
    catalog = read_catalog(source, params.data)
    tables = _table_copies(source, catalog.label_files)

    inferred = {
        "data.labels": [tables[source / name] for name in catalog.label_files] or params.data.labels,
        "data.tasks": catalog.tasks or params.data.tasks,  # auto stays, for labels added later
        "data.group": catalog.group,
        "data.domain": catalog.domain,
    }
    override(document, inferred | _folders(params.transfer.targets, params.stylize.styles))
    budget = read_presets()[preset_name].get("images_seen", {}).get("pretrained" if pretrained else "scratch")
    if budget and "train.epochs" not in overrides:
        training_images = len(catalog.paths) * (1 - params.partition.test - params.partition.validation)
        document["train"]["epochs"] = min(max(1, round(budget / training_images)), MAX_EPOCHS)

    with _all_or_nothing(project):
        _copy_data({source / path: path for path in catalog.paths} | tables, project / "data")
        run(project, "git", "init", "-q")
        run(project, "dvc", "init", "-q")
        for name in PIPELINE_FILES:
            (project / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(TEMPLATE / name, project / name)
        # The code is versioned with the results, so an old commit reruns as it first ran.
        shutil.copytree(PACKAGE, project / "src/ststorm", ignore=shutil.ignore_patterns("__pycache__", "template"))
        write_yaml(document, project / "params.yaml")
        run(project, "dvc", "add", "-q", "data")
        origin = {"source": str(source), "labels": [str(source / name) for name in catalog.label_files]}
        write_yaml(read_yaml(project / "data.dvc") | {"meta": origin}, project / "data.dvc")
        run(project, "git", "add", "-A")
    with suppress(InputError):  # with no git identity, the user's first commit does this
        run(project, "git", "commit", "-q", "-m", "Start the project")
    return catalog


def _table_copies(source: Path, label_files: list[str]) -> dict[Path, str]:
    """Where each label file goes inside data/."""
    tables = [source / name for name in label_files]
    tables += filter(None, map(classes_file, list(tables)))
    copies = {
        path: (path.relative_to(source) if path.is_relative_to(source) else Path(path.name)).as_posix()
        for path in tables
    }
    if len(set(copies.values())) < len(copies):
        raise InputError("two label files have the same name: rename one")
    return copies


def _folders(targets: dict[str, str], styles: str) -> dict[str, str]:
    """Folders named on the command line, made absolute because stages run in the project."""
    folders = {f"transfer.targets.{name}": folder for name, folder in targets.items()}
    if styles != read_yaml(TEMPLATE / "params.yaml")["stylize"]["styles"]:
        folders["stylize.styles"] = styles
    for name in targets.keys() & PUBLIC_SETS.keys():
        Path(targets[name]).mkdir(parents=True, exist_ok=True)
    for key, folder in folders.items():
        if not Path(folder).expanduser().is_dir():
            raise InputError(f"{key}: {folder} is not a folder")
    return {key: str(Path(folder).expanduser().resolve()) for key, folder in folders.items()}


def _copy_data(copies: dict[Path, str], folder: Path) -> None:
    for original, name in track(copies.items(), len(copies), "copying"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            shutil.copyfile(original, folder / name)
        except (FileNotFoundError, PermissionError) as error:
            say(f"Skipped {original}: {error.strerror}")


@contextmanager
def _all_or_nothing(project: Path) -> Iterator[None]:
    """The folder was absent or empty, so removing it loses nothing."""
    existed = project.exists()
    try:
        project.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException as error:
        shutil.rmtree(project, ignore_errors=True)
        if existed:
            project.mkdir(exist_ok=True)
        if isinstance(error, OSError):
            raise InputError(f"cannot make {project}: {error}") from error
        raise
