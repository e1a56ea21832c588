"""A real Prefect server and real workers, all on loopback."""

import json
import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest
from mlflow import MlflowClient

from ststorm.errors import InputError
from ststorm.params import read_yaml, write_yaml
from ststorm.project.init import init_project
from ststorm.project.tools import environment, git, run
from ststorm.sample import write_sample
from tests.helpers import TINY, commit, edit_params, free_port, stop_tree, wait_for
from tests.orchestration.toy import with_clone

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("prefect")]


class Prefect:
    def __init__(self, home):
        self.home, port, self.processes = home, free_port(), []
        self.env = {
            "PREFECT_HOME": str(home),
            "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
            "PREFECT_SERVER_UI_ENABLED": "false",
            "PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "2",
            "PREFECT_WORKER_QUERY_SECONDS": "2",
        }
        self.server = self.start(home, "prefect", "server", "start", "--port", str(port))
        self.processes.clear()
        wait_for(self.is_up)

    def is_up(self):
        with suppress(httpx.HTTPError):
            return httpx.get(f"{self.env['PREFECT_API_URL']}/health").is_success

    def start(self, folder, *command):
        with (self.home / "log.txt").open("a") as log:
            self.processes.append(
                subprocess.Popen(command, cwd=folder, env=environment(self.env), stdout=log, stderr=log)
            )
        return self.processes[-1]

    def ststorm(self, project, *arguments, **env):
        return run(project, "ststorm", *arguments, env=self.env | env)

    def post(self, path, **body):
        def answer():  # 503 means that its SQLite file is busy
            response = httpx.post(self.env["PREFECT_API_URL"] + path, json=body, timeout=60)
            return response.status_code != 503 and response

        return wait_for(answer).raise_for_status().json()

    def named(self, kind, flow, name):
        return self.post(f"/{kind}/filter", flows={"name": {"any_": [flow]}}, deployments={"name": {"any_": [name]}})

    def states(self, flow, name):
        runs = sorted(self.named("flow_runs", flow, name), key=lambda each: each["expected_start_time"])
        return [each["state_type"] for each in runs]

    def trigger(self, flow, name):
        return self.post(f"/deployments/{self.named('deployments', flow, name)[0]['id']}/create_flow_run")["id"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    started = Prefect(tmp_path_factory.mktemp("prefect"))
    yield started
    stop_tree(started.server)


@pytest.fixture
def prefect(server):
    yield server
    while server.processes:
        stop_tree(server.processes.pop())


def test_a_schedule_trains_in_another_clone_through_a_killed_worker_and_retraining_guards_the_champion(
    prefect, tmp_path
):
    project, source = tmp_path / "real", tmp_path / "photos"
    write_sample(source, 100)
    init_project(project, source, "cpu", True, TINY | {"method": "mae", "data.tasks": ["weather"]})
    deployments = read_yaml(project / "prefect.yaml")
    del deployments["deployments"][0]["schedules"]
    soon = (datetime.now(UTC) + timedelta(seconds=25)).isoformat()
    deployments["deployments"][1]["schedules"] = [{"interval": 10**7, "anchor_date": soon}]
    write_yaml(deployments, project / "prefect.yaml")
    clone = with_clone(project)
    edit_params(project, {"train.epochs": 20})  # and not committed
    prefect.ststorm(project, "deploy")
    prefect.start(project, "ststorm", "worker", "cpu")
    worker = prefect.start(clone, "ststorm", "worker", "gpu")

    wait_for(lambda: list((clone / ".state/checkpoints").glob("*/state.pt")), 400)
    stop_tree(worker)
    prefect.start(clone, "ststorm", "worker", "gpu")
    wait_for(lambda: prefect.states("pipeline", "real")[0] in ("COMPLETED", "FAILED", "CRASHED"), 600)
    assert prefect.states("pipeline", "real")[0] == "COMPLETED"
    assert prefect.states("train", "real") == ["CRASHED", *["COMPLETED"] * 3]  # pretrain twice, embed and spots
    assert "Resuming from step" in (prefect.home / "log.txt").read_text()
    assert json.loads(run(project, "dvc", "status", "--json")) == {}
    (table,) = prefect.post("/artifacts/filter", artifacts={"key": {"any_": ["metrics"]}}, limit=1, sort="CREATED_DESC")
    assert "untrained_content" in table["data"]

    commit(project)
    weights = project / "outputs/pretrain/encoders/trained.safetensors"
    from_worker = weights.read_bytes()
    run(project, "dvc", "repro", "--force", "--single-item", "pretrain")
    assert weights.read_bytes() == from_worker

    assert "is the new champion" in prefect.ststorm(project, "retrain")
    version = git(project, "rev-parse", "retrained")
    for number in range(20):
        (source / f"images/broken_{number}.jpg").write_text(f"not a picture {number}")
    with pytest.raises(InputError, match="unreadable"):
        prefect.ststorm(project, "retrain", "--pool")
    assert (git(project, "rev-parse", "retrained"), len(prefect.states("train", "real"))) == (version, 4)
    assert len(MlflowClient(f"sqlite:///{project}/tracking/mlflow.db").search_model_versions()) == 1


def test_deploying_twice_changes_nothing_and_no_worker_is_a_clear_timeout(prefect, toy):
    for _ in range(2):
        prefect.ststorm(toy, "deploy")
    assert [len(prefect.post(f"/{kind}/filter")) for kind in ("automations", "work_pools")] == [1, 2]
    assert [len(each["schedules"]) for each in prefect.named("deployments", "retrain", "toy")] == [1]
    edit_params(toy, {"loss.jepa": 2})
    with pytest.raises(InputError, match="no worker has served the gpu pool for 3 s"):
        prefect.ststorm(toy, "run", "--pool", STSTORM_WORKER_TIMEOUT="3")
    assert prefect.states("train", "toy")[-1] == "CANCELLED"


def test_overlapping_runs_are_dropped_and_cancelling_stops_the_trainer(prefect, toy):
    if not prefect.named("deployments", "pipeline", "toy"):
        prefect.ststorm(toy, "deploy")
    edit_params(toy, {"loss.jepa": 7})
    (toy / ".state/learner").unlink()
    first = prefect.trigger("pipeline", "toy")
    for pool in ("cpu", "gpu"):
        prefect.start(toy, "ststorm", "worker", pool)
    wait_for(lambda: prefect.states("pipeline", "toy") == ["RUNNING"])
    for _ in range(2):
        prefect.trigger("pipeline", "toy")
    wait_for(lambda: prefect.states("pipeline", "toy") == ["RUNNING", "CANCELLED", "CANCELLED"])
    learner = psutil.Process(
        int(wait_for(lambda: (toy / ".state/learner").exists() and (toy / ".state/learner").read_text()))
    )
    prefect.post(f"/flow_runs/{first}/set_state", state={"type": "CANCELLING"})
    wait_for(lambda: not learner.is_running() or learner.status() == psutil.STATUS_ZOMBIE)
    wait_for(lambda: prefect.states("train", "toy")[-1] == prefect.states("pipeline", "toy")[0] == "CANCELLED")


def test_a_sweep_ends_in_one_table_and_a_failed_run_is_an_error(prefect, toy):
    if not prefect.named("deployments", "pipeline", "toy"):
        prefect.ststorm(toy, "deploy")
    prefect.start(with_clone(toy), "ststorm", "worker", "gpu")
    (toy / "two.yaml").write_text("seeds: [0, 2]\nvariants: {more: loss.jepa=3}\n")
    assert "33.0 ± 1.4" in prefect.ststorm(toy, "sweep", "two.yaml", "--pool")
    assert run(toy, "dvc", "exp", "list").count("more-seed") == 2
    edit_params(toy, {"loss.jepa": 8})
    with pytest.raises(InputError, match=r"learn ended as Failed in the gpu pool\. eight is too many"):
        prefect.ststorm(toy, "run", "--pool")
