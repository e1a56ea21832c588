import pandas as pd
import pytest
from mlflow import MlflowClient

import ststorm
from ststorm.registry import register

pytestmark = pytest.mark.xdist_group("probed")


def test_only_a_better_model_becomes_champion_and_never_on_images_that_the_old_one_trained_on(probed, tmp_path):
    manifest, labels = (pd.read_parquet(probed / f"outputs/ingest/{name}.parquet") for name in ("manifest", "labels"))
    images = pd.read_parquet(probed / "outputs/partition/splits.parquet")
    images = images.assign(file=[probed / "data" / path for path in manifest.path], label=labels.weather)
    good, poor = ststorm.load(probed), ststorm.load(probed)
    poor.saved.readout.heads[0].spread.fill_(1e9)  # it answers the same for every image

    def offer(model, name, known=images):
        said = register("weather", model, known, tmp_path, {"model_hash": name})
        client = MlflowClient(f"sqlite:///{tmp_path}/tracking/mlflow.db")
        return int(client.get_model_version_by_alias("weather", "champion").version), said

    assert offer(poor, "a")[0] == 1
    swapped = images.assign(split=images.split.map({"train": "validation", "validation": "train"}))
    assert offer(good, "b", swapped)[0] == 1
    assert offer(good, "c")[0] == 3
    assert offer(good, "c") == (3, "Version 3 of weather is this model already.")
    assert offer(poor, "d")[0] == 3
    assert offer(good, "e")[0] == 3  # a tie is no win
