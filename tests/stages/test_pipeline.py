"""One small project, made as the README says, through real DVC and MLflow. Each test leaves it as it was committed."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig

import dvc.api
import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

import ststorm
from ststorm.data.store import open_store
from ststorm.errors import InputError
from ststorm.params import override, read_yaml, write_yaml
from ststorm.project.checkout import Checkout
from ststorm.project.graph import read_graph
from ststorm.project.jobs import Job, sent, take_back, work
from ststorm.project.tools import environment, run
from ststorm.sample import write_sample
from ststorm.stages import runner
from ststorm.stages.fingerprints import fingerprint
from ststorm.stages.pins import LOCK, require_pinned
from tests.helpers import ODD_CLASS, ROOT, TINY, commit, edit_params, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("pipeline")]
RELABELLED = {"ingest", "partition", "probe", "finetune", "compact", "transfer", "report"}
FEATURES = {f"{prefix}{name}" for prefix in ("", "untrained_") for name in ("style", "content", "fused")}


def stages_run(log):
    return set(re.findall(r"Running stage '([^']+)'", log))


def metrics(project, name, rev=None):
    return json.loads(dvc.api.read(f"metrics/{name}.json", str(project), rev=rev))


def mlflow_runs(project):
    client = MlflowClient(f"sqlite:///{project}/tracking/mlflow.db")
    return client, client.search_runs([client.get_experiment_by_name(project.name).experiment_id])


def install_wheel(root):
    """Into a new environment, which borrows this one's libraries but not its ststorm."""
    run(ROOT, sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", str(root))
    run(root, "uv", "venv", "--python", sys.executable, "env")
    run(root, "uv", "pip", "install", "--offline", "--no-deps", "--python", "env", str(next(root.glob("*.whl"))))
    (next(root.glob("env/lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))


def dvc_in(project, *arguments, **options):
    return run(project, "dvc", *arguments, env=with_wheel(project), **options)


def with_wheel(project):
    return {"PATH": os.pathsep.join([str(project.parent / "env/bin"), environment()["PATH"]])}


@pytest.fixture(scope="module")
def committed(tmp_path_factory):
    """The README's own commands, from a wheel. Only `init` is given more: a small recipe, and no download."""
    home = tmp_path_factory.mktemp("my home")
    write_sample(home / "photos", 120)
    write_sample(home / "new-photos", 60, seed=1)
    table = home / "photos/labels.csv"
    heading, *rows = table.read_text().replace("boat", ODD_CLASS).splitlines(keepends=True)
    table.write_text("".join([heading, *rows[40:]]))
    (home / "Downloads").mkdir()
    (home / "Downloads/next-3fa2c1.csv").write_text("".join([heading, *rows[:40]]))  # in place of the page's
    for number in range(20):  # the target repeats some of the main data
        shutil.copy(home / f"photos/images/scene_{number:04}.bmp", home / "new-photos/images")
    install_wheel(home)
    settings = {
        "train.epochs": 2,
        "train.snapshots": 1,
        "finetune.epochs": 1,
        "finetune.starts": ["trained", "random"],
        "transfer.targets.other": str(home / "new-photos"),
    }
    small = shlex.join(word for key, value in (TINY | settings).items() for word in ("-S", f"{key}={value}"))
    commands = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1:3])
    commands = re.sub(r"(ststorm init [^#]*)#.*", rf"\1 --preset cpu --scratch {small}", commands)
    (home / ".gitconfig").write_text("[user]\nname = ststorm tests\nemail = tests@example.invalid\n")
    project = home / "leaves"
    (home / "log.txt").write_text(run(home, "bash", "-exc", commands, env=with_wheel(project) | {"HOME": str(home)}))
    commit(project)
    return project


@pytest.fixture
def project(committed):
    yield committed
    if run(committed, "git", "status", "--porcelain"):
        run(committed, "git", "reset", "--hard")
        dvc_in(committed, "checkout", "--force")


def test_metrics_have_their_documented_shape(project):
    transfer = metrics(project, "transfer")
    assert transfer.keys() == {"stylized", "other"}
    for table in (metrics(project, "probe"), metrics(project, "validation"), *transfer.values()):
        assert table.keys() == {"weather", "object"}
        assert table["weather"].keys() == FEATURES
        assert table["weather"]["style"].keys() == {"labels_1", "labels_10", "labels_100"}
        assert table["weather"]["style"]["labels_10"].keys() == {"macro_f1", "weighted_f1", "accuracy"}
    assert metrics(project, "pretrain").keys() == {"seconds", "images_per_second"}
    assert metrics(project, "finetune")["test"]["object"].keys() == {"from_trained", "from_random"}
    curve = json.loads((project / "outputs/transfer/shortcut.json").read_text())
    assert [point["epoch"] for point in curve] == [0, 1, 2]


def test_every_stage_that_runs_a_network_at_length_goes_to_the_gpu_pool(project):
    def pooled():
        return {stage.name for stage in read_graph(Checkout(project, project)) if stage.uses_gpu}

    before = pooled()
    assert before == {"pretrain", "embed", "spots", "finetune", "transfer"}
    edit_params(project, {"stylize.stylizer": "adain", "baselines.models": ["resnet18"], "compact.backbone": "auto"})
    assert pooled() - before == {"stylize", "baselines", "compact"}


def test_a_worker_has_the_files_that_a_stage_reads_without_depending_on_them(project):
    edit_params(project, {"compact.backbone": "test_resnet", "compact.epochs": 1})
    here = Checkout(project, project)
    for stage in (each for each in read_graph(here) if each.name in ("spots", "compact")):
        job = Job(name=stage.name, inputs=stage.parents + stage.reads, experiment="x")
        with sent(job, here, here.snapshot("Send"), None):
            work(job, here, print)
            take_back(job, here, None)
    assert ststorm.load(project / "outputs/compact").tasks.keys() == {"weather", "object"}


def test_a_second_repro_runs_nothing(project):
    assert stages_run(dvc_in(project, "repro")) == set()


def test_held_out_images_reach_neither_the_bank_nor_a_targets_test_split(project):
    outputs = project / "outputs"
    splits = pd.read_parquet(outputs / "partition/splits.parquet")
    training = {image.tobytes() for image in open_store(outputs / "images")[(splits.drawn == "train").to_numpy()]}
    assert {image.tobytes() for image in np.load(outputs / "stylize/bank.npy")} <= training
    assert len(open_store(outputs / "views")) == 2 * len(training)
    target = pd.read_parquet(outputs / "targets/other/splits.parquet")
    assert set(target.split[target.sha.isin(splits.sha[splits.split == "train"])]) <= {"train", "left_out"}


def test_mlflow_has_a_whole_run_for_each_repro(project):
    client, runs = mlflow_runs(project)
    first, _ = [each for each in runs if each.info.run_name == "ststorm"]  # with the new labels, and before them
    assert first.info.status == "FINISHED"
    assert first.data.params["loss.jepa"] == "1.0"
    assert first.data.tags["data_hash"] == read_yaml(project / "data.dvc")["outs"][0]["md5"]
    assert (
        first.data.metrics["probe.weather.style.labels_10.macro_f1"]
        == metrics(project, "probe")["weather"]["style"]["labels_10"]["macro_f1"]
    )
    assert [point.step for point in client.get_metric_history(first.info.run_id, "train.jepa_mse")] == [1, 2]
    assert {"training.png", "report.html"} <= {each.path for each in client.list_artifacts(first.info.run_id)}


def test_plots_render(project):
    plots = json.loads(dvc_in(project, "plots", "show", "--json"))
    assert "errors" not in plots
    assert {"outputs/curves.json", "outputs/probe/confusion/1_object.json", "Shortcut diagnostic"} <= plots[
        "data"
    ].keys()


def test_the_readmes_commands_predict_export_and_show_an_ablation(project):
    home = project.parent
    assert len(pd.read_csv(home / "predictions.csv")) == 60
    assert sorted(path.name for path in (home / "export").glob("[!.]*")) == ["mlflow", "model.onnx", "timm"]
    ablation, diff = (home / "log.txt").read_text().split("+ dvc exp run")[1].split("+ dvc metrics diff")
    assert stages_run(ablation) == {"pretrain", "embed", "spots", "probe", "finetune", "compact", "transfer", "report"}
    assert ".macro_f1" in diff
    assert stages_run((home / "log.txt").read_text().split("+ ststorm label")[1].split("+ git add")[0]) == RELABELLED
    assert len(list((home / "heat-maps").glob("*.png"))) == 60
    assert len(pd.read_csv(project / "next.csv")) == 30
    commits = {each.data.tags["mlflow.source.git.commit"] for each in mlflow_runs(project)[1]}
    assert run(project, "git", "rev-parse", ":/30 labels").strip() in commits


@contextlib.contextmanager
def installed_file(project, name, text):
    """Add `text` to a file of the installed package, as a new release would."""
    path = next(project.parent.glob(f"env/lib/*/site-packages/ststorm/{name}"))
    before = path.read_text()
    path.unlink()  # it may be a link into the installer's cache
    try:
        path.write_text(before + text)
        yield
    finally:
        path.write_text(before)


def test_a_project_holds_no_code_and_a_wheel_matches_its_source(project):
    assert [name for name in run(project, "git", "ls-files").split() if name.endswith(".py")] == []
    require_pinned(project)


def test_another_install_stops_the_pipeline_until_an_upgrade_which_reruns_what_it_changes(project):
    with installed_file(project, "report/page.py", "# newer\n"):
        with pytest.raises(InputError, match=r"pins other code.*`ststorm upgrade`"):
            dvc_in(project, "repro", "--force", "--single-item", "retakes")
        dvc_in(project, "checkout")
        assert run(project, "git", "status", "--porcelain") == ""
        assert "Stages with new code: report\n" in run(project, "ststorm", "upgrade", env=with_wheel(project))
        assert json.loads(dvc_in(project, "status", "--json")).keys() == {"report"}


def test_a_worker_with_another_install_names_the_fix(project):
    edit_params(project, {"seed": 5})
    write_yaml(override(read_yaml(project / LOCK), {"versions.timm": "0.9.0"}), project / LOCK)
    here, job = (
        Checkout(project, project),
        Job(name="pretrain", inputs=["ingest", "partition", "stylize"], experiment="x"),
    )
    with sent(job, here, here.snapshot("Send"), None), pytest.raises(InputError, match=r"`pip install timm==0\.9\.0`"):
        work(job, here, print)


@pytest.mark.parametrize(
    ("settings", "changed"),
    [
        ({"probe.head": "mlp"}, {"probe", "compact", "transfer", "report"}),
        ({"mae.mask_ratio": 0.5}, {"report"}),
        ({"preset": "gpu"}, {"stylize", "pretrain", "probe", "finetune", "compact", "transfer", "report"}),
        ({"ststorm.queue": 8}, {"pretrain", "report"}),
    ],
)
def test_a_param_marks_only_the_stages_that_read_it(project, settings, changed):
    edit_params(project, settings)
    assert json.loads(dvc_in(project, "status", "--json")).keys() == changed


def test_a_temporary_experiment_with_the_same_seed_gives_the_same_scores(project):
    log = dvc_in(project, "exp", "run", "--temp", "-n", "again", "-S", "+ststorm.gan=hinge")
    assert "pretrain" in stages_run(log)
    assert metrics(project, "probe", "again") == metrics(project, "probe")
    (logged,) = [each for each in mlflow_runs(project)[1] if each.info.run_name == "again"]
    assert "/tracking/artifacts/" in logged.info.artifact_uri  # not in the copy, which is deleted


def test_two_ranks_killed_outright_resume_but_never_after_a_change(project):
    edit_params(project, {"train.epochs": 4, "train.devices": 2, "train.device": "cpu"})
    trainer = subprocess.Popen(
        ["dvc", "repro", "-s", "pretrain"], cwd=project, env=environment(with_wheel(project)), process_group=0
    )
    saved = wait_for(lambda: next((project / ".state/checkpoints").glob("*/state.pt"), None))
    os.killpg(trainer.pid, signal.SIGKILL)
    trainer.wait()

    def resumes():
        with contextlib.chdir(project):
            return fingerprint("pretrain", with_inputs=True) in saved.parent.name

    for name in ("params.yaml", LOCK, "outputs/views/rows.npy"):
        before = (project / name).read_bytes()
        edited = before.replace(b"epochs: 4", b"epochs: 5").replace(b"pretrain: ", b"pretrain: x")
        (project / name).write_bytes(edited + b"\n")
        assert not resumes()
        (project / name).write_bytes(before)
    assert "Resuming from step" in dvc_in(project, "repro", "-s", "pretrain")
    assert "2 ranks" in (project / "outputs/pretrain/summary.json").read_text()


def test_a_bad_param_fails_with_its_name_and_no_traceback(project):
    lines = []
    with pytest.raises(InputError, match=r"^loss.jepa = -1.*at least 0"):
        dvc_in(project, "exp", "run", "-S", "loss.jepa=-1", log=lines.append)
    assert "Traceback" not in "".join(lines)


def test_editing_params_while_a_stage_runs_fails_it(project, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setattr(sys, "argv", ["stages", "baselines"])
    monkeypatch.setattr(runner, "own_process", lambda **_: None)
    monkeypatch.setattr("ststorm.stages.baselines.run", lambda _: edit_params(project, {"data.image_size": 64}))
    with pytest.raises(SystemExit, match="edited while it ran"):
        runner.main()
