import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from ststorm.encoders.features import combine_tokens
from ststorm.networks.edges import edge_maps
from ststorm.networks.generator import EdgeConv, InstanceNorm, Spade, enlarge
from ststorm.networks.heads import GatedFusion
from ststorm.networks.masks import block_mask, random_mask, take
from ststorm.networks.ring import Ring
from ststorm.networks.statistics import mean_and_std
from ststorm.networks.teacher import Teacher
from ststorm.networks.vit import MaskedVit

CPU = torch.device("cpu")


def test_token_recipes():
    tokens = torch.randn(2, 6, 4)
    t1, t2, t3, t4, t5, overall = tokens.unbind(1)
    expected = {
        "global": overall,
        "concat": torch.cat([overall, t5, t4, t3, t2, t1], dim=1),
        "mean": (overall + t1 + t2 + t3 + t4 + t5) / 6,
        "weighted": 2 * t1 - overall,
    }
    for recipe, features in expected.items():
        assert torch.allclose(combine_tokens(tokens, recipe, [2, 0, 0, 0, 0, -1]), features, atol=1e-6)


def test_pooling_gives_mean_and_deviation():
    maps = torch.randn(2, 3, 5, 5) + 2
    assert torch.allclose(
        mean_and_std(maps), torch.cat([maps.mean((2, 3)), maps.std((2, 3), correction=0)], 1), atol=1e-4
    )


def test_spade_follows_equations_11_to_14():
    spade, hidden, style_map, token = (
        Spade(4, 3, 5),
        torch.randn(2, 4, 8, 8),
        torch.randn(2, 3, 2, 2),
        torch.randn(2, 5),
    )
    gamma_m, beta_m = F.interpolate(spade.from_map(style_map), 8, mode="bilinear").chunk(2, dim=1)
    gamma_t, beta_t = spade.from_token(token)[..., None, None].chunk(2, dim=1)
    expected = (1 + gamma_m + gamma_t) * F.instance_norm(hidden) + beta_m + beta_t
    assert torch.allclose(spade(hidden, style_map, token), expected, atol=1e-5)


@pytest.mark.parametrize("side", [8, 128])
def test_instance_norm_is_pytorchs_on_small_and_large_maps(side):
    maps = (3 * torch.randn(2, 8, side, side) + torch.randn(2, 8, 1, 1)).to(memory_format=torch.channels_last)
    weights = torch.randn_like(maps.requires_grad_())
    ours, theirs = InstanceNorm()(maps), F.instance_norm(maps.contiguous())
    assert torch.allclose(ours, theirs, atol=1e-4)
    assert torch.allclose(*(torch.autograd.grad(each, maps, weights)[0] for each in (ours, theirs)), atol=1e-4)


def test_the_edge_convolution_repeats_a_maps_edges():
    ours, theirs = EdgeConv(3, 4), nn.Conv2d(3, 4, 3, padding=1, padding_mode="replicate")
    ours.load_state_dict(theirs.state_dict())
    maps = torch.randn(2, 3, 5, 7)
    assert torch.allclose(ours(maps), theirs(maps), atol=1e-6)


def test_enlarging_is_bilinear_at_any_shape():
    small = torch.randn(2, 3, 2, 3)
    assert torch.allclose(
        enlarge(small, torch.empty(2, 3, 6, 10)), F.interpolate(small, (6, 10), mode="bilinear"), atol=1e-5
    )


@pytest.mark.parametrize(("bias", "heard"), [(50.0, [False, True]), (-50.0, [True, False])])
def test_the_gate_chooses_between_style_and_content(bias, heard):
    fusion, features = GatedFusion([3, 4]), torch.randn(2, 7, requires_grad=True)
    nn.init.constant_(fusion.gate.bias, bias)
    fusion(features)[:, 0].sum().backward()
    assert [bool(part.abs().max() > 1e-6) for part in features.grad.split([3, 4], dim=1)] == heard


@pytest.mark.parametrize("side", [3, 4, 8, 14])
def test_context_never_overlaps_a_target_block(side):
    context, targets = block_mask(50, side, CPU)
    assert context.numel() > 0
    assert not (context[:, :, None] == targets.flatten(1)[:, None]).any()
    assert ((targets // side).amax(-1) - (targets // side).amin(-1)).max() <= 0.6 * side


def test_hidden_patches_cannot_affect_the_encoder():
    vit, images = MaskedVit("vit_tiny_patch16_224", 32, False, 8, 48, 1), torch.rand(2, 3, 32, 32)
    visible, hidden = random_mask(2, 16, 0.75, CPU)
    scribbled = vit.paint(images, torch.randn(2, 12, 192), hidden)
    assert torch.allclose(vit(images, visible)[1], vit(scribbled, visible)[1], atol=1e-5)
    assert not torch.allclose(vit(images)[1], vit(scribbled)[1], atol=1e-2)
    assert torch.allclose(vit.paint(scribbled, take(vit.to_patches(images), hidden), hidden), images, atol=1e-6)


def stripes(angle, contrast):
    places = torch.arange(32.0)
    wave = (places * math.cos(angle) + places[:, None] * math.sin(angle)).mul(0.7).sin()
    return (0.5 + contrast * wave).expand(1, 3, -1, -1)


@pytest.mark.parametrize("direction", range(6))
def test_edge_maps_tell_direction_whatever_the_contrast_or_its_sign(direction):
    angle = math.pi * (direction + 0.5) / 6
    strong, faint, negative = (edge_maps(stripes(angle, contrast), 4) for contrast in (0.5, 0.2, -0.5))
    assert strong[0, :6].mean(dim=(1, 2)).argmax() == direction
    assert torch.allclose(strong[:, :6], negative[:, :6], atol=1e-3)
    assert torch.allclose(strong[:, :6], faint[:, :6], rtol=0.06)
    assert torch.allclose(strong[:, 6:], F.avg_pool2d(stripes(angle, 0.5), 4), atol=1e-6)


def test_the_teacher_is_a_moving_average():
    student = nn.Linear(2, 2)
    teacher, start = Teacher(student), student.weight.detach().clone()
    nn.init.ones_(student.weight)
    teacher.follow(student, 0.9)
    assert torch.allclose(teacher.net.weight, 0.9 * start + 0.1)


def test_a_ring_replaces_its_oldest_items():
    ring = Ring(torch.zeros(4))
    ring.push(torch.tensor([1.0, 2, 3]))
    ring.push(torch.tensor([4.0, 5]))
    assert ring.items.tolist() == [5, 2, 3, 4]


def test_style_statistics_have_the_values_and_gradients_of_their_formula():
    maps, weights = torch.randn(2, 3, 4, 5, requires_grad=True), torch.randn(2, 6)
    slow = torch.cat([maps.mean(dim=(2, 3)), (maps.var(dim=(2, 3), correction=0) + 1e-5).sqrt()], dim=1)
    assert torch.allclose(mean_and_std(maps), slow, atol=1e-5)
    assert torch.allclose(
        *(torch.autograd.grad(each, maps, weights)[0] for each in (mean_and_std(maps), slow)), atol=1e-5
    )


def test_a_faint_texture_is_not_lost_in_a_large_mean():
    maps = 300 + 0.01 * torch.randn(2, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    expected = (maps.double().var(dim=(2, 3), correction=0) + 1e-5).sqrt().float()
    assert torch.allclose(mean_and_std(maps)[:, 3:], expected, rtol=1e-3)
