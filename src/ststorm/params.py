"""Read, override and write `params.yaml`, with errors that name the key and what it allows."""

import datetime
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, CommentedMap, CommentedSeq, RoundTripConstructor, SafeConstructor, YAMLError

from ststorm.config import Params
from ststorm.errors import InputError

PACKAGE = Path(__file__).parent
# A wheel carries the pipeline's files; in a checkout they are at the top level.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]
BUDGETS = ("images_seen", "detail_megapixels")  # of a preset; `init` turns them into settings
BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below", "multiple_of": "a multiple of"}


# Dates stay text: DVC refuses a YAML date, and an impossible one would fail here, where its key is unknown.
class _RoundTrip(RoundTripConstructor):
    pass


class _Plain(SafeConstructor):
    pass


for _constructor in (_RoundTrip, _Plain):
    _constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_yaml(path: Path) -> Any:
    """The document with its comments. PyYAML would read `1e-4` as text."""
    yaml = YAML()
    yaml.Constructor = _RoundTrip
    try:
        return yaml.load(path)
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error


def read_params(project: Path) -> Params:
    if not (project / "params.yaml").exists():
        raise InputError("there is no params.yaml here: run this in a project made by `ststorm init`")
    return validate(read_yaml(project / "params.yaml"))


def write_yaml(document: Any, path: Path) -> None:
    yaml = YAML()
    yaml.width = sys.maxsize
    yaml.indent(sequence=4, offset=2)
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    yaml.dump(document, path)


def parse_overrides(texts: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts, as `-S` takes them."""
    overrides, yaml = {}, YAML(typ="safe", pure=True)
    yaml.Constructor = _Plain
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"-S {text}: write KEY=VALUE, such as train.epochs=10")
        try:
            overrides[key.strip().lstrip("+")] = yaml.load(value)
        except YAMLError as error:
            raise InputError(f"-S {text}: put this value in quotes, as in {key}='...'") from error
    return overrides


def override(document: Any, overrides: Mapping[str, Any]) -> Any:
    """Set dotted keys in place. Unknown ones are left for `validate` to name."""
    for key, value in overrides.items():
        *parents, name = key.split(".")
        section = document
        for parent in parents:
            section = section.setdefault(parent, {})
            if not isinstance(section, dict):
                raise InputError(f"{key}: {parent} is a value, not a section")
        section[name] = value.isoformat() if isinstance(value, datetime.date) else _on_one_line(value)
    return document


def _on_one_line(value: Any) -> Any:
    """A copy that is written inline, as the template's lists are."""
    if not isinstance(value, list | dict):
        return value
    items = CommentedSeq(value) if isinstance(value, list) else CommentedMap(value)
    items.fa.set_flow_style()
    return items


def flatten(document: Any, prefix: str = "") -> dict[str, Any]:
    """Each value by its dotted key."""
    flat: dict[str, Any] = {}
    for name, value in document.items():
        is_section = isinstance(value, dict) and value
        flat |= flatten(value, f"{prefix}{name}.") if is_section else {f"{prefix}{name}": value}
    return flat


def lookup(document: Any, key: str) -> Any:
    """The value of a dotted key, or None."""
    for name in key.split("."):
        document = document.get(name) if isinstance(document, dict) else None
    return document


def _merge(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {name: _merge(base.get(name), value) for name, value in changes.items()}


@cache
def read_presets() -> dict[str, Any]:
    return YAML(typ="safe", pure=True).load(PACKAGE / "presets.yaml")


def preset_values(name: str | None) -> dict[str, Any]:
    """Every setting's value under a preset, or its default."""
    if name is None:
        return Params().model_dump(mode="json")
    if not isinstance(name, str) or name not in read_presets():
        raise InputError(f"unknown preset {name!r}; allowed: {', '.join(read_presets())}")
    changes = read_presets()[name] | {"preset": name}
    changes = {key: value for key, value in changes.items() if key not in BUDGETS}
    return _merge(preset_values(changes.pop("base", None)), changes)


def preset(name: str, pretrained: bool = False) -> Any:
    """A new project's params.yaml: the template's keys and comments, with a preset's values."""
    if pretrained and f"{name}-pretrained" in read_presets():
        name += "-pretrained"
    values, document = preset_values(name), read_yaml(TEMPLATE / "params.yaml")
    values["model"]["pretrained"] = read_presets()[name].get("model", {}).get("pretrained", pretrained)
    return override(document, {key: lookup(values, key) for key in flatten(document)})


def validate(document: Any) -> Params:
    """A value is the document's, or else its preset's, or else the default."""
    params = resolve(document)
    inherited = preset_values(params.preset)
    for key, need in params.unmet_needs().items():
        value = lookup(document, key)
        if value is not False and value not in (None, "auto", lookup(inherited, key)):
            raise InputError(f"{key} has no effect without {need}")
    return params


def resolve(document: Any) -> Params:
    try:
        return Params.model_validate(_merge(preset_values(lookup(document, "preset")), document))
    except ValidationError as error:
        raise InputError("; ".join(map(_explain, error.errors()))) from None


def _explain(error: ErrorDetails) -> str:
    path = [str(part) for part in error["loc"]]
    key = ".".join(path)
    section: type[BaseModel] = Params
    for part in path[:-1]:
        field = section.model_fields.get(part)
        if field and isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            section = field.annotation
    if error["type"] == "extra_forbidden":
        return f"{key} is not a param; allowed there: {', '.join(section.model_fields)}"
    if error["type"] == "value_error":
        return f"{key}: {error['msg'].removeprefix('Value error, ')}"
    field = section.model_fields.get(path[-1]) if path else None
    limits = [
        f"{words} {getattr(rule, bound)}"
        for rule in (field.metadata if field else [])
        for bound, words in BOUNDS.items()
        if hasattr(rule, bound)
    ]
    allowed = f" (allowed: {', '.join(limits)})" if limits else ""
    return f"{key or 'params.yaml'} = {error['input']!r}: {error['msg']}{allowed}"
