import threading

import numpy as np
import pytest
import torch

from ststorm.encoders.weights import load_network, save_network
from ststorm.evaluation.monitor import Monitor
from ststorm.methods import METHODS
from ststorm.training.freezing import frozen_copy
from ststorm.training.loop import _batches, fit
from ststorm.training.muon import Muon, orthogonalise
from ststorm.training.optimizer import make_optimizer, set_learning_rate
from ststorm.training.pretraining import sample_pictures
from ststorm.training.step import Step
from tests.helpers import first_batch, make_method, same_weights


@pytest.mark.parametrize("name", METHODS)
def test_a_set_smaller_than_the_batch_trains_and_its_encoder_reloads(name, tmp_path):
    method, plan, hardware = make_method({"method": name, "train.epochs": 2}, count=5)
    before = frozen_copy(method.encoder, method.data.images, 32, hardware)
    fit(method, plan, hardware)
    after = frozen_copy(method.encoder, method.data.images, 32, hardware)
    save_network(after, tmp_path / "encoder.safetensors")
    images = torch.rand(2, 3, 32, 32)
    for branch, features in load_network(tmp_path / "encoder.safetensors")(images).items():
        assert torch.allclose(features, after(images)[branch], atol=1e-4)
        assert not torch.allclose(features, before(images)[branch], atol=1e-4)
    assert len({row.shape for row in sample_pictures(method, plan, hardware).values()}) == 1


def test_the_seed_alone_decides_the_weights_whatever_monitors_do():
    def train(seed, monitored):
        method, plan, hardware = make_method({"seed": seed, "train.epochs": 2})
        images = method.data.images
        split, names = np.array(["train", "validation"] * 16), np.array(list("aabb") * 8, object)
        monitor = Monitor(
            lambda: frozen_copy(method.encoder, images, 32, hardware), images.store, split, names, 32, 2, hardware
        )
        return method, fit(method, plan, hardware, [monitor, lambda _: torch.rand(5)] if monitored else [])

    (plain, _), (watched, history), (other, _) = train(0, False), train(0, True), train(1, False)
    assert same_weights(plain, watched)
    assert not same_weights(plain, other)
    assert {"style_rank", "style_knn", "content_rank", "content_knn"} <= history[-1].keys()


def test_only_a_gpu_loads_in_another_thread_and_it_gets_the_same_batches():
    method, plan, hardware = make_method({"train.epochs": 3})
    load, threads = method.load, []

    def watched(*arguments):
        threads.append(threading.current_thread())
        return load(*arguments)

    method.load = watched
    in_turn = list(_batches(method, plan, 1, hardware))
    assert threads == [threading.current_thread()] * (plan.steps - 1)

    hardware.is_gpu, hardware.upload = True, lambda tensor: tensor
    ahead = list(_batches(method, plan, 1, hardware))
    assert threads[-1] != threading.current_thread()
    torch.testing.assert_close(ahead, in_turn, rtol=0, atol=0)


def test_a_weight_scales_its_gradient():
    def gradient(weight):
        method, _, hardware = make_method({"loss.content_jepa": weight})
        torch.manual_seed(0)
        Step(method, hardware)(first_batch(method))
        return method.content.predictor.embed.weight.grad

    assert torch.allclose(gradient(0.3), 3 * gradient(0.1), atol=1e-7)


def test_the_twin_is_calibrated_but_keeps_published_statistics():
    method, _, hardware = make_method()
    method.encoder.content.pretrained = True
    method.encoder.content.net.bn1.running_mean.fill_(7)
    method.train()(first_batch(method))
    twin = frozen_copy(method.encoder, method.data.images, 32, hardware)
    assert (twin.content.net.bn1.running_mean == 7).all()
    assert not torch.equal(*(net.style.trunk.stages[0][0][1].running_mean for net in (twin, method.encoder)))


def test_the_learning_rate_rises_then_falls_and_the_critics_is_scaled():
    method, plan, _ = make_method({"ststorm.optimizer.lr": 1})
    optimizer, rates = make_optimizer(method, plan.optimizer), []
    for step in (0, 9, 55):
        set_learning_rate(optimizer, step, 100, warmup=0.1)
        rates.append(sorted({group["lr"] for group in optimizer.param_groups}))
    assert np.allclose(rates, [[0.05, 0.1], [0.5, 1], [0.25, 0.5]])


def test_muons_step_keeps_a_matrixs_axes_and_evens_out_their_lengths():
    torch.manual_seed(0)
    left, right = torch.linalg.qr(torch.randn(2, 40, 24))[0], torch.linalg.qr(torch.randn(2, 24, 24))[0]
    made = left.mT @ orthogonalise(left * torch.linspace(1, 20, 24) @ right) @ right.mT
    lengths = made.diagonal(dim1=1, dim2=2)
    assert torch.allclose(made, lengths.diag_embed(), atol=1e-4)
    assert 0.6 < lengths.min() < lengths.max() < 1.25


def test_muon_steps_a_pointwise_convolution_and_a_linear_layer_of_one_size_alike():
    weights = [torch.zeros(shape, requires_grad=True) for shape in ([32, 24, 1, 1], [32, 24])]
    gradient = torch.randn(32, 24)
    for weight in weights:
        weight.grad = gradient.view_as(weight).clone()
    Muon([{"params": weights, "orthogonal": True}, {"params": [torch.zeros(1)], "orthogonal": False}]).step()
    assert weights[1].abs().max() > 0
    assert torch.allclose(weights[0].flatten(1), weights[1])
