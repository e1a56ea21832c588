import socket
import subprocess
import sys

from mlflow import MlflowClient

from ststorm.tracking import live_run
from tests.helpers import make_params


def test_simultaneous_first_opens_share_one_database(tmp_path):
    code = "import sys; from ststorm.tracking import *; print(connect(Path(sys.argv[1]))[1])"
    processes = [subprocess.Popen([sys.executable, "-c", code, tmp_path], stdout=subprocess.PIPE) for _ in range(3)]
    assert [process.communicate()[0] for process in processes] == [b"1\n"] * 3


def test_a_tracking_uri_is_used_when_set(tmp_path, monkeypatch):
    uri = f"sqlite:///{tmp_path}/elsewhere.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.dvc").write_text("outs:\n- md5: abc\n")
    with live_run(make_params(), tmp_path) as run:
        run({"epoch": 1, "moco": 2.5})
    assert MlflowClient(uri).get_run(run.run_id).data.metrics == {"train.moco": 2.5}


def test_an_unreachable_server_does_not_stop_training(tmp_path, monkeypatch, capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with live_run(make_params(), tmp_path) as run:
            run({"epoch": 1, "moco": 2.5})
    assert run.run_id is None
    assert "MLflow failed" in capsys.readouterr().err
