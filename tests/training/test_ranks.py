import json
import os
import subprocess
import sys

import pytest

from ststorm.errors import InputError
from ststorm.methods import METHODS
from ststorm.training.loop import Plan
from tests.helpers import ROOT, first_batch, free_port, make_method, make_params

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ranks")]


@pytest.fixture(scope="module")
def ranks():
    """As two nodes would run it: one torchrun each."""
    port = free_port()
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--nproc-per-node=2",
        f"--master-port={port}",
    ]
    nodes = [
        subprocess.Popen(
            [*launch, "--master-addr=127.0.0.1", f"--node-rank={node}", "-m", "tests.training.several_ranks"],
            cwd=ROOT,
            stdout=subprocess.PIPE,
        )
        for node in (0, 1)
    ]
    return [json.loads(line) for node in nodes for line in node.communicate(timeout=600)[0].splitlines()[-2:]]


@pytest.mark.parametrize("name", METHODS)
def test_four_ranks_give_the_losses_gradients_and_statistics_of_the_joined_batch(ranks, name):
    assert max(gap for rank in ranks for gap in rank[name][0]) < 1e-3


@pytest.mark.parametrize("name", METHODS)
def test_four_ranks_keep_identical_state_on_a_set_that_does_not_divide(ranks, name):
    assert [rank[name][1] for rank in ranks] == [True] * 4


def test_too_small_a_batch_for_the_ranks_is_refused():
    with pytest.raises(InputError, match=r"lower train\.devices"):
        Plan(100, 1, 6, make_params().recipe.optimizer, 0, ranks=4)


def test_ranks_generate_as_many_images_as_one_would_or_refuse(ranks):
    assert sum(rank["generated"] for rank in ranks) == 8
    method, _, _ = make_method({"ststorm.generated": 0.125})
    method.ranks = 16
    with pytest.raises(InputError, match="takes 8 images of a batch, which 16 ranks cannot share evenly"):
        first_batch(method, count=4)


def test_inside_a_slurm_job_every_rank_is_started(tmp_path):
    (tmp_path / "job.py").write_text(
        "from ststorm.config import TrainParams\n"
        "from ststorm.training.cluster import training_hardware\n"
        "hardware = training_hardware(TrainParams(device='cpu', devices=2))\n"
        "print(hardware.any(hardware.rank == 1))"
    )
    slurm = {
        "SLURM_NTASKS": "1",
        "SLURM_JOB_NAME": "train",
        "SLURM_PROCID": "0",
        "SLURM_LOCALID": "0",
        "SLURM_NODEID": "0",
    }
    printed = subprocess.check_output(
        [sys.executable, tmp_path / "job.py"], env=os.environ | slurm, text=True, timeout=200
    )
    assert printed.count("True") == 2
