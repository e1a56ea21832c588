"""The stage graph, as DVC reads it."""

from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.repo import Repo

from ststorm.errors import InputError
from ststorm.params import lookup, read_params, read_yaml
from ststorm.project.checkout import Checkout
from ststorm.stages.pins import require_pinned


@dataclass(frozen=True)
class Stage:
    name: str
    parents: list[str]
    trains: bool  # dvc.yaml gives it `meta.epochs` above 0
    uses_gpu: bool  # it trains, or its `meta.gpu` holds
    reads: list[str]  # `meta.reads`: stages whose outputs it reads without depending on them


def read_graph(checkout: Checkout) -> list[Stage]:
    """Parents come first."""
    if not (checkout.path / "src/ststorm/flows.py").exists():
        require_pinned(checkout.path)  # ststorm's own checkout pins itself, in a stage
    try:
        with Repo(str(checkout.path)) as repo:
            graph = repo.index.graph
            names = {stage: _name(stage, checkout) for stage in graph}
    except (DvcException, ValueError) as error:  # the latter for an impossible date
        read_params(checkout.path)  # if a param is the cause, this names it
        raise InputError(f"DVC cannot read the pipeline: {error}") from error
    stages = []
    for stage in TopologicalSorter(graph.adj).static_order():
        meta, parents = stage.meta or {}, [names[parent] for parent in graph[stage]]
        trains = bool(meta.get("epochs"))
        stages.append(
            Stage(
                names[stage],
                parents,
                trains,
                trains or _holds(meta.get("gpu", False), checkout),
                list(meta.get("reads", [])),
            )
        )
    return stages


def _holds(conditions: bool | list[str], checkout: Checkout) -> bool:
    """Each is `KEY=VALUE`, or a key that must be set. DVC itself can put no list or null into `meta`."""
    if isinstance(conditions, bool):
        return conditions
    params, pairs = read_yaml(checkout.path / "params.yaml"), (each.partition("=") for each in conditions)
    return any(lookup(params, key) == value if value else lookup(params, key) for key, _, value in pairs)


def downstream(graph: list[Stage], names: set[str]) -> set[str]:
    """`names`, and every stage that depends on one of them."""
    reached = set(names)
    for stage in graph:
        if reached.intersection(stage.parents):
            reached.add(stage.name)
    return reached


def _name(stage: Any, checkout: Checkout) -> str:
    """As commands take it in the checkout. DVC's own `addressing` depends on this process's folder."""
    file, name = Path(stage.path).relative_to(checkout.path).as_posix(), getattr(stage, "name", None)
    return file if name is None else name if file == "dvc.yaml" else f"{file}:{name}"
