import shutil

import pytest

from ststorm.params import read_yaml, write_yaml
from tests.helpers import commit
from tests.orchestration.toy import make_toy


@pytest.fixture(scope="session")
def toy_original(tmp_path_factory):
    return make_toy(tmp_path_factory.mktemp("toy"))


@pytest.fixture
def toy(toy_original, tmp_path):
    """A committed toy project after its first run, beside its source folder."""
    shutil.copytree(toy_original.parent, tmp_path, dirs_exist_ok=True)
    pointer = tmp_path / "toy/data.dvc"
    write_yaml(read_yaml(pointer) | {"meta": {"source": str(tmp_path / "source")}}, pointer)
    commit(tmp_path / "toy")
    return tmp_path / "toy"
