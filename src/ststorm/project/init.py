"""Make a standalone git and DVC project around a copy of the user's data."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ststorm.config import Params
from ststorm.data.labels.catalog import Catalog, read_catalog
from ststorm.data.labels.columns import named
from ststorm.data.labels.given import GIVEN
from ststorm.data.public_sets import PUBLIC_SETS
from ststorm.errors import InputError
from ststorm.params import override, preset, validate, write_yaml
from ststorm.project.budgets import spend
from ststorm.project.source import copy_files, record_source, table_copies
from ststorm.project.template import install
from ststorm.project.tools import run


def init_project(
    project: Path, source: Path, preset_name: str, scratch: bool, overrides: dict[str, Any], weights: Sequence[str] = ()
) -> tuple[Catalog, str]:
    """Returns what was found, and its choices in words. `weights` are local files, each `FILE` or `MODEL=FILE`."""
    source = source.resolve()
    if project.exists() and (not project.is_dir() or any(project.iterdir())):
        raise InputError(f"{project} already exists and is not empty")
    if project.resolve().is_relative_to(source):
        raise InputError(f"the project cannot lie inside the data folder {source}, which is only read")
    pretrained = bool(overrides.get("model.pretrained", not scratch))
    preset_name = str(overrides.get("preset", preset_name)).removesuffix("-pretrained")
    document = preset(preset_name, pretrained)
    override(document, overrides | {"preset": document["preset"]})
    params = validate(document)
    catalog = read_catalog(source, params.data)
    tables, weight_files = table_copies(source, catalog.label_files), _weight_files(weights, params)
    for column in params.report.columns:
        named(catalog.table, column, "report.columns")

    inferred = catalog.decisions(params.data)
    if catalog.label_files and (params.data.labels != "auto" or "data.labels" in inferred):
        inferred["data.labels"] = [tables[source / name] for name in catalog.label_files]  # their names in data/
    override(document, inferred | _folders(params.transfer.targets, overrides.get("stylize.styles")))
    sizes = spend(document, [source / path for path in catalog.paths], overrides)

    with _all_or_nothing(project):
        given = [GIVEN] if (source / GIVEN).exists() else []  # the source is another project's data
        copy_files(
            {source / path: path for path in [*catalog.paths, *catalog.masks, *given]} | tables, project / "data"
        )
        run(project, "git", "init", "-q")
        install(project)
        write_yaml(document, project / "params.yaml")
        _name_deployments(project)
        copy_files(weight_files, project / "weights")
        run(project, "dvc", "add", "data", *(f"weights/{name}" for name in weight_files.values()))
        record_source(project, source, catalog.label_files)
        run(project, "git", "add", "-A")
    with suppress(InputError):  # with no git identity, the user's first commit does this
        run(project, "git", "commit", "-q", "-m", "Start the project")
    if document["preset"] == "paper-hygdl" and "stylize.styles" not in overrides:
        sizes += "\nThe paper restyles with a set of paintings: put some in styles/, or the training images will serve."
    return catalog, sizes


def _name_deployments(project: Path) -> None:
    """Projects that share a Prefect server are told apart by this name."""
    name = re.sub(r"[^\w-]+", "-", project.resolve().name).strip("-") or "project"
    file = project / "prefect.yaml"
    file.write_text(file.read_text().replace("&project ststorm", f'&project "{name}"'), encoding="utf-8")


def _weight_files(weights: Sequence[str], params: Params) -> dict[Path, str]:
    if not weights:
        return {}
    from ststorm.networks.backbone import WEIGHT_SUFFIXES, create_timm, is_timm_name  # seconds to import

    files = {}
    for text in weights:
        model, _, file = ("", "", text) if Path(text).exists() else text.rpartition("=")
        path = Path(file).expanduser()
        if not path.is_file() or path.suffix not in WEIGHT_SUFFIXES:
            raise InputError(f"--weights: {path} is not a file that ends in {', '.join(WEIGHT_SUFFIXES)}")
        model = model or (path.stem if is_timm_name(path.stem) else params.backbone)
        create_timm(model, pretrained=True, file=path)  # refuses another network's weights now
        files[path] = model + path.suffix
    return files


def _folders(targets: dict[str, str], styles: str | None) -> dict[str, str]:
    """Folders named on the command line, made absolute because stages run in the project."""
    folders = {f"transfer.targets.{name}": folder for name, folder in targets.items()}
    if styles:
        folders["stylize.styles"] = styles
    for name in targets.keys() & PUBLIC_SETS.keys():
        Path(targets[name]).mkdir(parents=True, exist_ok=True)
    for key, folder in folders.items():
        if not Path(folder).expanduser().is_dir():
            raise InputError(f"{key}: {folder} is not a folder")
    return {key: str(Path(folder).expanduser().resolve()) for key, folder in folders.items()}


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
