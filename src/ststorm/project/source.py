"""The user's folder of images and labels, which is only read, and copying from it into data/."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ststorm.data.files import find_files
from ststorm.data.hashes import hash_files, md5
from ststorm.data.labels.records import classes_file
from ststorm.errors import InputError
from ststorm.params import read_yaml, write_yaml
from ststorm.progress import say, track
from ststorm.project.checkout import Checkout
from ststorm.project.record import RECORD, write_record
from ststorm.project.stored import Listing, Storage


@dataclass(frozen=True)
class Source:
    """What it holds now. Each file goes by the name that its copy gets in data/."""

    root: Path
    paths: dict[str, str]
    files: Listing  # those that can be read
    tables: set[str]


def read_source(checkout: Checkout) -> Source:
    """Every image, and the tables that `data.labels` names; while that is `auto`, every table."""
    meta = read_yaml(checkout.path / "data.dvc").get("meta", {})
    if "source" not in meta:
        raise InputError("data.dvc records no source: set meta.source there to the folder that gets new images")
    root, labels = Path(meta["source"]), read_yaml(checkout.path / "params.yaml")["data"]["labels"]
    _require(root)
    images, candidates = find_files(root)
    named = [] if labels == "auto" else [labels] if isinstance(labels, str) else labels or []

    # The tables given to `init` may lie outside the folder. One that the user made in data/ has no source.
    label_files = {name: root / name for name in named if (root / name).exists() and not Path(name).is_absolute()}
    for path in (root / each for each in meta.get("labels", [])):
        if labels == "auto" or _copy_name(root, path) in named:
            label_files[_copy_name(root, path)] = _require(path)
    tables = {name: str(path) for path, name in table_copies(root, list(map(str, label_files.values()))).items()}
    if labels == "auto":  # labels may arrive after the images
        tables = {name: os.path.join(root, name) for name in candidates} | tables
    paths = {name: os.path.join(root, name) for name in images} | tables
    names, files = list(paths), list(paths.values())
    hashes, failures = hash_files(files, md5, checkout.home / ".state/source-hashes.json")
    for place, cause in failures.items():
        say(f"Skipped {files[place]}: {cause}")
    return Source(root, paths, {names[place]: digest for place, digest in hashes.items()}, set(tables))


def _require(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path} is missing: mount it, or correct `meta` in data.dvc")
    return path


def record_source(project: Path, source: Path, label_files: Sequence[str]) -> None:
    """Note where data/ came from and what that held, once it has been copied and added to DVC."""
    checkout, data = Checkout(project.resolve(), project.resolve()), project / "data"
    with Storage.of(checkout) as storage:
        files = storage.listing() or {}
    tables = files.keys() & table_copies(source, label_files).values()
    write_record(data, files, {files[name]: (data / name).read_bytes() for name in tables})
    checkout.dvc("add", f"data/{RECORD}")
    origin = {"source": str(source), "labels": [str(source / name) for name in label_files]}
    write_yaml(read_yaml(project / "data.dvc") | {"meta": origin}, project / "data.dvc")


def table_copies(source: Path, label_files: Sequence[str]) -> dict[Path, str]:
    """Where each label file goes inside data/."""
    tables = [source / name for name in label_files]
    tables += filter(None, map(classes_file, list(tables)))
    copies = {path: _copy_name(source, path) for path in tables}
    if len(set(copies.values())) < len(copies):
        raise InputError("two label files have the same name: rename one")
    return copies


def _copy_name(source: Path, table: Path) -> str:
    return table.relative_to(source).as_posix() if table.is_relative_to(source) else table.name


def copy_files(copies: dict[Path, str], data: Path) -> None:
    for original, name in track(copies.items(), len(copies), "copying"):
        try:
            put(original, data / name)
        except (FileNotFoundError, PermissionError) as error:
            say(f"Skipped {original}: {error.strerror}")


def put(contents: Path | bytes, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(".draft")  # the old file may be a link into DVC's cache
    if isinstance(contents, Path):
        shutil.copyfile(contents, draft)
    else:
        draft.write_bytes(contents)
    draft.replace(path)
