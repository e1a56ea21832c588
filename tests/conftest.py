import os

# Test workers share two cores, and no test may download a model.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_CACHE"] = os.path.join(os.path.dirname(__file__), "no-models")  # nor use one that is cached

import signal
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings
from PIL import ImageFile

from ststorm.data.decode import raise_pillows_limits
from ststorm.sample import write_sample
from tests.helpers import ODD_CLASS, run_stages

signal.signal(signal.SIGINT, signal.default_int_handler)  # under a shell's `&`, our children would ignore Ctrl-C
raise_pillows_limits()  # as our commands do
settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Whichever test comes first pays for a shared project."""
    for item in items:
        if {"probed", "real_data", "unlabelled"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def strict_pillow(monkeypatch):
    """Importing lightly, as the loss tests do, makes Pillow accept truncated files."""
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", False)


@pytest.fixture(scope="session")
def probed(tmp_path_factory):
    """A project as far as its saved model. `object` has an awkward, rare class, and `site` is metadata.

    The test split is the user's own, so the model does not learn from it.
    """
    project = tmp_path_factory.mktemp("probed")
    write_sample(project / "data", 400)
    table = pd.read_csv(project / "data/labels.csv")
    table = table.assign(site=["<i>north", "south"] * 200).replace({"boat": ODD_CLASS, "tree": "house"})
    table["split"] = ["train"] * 320 + ["test"] * 80
    table.to_csv(project / "data/labels.csv", index=False)
    return run_stages(project, {})


@pytest.fixture
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder
