"""Prefect's side of a project: pools, deployments, the crash automation, a server and workers."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path

import httpx
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.objects import StateType
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.exceptions import ObjectAlreadyExists
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from prefect.workers.process import ProcessWorker

from ststorm.errors import InputError
from ststorm.params import read_yaml
from ststorm.progress import say
from ststorm.project.tools import environment, run

DEFAULT_API = "http://127.0.0.1:4200/api"
RUNS_AT_ONCE = {"gpu": 1, "cpu": 4}  # per worker
HEARTBEAT = 30  # seconds; the least that Prefect allows
CRASHES = AutomationCore(
    name="ststorm: a run with no heartbeat has crashed",
    trigger=EventTrigger.model_validate(
        {
            "after": {"prefect.flow-run.heartbeat"},
            "expect": {"prefect.flow-run.*"},
            "match": {"prefect.resource.id": ["prefect.flow-run.*"]},
            # Other people's flows on this server may beat less often.
            "match_related": {"prefect.resource.id": "prefect.tag.ststorm", "prefect.resource.role": "tag"},
            "for_each": {"prefect.resource.id"},
            "posture": Posture.Proactive,
            "within": timedelta(seconds=3 * HEARTBEAT),
        }
    ),
    actions=[ChangeFlowRunState(state=StateType.CRASHED, message="Its worker stopped answering.")],
)


def project_name(project: Path) -> str:
    if not (project / "prefect.yaml").exists():
        raise InputError("there is no prefect.yaml here: run this in a project made by `ststorm init`")
    return str(read_yaml(project / "prefect.yaml")["name"])


def server_url() -> str:
    """The one that Prefect is set up to use, or else that of `ststorm serve`."""
    url = get_current_settings().api.url or DEFAULT_API
    if not _answers(url):
        raise InputError(f"no Prefect server answers at {url}: run `ststorm serve`, or set PREFECT_API_URL")
    return url


def _answers(url: str) -> bool:
    with suppress(httpx.HTTPError):
        return not httpx.get(f"{url.rstrip('/')}/health").is_server_error
    return False


def deploy(project: Path, url: str) -> None:
    """Running it again changes only what prefect.yaml has changed."""
    name = project_name(project)
    with temporary_settings({PREFECT_API_URL: url}), get_client(sync_client=True) as client:
        for pool in RUNS_AT_ONCE:
            with suppress(ObjectAlreadyExists):  # it may be the user's own Docker or Kubernetes pool
                # `prefect work-pool create` would make the server ask GitHub for this template.
                template = ProcessWorker.get_default_base_job_template()
                client.create_work_pool(WorkPoolCreate(name=pool, type="process", base_job_template=template))
        _keep_automation(client)
    # Unset, or this machine's path would be written into the deployments.
    run(
        project,
        "env",
        "-u",
        "STSTORM_PROJECT",
        "prefect",
        "--no-prompt",
        "deploy",
        "--all",
        env={"PREFECT_API_URL": url},
    )
    say(f"Deployed {name} to {url}")


def _keep_automation(client: SyncPrefectClient) -> None:
    if existing := client.read_automations_by_name(CRASHES.name):
        client.update_automation(existing[0].id, CRASHES)
    else:
        client.create_automation(CRASHES)


def worker_command(project: Path, pool: str, url: str) -> tuple[list[str], dict[str, str]]:
    """The command and its environment. It takes this project's runs alone, and runs them in `project`."""
    if pool not in RUNS_AT_ONCE:
        raise InputError(f"the pool is {pool!r}; allowed: {', '.join(RUNS_AT_ONCE)}")
    options = f"--pool {pool} --type process --limit {RUNS_AT_ONCE[pool]} --install-policy never".split()
    command = [sys.executable, "-m", "prefect", "worker", "start", *options, "--work-queue", project_name(project)]
    return command, environment({"PREFECT_API_URL": url, "STSTORM_PROJECT": str(project.resolve())})


def hear_interrupts() -> None:
    """A shell's `&` makes us and our children ignore SIGINT, which is how Prefect stops itself."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _stop(process: subprocess.Popen) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(timeout=45)  # a trainer may be writing its checkpoint
    process.kill()


def serve(project: Path, port: int) -> None:
    """A server on this machine alone, with both workers, until interrupted."""
    url, home = f"http://127.0.0.1:{port}/api", project.resolve() / "tracking/prefect"
    project_name(project)
    if _answers(url):
        raise InputError(f"port {port} is taken: choose another with --port")
    home.mkdir(parents=True, exist_ok=True)
    hear_interrupts()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with ExitStack() as running, suppress(KeyboardInterrupt):

        def start(command: list[str], env: dict[str, str]) -> subprocess.Popen:
            process = subprocess.Popen(command, cwd=project, env=env)
            running.callback(_stop, process)
            return process

        options = ["--host", "127.0.0.1", "--port", str(port), "--analytics-off"]
        settings = {"PREFECT_HOME": os.environ.get("PREFECT_HOME", str(home)), "PREFECT_API_URL": url}
        processes = [start([sys.executable, "-m", "prefect", "server", "start", *options], environment(settings))]
        while not _answers(url) and processes[0].poll() is None:
            time.sleep(0.5)
        if processes[0].poll() is None:
            deploy(project, url)
            processes += [start(*worker_command(project, pool, url)) for pool in RUNS_AT_ONCE]
            say(f"Prefect's UI is at {url.removesuffix('/api')}. Ctrl-C stops the server and both workers.")
        while all(process.poll() is None for process in processes):
            time.sleep(1)
        raise InputError("the server or a worker stopped; its own message is above")
