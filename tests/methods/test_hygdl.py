import pytest
import torch

from ststorm.encoders.weights import load_network, save_network
from tests.helpers import first_batch, losses_of, make_method, reached

PARTS = {"encoder", "teacher", "style_projector", "decoder"}
DECODING = {"style_projector", "decoder"}


def hygdl(settings=None):
    return make_method({"method": "hygdl"} | (settings or {}))[0]


@pytest.mark.parametrize("cross_gradient", [True, False])
def test_each_term_trains_what_it_should(cross_gradient):
    method = hygdl({"hygdl.cross_gradient": cross_gradient})
    assert {name: reached(method, loss, PARTS) for name, loss in losses_of(method).items()} == {
        "distill": {"encoder"},
        "self_reconstruction": DECODING | {"encoder"},
        "cross_reconstruction": DECODING | ({"encoder"} if cross_gradient else set()),
    }


@pytest.mark.parametrize("term", ["distill", "self_reconstruction", "cross_reconstruction"])
def test_zero_removes_a_term(term):
    assert losses_of(hygdl()).keys() - losses_of(hygdl({f"loss.{term}": 0})).keys() == {term}


def test_the_curriculum():
    method = hygdl({"hygdl.curriculum": [0.1, 0.3]})
    active, changes = [], []
    for progress in (0.05, 0.2, 0.5):
        batch = first_batch(method, progress)
        active.append({name for name, loss in losses_of(method, batch).items() if loss > 0})
        made = method._views(batch)
        changes.append((made.stylized - made.original).abs().mean())
    assert active == [{"self_reconstruction"}, {"self_reconstruction", "distill"}, set(method.weights)]
    assert changes[0] < 1e-5 < changes[1] < changes[2]


@pytest.mark.parametrize(
    ("key", "values", "term"),
    [
        ("alignment", ["mse", "infonce", "dino"], "distill"),
        ("injection", ["adain", "film", "layernorm"], "self_reconstruction"),
        ("augment_teacher", [True, False], "distill"),
        ("projector", [True, False], "distill"),
        ("outlined", [0, 0.4, 0.99], "distill"),
        ("student_drop", [0, 0.5], "distill"),
        ("reconstructed", [0.25, 1], "self_reconstruction"),
    ],
)
def test_each_ablation_changes_its_term(key, values, term):
    assert len({losses_of(hygdl({f"hygdl.{key}": value}))[term].item() for value in values}) == len(values)


@pytest.mark.parametrize("share", [0, 0.01, 0.25, 0.5])
def test_that_share_of_the_stylized_views_are_line_drawings(share):
    method = hygdl({"hygdl.outlined": share})
    stylized = method._views(first_batch(method, 0.5)).stylized
    is_grey = stylized.std(dim=1).amax(dim=(1, 2)) < 1e-5
    assert is_grey.sum() == round(share * len(stylized))


def test_an_images_features_do_not_depend_on_its_batch():
    encoder, images = hygdl().encoder.eval(), torch.rand(3, 3, 32, 32)
    together, alone = encoder(images), encoder(images[:1])
    assert together.keys() == {"style", "content"}
    assert all(torch.allclose(together[name][:1], alone[name], atol=1e-4) for name in alone)


@pytest.mark.parametrize("mean_patch", [True, False])
def test_content_is_the_class_token_and_perhaps_the_mean_patch(mean_patch, tmp_path):
    encoder, images = (
        make_method({"method": "hygdl", "hygdl.mean_patch": mean_patch})[0].encoder,
        torch.rand(3, 3, 32, 32),
    )
    save_network(encoder, tmp_path / "encoder.safetensors")
    token, patches = encoder.vit(images)
    expected = torch.cat([token, patches.mean(dim=1)][: 1 + mean_patch], dim=1)
    assert torch.allclose(load_network(tmp_path / "encoder.safetensors")(images)["content"], expected, atol=1e-5)


def test_self_reconstruction_is_asked_for_the_colours_that_the_teacher_saw():
    method = make_method({"method": "hygdl"})[0]
    batch = first_batch(method)
    views = method._views(batch | {"images": torch.full_like(batch["images"], 100)})
    assert (views.teacher - views.original).abs().max() > 0.02
    assert torch.allclose(views.in_teachers_colours, views.teacher, atol=1e-5)
