import pandas as pd
import pytest
import torch

import ststorm
from ststorm.encoders.spaces import FeatureSpace
from ststorm.methods.ststorm.closed_form import LinearBranch
from ststorm.sample import write_sample
from tests.helpers import picture, run_stages, tiny_weights


def test_the_images_that_a_projection_was_fitted_to_are_familiar():
    torch.manual_seed(0)
    training, held_out = torch.randn(2, 200, 1000)
    project = LinearBranch([training], [1.0], dim=128).projection().requires_grad_(False)
    training, held_out = (project([each])[:, 0] for each in (training, held_out))
    space = FeatureSpace.fit(training, held_out)
    assert all((space.novelty(each) > 1).float().mean() <= 0.01 for each in (training, held_out))


@pytest.mark.slow
def test_on_a_frozen_backbone_content_also_judges_what_is_foreign(tmp_path):
    write_sample(tmp_path / "data", 300)
    tiny_weights(tmp_path / "weights", "vit_tiny_patch16_224")
    settings = {"preset": "cpu-pretrained", "ststorm.backbone": "vit_tiny_patch16_224", "ststorm.token_dim": 128}
    run_stages(tmp_path, settings | {"partition.validation": 0.35, "partition.retakes": False})
    model = ststorm.load(tmp_path)
    paths = pd.read_parquet(tmp_path / "outputs/ingest/manifest.parquet").path
    splits = pd.read_parquet(tmp_path / "outputs/partition/splits.parquet").split
    flagged = model.predict([tmp_path / "data" / path for path in paths]).unfamiliar
    assert (flagged.groupby(splits).mean() < 0.1).all()

    for task in model.description.tasks:
        task.features = "style"
    assert "content" in model.saved.deciding_branches
    assert ststorm.load(tmp_path).predict(list(map(picture, range(20)))).unfamiliar.mean() > 0.9
