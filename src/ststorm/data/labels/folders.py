"""What a path says about an image: its split, domain, class or group."""

import re
from collections import Counter

import pandas as pd

from ststorm.data.files import fold, tidy
from ststorm.errors import InputError

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
UNLABELLED = re.compile(r"_*(un_?labell?ed|no[-_ ]?labels?|unsup(ervised)?)([-_ ]?(images|data))?")
WRAPPER = re.compile(r"labell?ed|images?|imgs?")
GROUP = re.compile(r"(cam(era)?|clip|vid(eo)?|seq(uence)?|patient|lesion|subject)([-_ ].*|)\d+")
NOT_A_CLASS = re.compile(
    r"(19|20)\d\d([-_.]?\d\d){0,2}([-_ t].*)?"  # dates
    r"|(.*[-_ ])?(part|batch|shard|day|run|session|images?)[-_ ]?\d+"
    r"|\d{3}[a-z_]{5}"  # a camera's DCIM folders
)


def path_columns(paths: list[str], meaning: str | None, pattern: re.Pattern[str] | None) -> pd.DataFrame:
    """One row per path; "" is a missing value. `meaning` names the folder levels, or is "auto"."""
    folders = [tuple(tidy(name) for name in path.split("/")[:-1]) for path in paths]
    distinct = Counter(folders)
    if meaning == "auto":
        rows = _infer(distinct)
    else:
        roles = meaning.strip("/").split("/") if meaning else []
        rows = {folder: _read(_labelled_part(folder), roles) for folder in distinct}
    columns = pd.DataFrame([rows[folder] for folder in folders], index=range(len(paths)), dtype=str)
    if pattern:
        if not pattern.groupindex:
            raise InputError("data.pattern needs a named group, such as (?P<camera>cam\\d+)")
        found = [pattern.search(path) for path in paths]
        if not all(found):
            raise InputError(f"data.pattern does not match {paths[found.index(None)]}")
        for name in pattern.groupindex:
            columns[name] = [match[name] for match in found if match]
    return columns.fillna("")


def _read(folder: tuple[str, ...], roles: list[str]) -> dict[str, str]:
    return {role: name for role, name in zip(roles, folder, strict=False) if role != "-"}


def _labelled_part(folder: tuple[str, ...]) -> tuple[str, ...]:
    names = [bool(UNLABELLED.fullmatch(fold(name))) for name in folder]
    return folder[: names.index(True)] if any(names) else folder


def _infer(images_in: Counter[tuple[str, ...]]) -> dict[tuple[str, ...], dict[str, str]]:
    named = {SPLIT_NAMES.get(fold(name)) for folder in images_in for name in folder}
    has_splits = "train" in named and bool(named & {"validation", "test"})  # else trains are a class
    rows: dict[tuple[str, ...], dict[str, str]] = {folder: {} for folder in images_in}
    rest = {}
    for folder in images_in:
        names = [name for name in _labelled_part(folder) if not WRAPPER.fullmatch(fold(name))]
        split = next((name for name in names if has_splits and fold(name) in SPLIT_NAMES), None)
        if split:
            names.remove(split)
            rows[folder]["split"] = split
        if names:
            rest[folder] = tuple(names)
    while len({fold(names[0]) for names in rest.values()}) == 1:  # a folder around everything
        rest = {folder: names[1:] for folder, names in rest.items() if names[1:]}
    if rest:
        depths: Counter[int] = Counter()
        for folder, below in rest.items():
            depths[len(below)] += images_in[folder]
        roles = _roles(set(rest.values()), depths.most_common(1)[0][0])
        for folder, below in rest.items():
            rows[folder] |= _read(below, roles)
    return rows


def _roles(folders: set[tuple[str, ...]], depth: int) -> list[str]:
    def all_match(pattern: re.Pattern[str], level: int) -> bool:
        return all(pattern.fullmatch(fold(names[level])) for names in folders if names[level:])

    outer = "group" if all_match(GROUP, 0) else "-" if all_match(NOT_A_CLASS, 0) else "label"
    if depth == 1:
        return [outer]
    if all_match(GROUP, 1) and outer != "group":
        return [outer, "group"]
    pairs = {(fold(names[0]), fold(names[1])) for names in folders if names[1:]}
    parents_of = Counter(inner for _, inner in pairs)
    shared = 2 * sum(count > 1 for count in parents_of.values()) >= len(parents_of) > 1
    if depth == 2 and shared and outer != "-" and not all_match(NOT_A_CLASS, 1):
        return ["domain" if outer == "label" else outer, "label"]
    return ["group"] if outer == "group" else []
