"""The pipeline, with one task for each DVC stage."""

import json
import threading

from prefect import flow, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture, wait
from prefect.states import Completed, State

from ststorm.project.checkout import Checkout
from ststorm.project.graph import Stage, downstream, read_graph
from ststorm.project.jobs import Job, sent, take_back

from .common import run_log, until_flow_ends
from .train import dispatch


@flow
def pipeline(pool: bool = False) -> None:
    """With `pool`, the stages that train go to the gpu pool."""
    checkout = Checkout.here()
    with checkout.alone("pipeline"):
        run_stages(checkout, pool)


def run_stages(checkout: Checkout, pool: bool, only: list[Stage] | None = None) -> bool:
    """Returns whether any stage was out of date."""
    graph = read_graph(checkout) if only is None else only
    suspects = downstream(graph, checkout.stale(*(stage.name for stage in graph)))
    futures: dict[str, PrefectFuture] = {}
    with until_flow_ends() as ended:
        for stage in graph:
            futures[stage.name] = run_stage.with_options(name=stage.name).submit(
                checkout, stage, stage.name in suspects, pool, ended, wait_for=[futures[name] for name in stage.parents]
            )
        wait(list(futures.values()))
    for future in futures.values():  # in order, so that the first error is a cause and not an effect
        future.result()
    if only is None:
        show_metrics(checkout)
    return bool(suspects)


@task(cache_policy=NO_CACHE)  # DVC is the cache
def run_stage(checkout: Checkout, stage: Stage, is_suspect: bool, pool: bool, ended: threading.Event) -> State | None:
    travels = pool and stage.uses_gpu
    if not is_suspect or (travels and not checkout.stale(stage.name)):
        return Completed(name="UpToDate")
    if not travels:
        log = checkout.dvc("repro", "--single-item", stage.name, log=run_log())
        return Completed(name="UpToDate") if "didn't change, skipping" in log else None
    job = Job(name=stage.name, inputs=stage.parents + stage.reads, experiment=checkout.experiment)
    remote = checkout.git_remote
    with sent(job, checkout, checkout.snapshot(f"Send {stage.name}"), remote):
        dispatch(job, checkout, ended)
        take_back(job, checkout, remote)
    return None


def show_metrics(checkout: Checkout) -> None:
    rows = [
        {"split": split, "task": name, "features": features} | {key: cell["macro_f1"] for key, cell in cells.items()}
        for split, file in (("validation", "validation"), ("test", "probe"))
        for name, sets in json.loads((checkout.path / f"metrics/{file}.json").read_bytes()).items()
        for features, cells in sets.items()
    ]
    create_table_artifact(rows, key="metrics", description="Macro-F1 by per cent of labels")
