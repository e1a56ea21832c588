import copy

import numpy as np
import pytest
import torch

from ststorm.losses.adversarial import generator_loss
from ststorm.methods.ststorm import style_jepa
from ststorm.training.loop import fit
from ststorm.training.optimizer import make_optimizer
from tests.helpers import first_batch, losses_of, make_method, reached

ALL_ON = {"loss.fft": 0.1, "loss.swd": 0.05}
STYLE, CONTENT = "encoder.style", "encoder.content"
GENERATOR = {STYLE, "transfer.unet", "transfer.decoder"}
TRAINS = {
    "jepa_mse": {STYLE, "style_jepa.predictor"},
    "jepa_contrast": {STYLE, "style_jepa.predictor"},
    "jepa_views": {STYLE},
    "jepa_variance": {STYLE},
    "jepa_covariance": {STYLE},
    "adversarial": GENERATOR,
    "critic": {"transfer.critic"},
    "style_tokens": GENERATOR,
    "reconstruction": GENERATOR,
    "fft": GENERATOR,
    "swd": GENERATOR,
    "patch_nce": GENERATOR | {"transfer.patch_heads"},
    "moco": {CONTENT, "content.student.projector"},
    "content_nce": {CONTENT},
    "content_jepa": {CONTENT, "content.predictor"},
}
PARTS = set().union(*TRAINS.values(), {"style_teacher", "content.teacher"})
WEIGHTS = sorted(TRAINS.keys() - {"critic"})


def test_each_term_trains_what_it_should_and_nothing_else():
    method, _, _ = make_method(ALL_ON)
    losses = losses_of(method)
    assert {name: reached(method, loss, PARTS) for name, loss in losses.items()} == TRAINS


@pytest.mark.parametrize("term", WEIGHTS)
def test_a_term_can_be_turned_off_or_run_alone(term):
    own = {term, "critic"} if term == "adversarial" else {term}
    without, _, _ = make_method(ALL_ON | {f"loss.{term}": 0})
    assert losses_of(without).keys() == without.weights.keys() == TRAINS.keys() - own
    alone, _, _ = make_method({f"loss.{other}": 0 for other in WEIGHTS} | {f"loss.{term}": 0.7})
    assert losses_of(alone).keys() == own
    assert alone.weights[term] == 0.7


def test_loss_jepa_multiplies_the_whole_objective():
    full, half, none = (make_method({"loss.jepa": weight})[0] for weight in (1, 0.5, 0))
    assert half.weights == {
        name: weight / (2 if name.startswith("jepa") else 1) for name, weight in full.weights.items()
    }
    none.style_jepa.register_forward_pre_hook(lambda *_: pytest.fail("Style-JEPA was computed"))
    assert not [name for name in losses_of(none) if name.startswith("jepa")]


def test_hidden_tokens_cannot_affect_the_prediction(monkeypatch):
    method, _, _ = make_method()
    visible, hidden = torch.tensor([[[0, 2, 5]] * 16, [[1, 3, 4]] * 16])
    monkeypatch.setattr(style_jepa, "random_mask", lambda *_: (visible, hidden))
    seen = []
    method.encoder.style.register_forward_hook(lambda _, __, style: seen.append(style.tokens))
    losses = losses_of(method)
    (slope,) = torch.autograd.grad(losses["jepa_mse"] + losses["jepa_contrast"], seen[0])
    assert slope.abs().sum(dim=(0, 2)).bool().tolist() == [True, False, True, False, False, True]


@pytest.mark.parametrize("gan", ["hinge", "lsgan"])
def test_sharing_the_critics_pass_gives_the_true_gradient(gan):
    transfer = make_method({"ststorm.gan": gan})[0].transfer.eval()
    fake, real = torch.rand(4, 3, 32, 32, requires_grad=True), torch.rand(4, 3, 32, 32)
    ours, plain = (transfer._realism(fake, real)["adversarial"], generator_loss(transfer.critic(fake), gan))
    assert torch.allclose(ours, plain)
    assert torch.allclose(*(torch.autograd.grad(loss, fake)[0] for loss in (ours, plain)), atol=1e-8)


@pytest.mark.parametrize(("step", "source", "target"), [(0, 0, 1), (19, 0, 1), (20, 1, 0), (40, 0, 1)])
def test_rounds_rotate_source_and_target(step, source, target):
    method, _, _ = make_method({"ststorm.round_steps": 20})
    batch = method.load(np.arange(16), step, np.random.default_rng(0))

    def rows(images, image_set):
        return [int(np.flatnonzero((image_set.store == image.numpy()).all(axis=(1, 2, 3)))[0]) for image in images]

    data = method.data
    assert set(data.pseudo_domains[rows(batch["images"][:4], data.images)]) == {source}
    assert set(data.pseudo_domains[rows(batch["references"][:2], data.images)]) == {target}
    assert set(data.bank_domains[rows(batch["references"][2:], data.bank)]) == {target}
    assert len(set(rows(batch["images"], data.images))) == 16


