"""Interruptions, full disks, too little memory and diverging losses."""

import os
import resource
import signal
import threading

import numpy as np
import pytest
import torch

from ststorm.errors import InputError
from ststorm.evaluation.monitor import Monitor
from ststorm.hardware import Hardware
from ststorm.methods import METHODS
from ststorm.training import checkpoint as checkpoints
from ststorm.training.checkpoint import Checkpoint
from ststorm.training.freezing import frozen_copy
from ststorm.training.loop import fit
from ststorm.training.memory import within_memory
from tests.helpers import make_method, same_weights


def after_step(method, number, action):
    """Do something once that many steps have ended."""
    usual, steps = method.after_step, []

    def counted(progress):
        usual(progress)
        steps.append(progress)
        if len(steps) == number:
            action()

    method.after_step = counted


def losses(history):
    return [{name: value for name, value in record.items() if name != "seconds"} for record in history]


@pytest.fixture
def small_disk():
    """No file may grow past 1 kB, until the returned function is called."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda full: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]) if full else before)
    resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.slow
def test_sigterm_in_mid_epoch_then_resuming_ends_as_an_unbroken_run(name, tmp_path):
    settings = {"method": name, "train.epochs": 3}
    unbroken, plan, hardware = make_method(settings)
    expected = fit(unbroken, plan, hardware)

    stopped, _, _ = make_method(settings)
    after_step(stopped, 3, lambda: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        fit(stopped, plan, hardware, checkpoint=Checkpoint(tmp_path / "state.pt"))
    assert Checkpoint(tmp_path / "state.pt").load()["step"] == 3

    resumed, _, _ = make_method(settings)
    history = fit(resumed, plan, hardware, checkpoint=Checkpoint(tmp_path / "state.pt"))
    assert same_weights(resumed, unbroken)
    assert losses(history) == losses(expected)


def test_the_first_term_to_break_is_named_and_the_last_good_checkpoint_stays(tmp_path):
    method, plan, hardware = make_method({"train.epochs": 1}, count=96)
    after_step(method, 2, lambda: method.content.predictor.mask_token.data.fill_(torch.nan))
    checkpoint = Checkpoint(tmp_path / "state.pt")
    with pytest.raises(InputError, match=r"^content_jepa stopped being finite in epoch 1"):
        fit(method, plan, hardware, checkpoint=checkpoint)
    assert all(value.isfinite().all() for value in checkpoint.load()["objective"].values())


def test_a_full_disk_keeps_the_old_checkpoint_and_the_finished_run_waits_for_room(
    tmp_path, small_disk, monkeypatch, capsys
):
    monkeypatch.setattr(checkpoints, "LONGEST", 0)
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_TRIES", 0.05)
    method, plan, hardware = make_method({"method": "mae", "train.epochs": 2})
    checkpoint, seen = Checkpoint(tmp_path / "state.pt"), []

    def make_room():
        seen.append(checkpoint.load()["step"])
        small_disk(full=False)

    after_step(method, 2, lambda: small_disk(full=True))
    after_step(method, 4, threading.Timer(1, make_room).start)
    fit(method, plan, hardware, checkpoint=checkpoint)
    assert seen == [1]
    assert checkpoint.load()["step"] == 4
    assert "Training goes on; free some space" in capsys.readouterr().err


def test_running_out_of_memory_names_the_setting_to_lower():
    with (
        pytest.raises(InputError, match=r"lower train\.batch_size"),
        within_memory(Hardware("cpu"), "train.batch_size"),
    ):
        _ = [torch.empty(2**30) for _ in range(2**12)]  # each alone would be granted


@pytest.mark.slow
def test_an_automatic_batch_size_is_the_largest_that_fits(monkeypatch):
    usual = METHODS["mae"].forward

    def hungry(self, batch):
        torch.empty(2**46 if len(batch["images"]) > 13 else 0)
        return usual(self, batch)

    monkeypatch.setattr(METHODS["mae"], "forward", hungry)
    assert make_method({"method": "mae", "train.batch_size": "auto"})[1].batch_size == 8


@pytest.mark.parametrize("kept", [0, 1, 3])
def test_collapsed_features_fail(kept):
    method, _, hardware = make_method({"method": "mae"}, count=128)
    images = method.data.images
    twin, trained = (frozen_copy(method.encoder, images, 32, hardware) for _ in range(2))
    monitor = Monitor(lambda: twin, images.store, np.full(128, "train"), np.full(128, ""), 32, 1, hardware)
    monitor.refuse_collapse(trained, twin)
    trained.vit.net.norm.weight.data[kept:] = 0
    with pytest.raises(InputError, match="content features collapsed"):
        monitor.refuse_collapse(trained, twin)
