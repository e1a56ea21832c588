import pytest
import torch

from ststorm.encoders.weights import load_network, save_network
from ststorm.errors import InputError
from ststorm.params import preset, validate
from tests.helpers import first_batch, losses_of, make_method, make_params, reached, same_weights, tiny_weights


@pytest.mark.parametrize(("name", "trained"), [("moco", {"encoder", "predictor"}), ("ijepa", {"encoder", "predictor"})])
def test_students_learn_and_teachers_only_follow(name, trained):
    method, _, _ = make_method({"method": name})
    (loss,) = losses_of(method).values()
    assert reached(method, loss, trained | {"teacher"}) == trained


@pytest.mark.parametrize("restyle", ["bss", "stylizer"])
def test_mae_variants_decode_a_restyled_input_to_either_target(restyle):
    for target in ("original", "stylized"):
        method, _, _ = make_method({"method": "mae", "mae.restyle": restyle, "mae.target": target})
        inputs, targets, _, _ = method._reconstruct(first_batch(method))
        assert torch.equal(inputs, targets) == (target == "stylized")


def test_moco_freezes_a_vits_patch_embedding():
    method, _, _ = make_method({"method": "moco", "model.backbone": "vit_tiny_patch16_224"})
    parts = {"encoder.backbone.net.patch_embed", "encoder.backbone.net.blocks"}
    assert reached(method, losses_of(method)["contrast"], parts) == {"encoder.backbone.net.blocks"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "mae", "model.backbone": "resnet18", "mae.vit.depth": None}, "must be a vit_ model"),
        ({"method": "mae", "mae.vit.patch_size": 7}, "must divide"),
        ({"model.backbone": "resnet81"}, "not a timm model; close names: .*resnet18"),
    ],
)
def test_an_unsuitable_backbone_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        make_method(settings)


def widths(settings):
    with torch.no_grad():
        features = make_method(settings)[0].encoder.eval()(torch.rand(2, 3, 32, 32))
    return {name: values.shape[1] for name, values in features.items()}


@pytest.mark.parametrize("name", ["mae", "ijepa"])
def test_a_masked_baselines_probe_is_as_wide_as_hygdls_and_its_crops_as_mild(name):
    assert widths({"method": name})["content"] == widths({"method": "hygdl"})["content"]
    assert getattr(make_params(), name).min_area == make_params().hygdl.min_area


@pytest.mark.parametrize("name", ["moco", "mae", "ijepa"])
def test_a_baseline_has_style_pooling_unless_it_is_turned_off(name):
    assert "style" in widths({"method": name})
    assert "style" not in widths({"method": name, f"{name}.style_pooling": False})


@pytest.mark.parametrize("name", ["hygdl", "mae", "ijepa"])
@pytest.mark.parametrize("budget", ["cpu", "gpu"])
def test_a_pretrained_vit_is_used_whole(name, budget):
    assert getattr(validate(preset(budget, pretrained=True)), name).vit.depth is None


@pytest.mark.parametrize("name", ["hygdl", "mae", "ijepa", "moco"])
@pytest.mark.parametrize("budget", ["cpu", "gpu"])
def test_an_encoder_that_starts_from_published_weights_opens_again(tmp_path, monkeypatch, name, budget):
    monkeypatch.chdir(tmp_path)
    settings = {"preset": f"{budget}-pretrained", "method": name, "data.image_size": 64}
    tiny_weights(tmp_path / "weights", make_params(settings).backbone)
    encoder = make_method(settings)[0].encoder
    save_network(encoder, tmp_path / "encoder.safetensors")
    assert same_weights(load_network(tmp_path / "encoder.safetensors"), encoder)