@pytest.mark.parametrize(
    ("part", "terms"),
    [("stylized", {"moco", "reconstruction"}), ("references", {"style_tokens"}), ("spectra", {"reconstruction"})],
)
def test_the_cache_is_consumed(part, terms):
    method, changed = make_method()[0], make_method()[0]
    batch = first_batch(method)
    before, after = losses_of(method, batch), losses_of(changed, batch | {part: batch[part] // 3})
    assert terms <= {name for name in before if before[name] != after[name]}


def test_replay_keeps_each_stylization_with_its_source():
    method, _, _ = make_method()
    pairs = method.transfer.replay.items
    assert (pairs[:, 0].int() + pairs[:, 1] - 255).abs().max() <= 1  # the test cache holds negatives
    before, batch = pairs.clone(), first_batch(method)
    losses_of(method, batch)
    assert torch.allclose(pairs[:4, 1].permute(0, 3, 1, 2) / 255, method._round(batch).sources, atol=0.003)
    assert not torch.equal(pairs[:4, 0], before[:4, 0])
    assert torch.equal(pairs[4:], before[4:])


def test_the_paper_recipe_reads_no_cached_view():
    method, _, _ = make_method({"ststorm.cached": 0, "ststorm.generated": 1})
    assert "stylized" not in first_batch(method)
    assert all(loss.isfinite() for loss in losses_of(method).values())


def test_maps_and_every_token_drive_the_decoder():
    method, _, _ = make_method()
    transfer, images = method.transfer, torch.rand(2, 3, 64, 64)
    maps, tokens = transfer.describe(images, method.encoder.style)
    *by_map, by_token = torch.autograd.grad(
        transfer.decoder(transfer.unet(images), maps, tokens).sum(), [*maps, tokens]
    )
    assert [bool(slope.any()) for slope in by_map] == [True] * 5
    assert by_token.any(dim=2).all()


def test_style_can_borrow_the_statistics_of_a_backbone_that_stays_frozen():
    frozen = {f"loss.{name}": 0 for name in ("moco", "content_nce", "content_jepa")}
    method, plan, hardware = make_method(frozen | {"ststorm.backbone_statistics": True})
    before = copy.deepcopy(method.encoder).eval()
    fit(method, plan, hardware)
    images, own = torch.rand(4, 3, 32, 32), 4 * sum(method.encoder.style.widths)
    old, new = (encoder(images, ["style"])["style"] for encoder in (before, method.encoder.eval()))
    assert new.shape[1] == own + 2 * sum(shape[0] for shape in before.content.shapes(32)[1][:-1])
    assert torch.equal(old[:, own:], new[:, own:])
    assert not torch.allclose(old[:, :own], new[:, :own])
    assert method.encoder.learning() is method.encoder
    method.encoder.content.requires_grad_(False)
    assert torch.equal(method.encoder.learning()(images)["style"], new[:, :own])


def test_extra_statistics_see_a_small_spot_and_a_coarser_scale():
    pyramid = make_method()[0].encoder.style.eval()
    plain, spotted = torch.full((2, 1, 3, 64, 64), 0.5)
    spotted[..., 30:34, 30:34] = 1
    before, after = (pyramid(each, extra=True).statistics.chunk(4, dim=1) for each in (plain, spotted))
    assert torch.equal(torch.cat(after[:2], dim=1), pyramid(spotted).statistics)
    first = slice(pyramid.widths[0])
    assert (after[2] - before[2])[:, first].abs().sum() > 20 * (after[0] - before[0])[:, first].abs().sum()
    halved = pyramid(spotted[..., ::2, ::2]).maps
    assert torch.allclose(after[3], torch.cat([each.mean(dim=(2, 3)) for each in halved], dim=1), atol=1e-6)


def test_muon_steps_the_style_branch_alone():
    method, plan, _ = make_method({"ststorm.style_widths": [32] * 5, "ststorm.unet_widths": [32] * 5})
    groups = [group for group in make_optimizer(method, plan.optimizer).param_groups if group["orthogonal"]]
    stepped = {weight for group in groups for weight in group["params"]}
    assert stepped <= {*method.encoder.style.parameters(), *method.style_jepa.parameters()}
    assert {group["peak_lr"] for group in groups} == {4 * plan.optimizer.lr}
