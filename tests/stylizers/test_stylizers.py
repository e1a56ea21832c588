import numpy as np
import pytest
import torch

from ststorm.data.augment import as_float
from ststorm.data.batches import ImageSet
from ststorm.hardware import Hardware
from ststorm.networks.statistics import mean_and_std
from ststorm.stylizers.adain import AdainStylizer, adain
from ststorm.stylizers.bank import StyleBank, choose_references, foreign_references
from ststorm.stylizers.fourier import FourierStylizer, swap_amplitude
from ststorm.training.adain_decoder import ADAIN_OPTIMIZER, AdainDecoding
from ststorm.training.loop import Plan, fit
from tests.helpers import stack

IMAGES = as_float(torch.from_numpy(stack(range(4))))
HAZY = IMAGES.flip(0) * 0.4 + torch.tensor([0.5, 0.3, 0.2]).view(3, 1, 1)


def test_fourier_takes_the_look_and_keeps_the_shapes():
    stylizer = FourierStylizer()
    styles = stylizer.describe(HAZY)
    stylized = stylizer(IMAGES, styles, 1)
    assert torch.allclose(mean_and_std(stylized), mean_and_std(HAZY), atol=0.025)
    assert torch.corrcoef(torch.stack([stylized[0, 0].flatten(), IMAGES[0, 0].flatten()]))[0, 1] > 0.9
    assert torch.allclose(stylizer(IMAGES, styles, 0), IMAGES, atol=1e-5)


def test_batch_standardisation_gives_every_image_one_low_spectrum():
    low = torch.fft.rfft2(swap_amplitude(HAZY, HAZY[:1], 1)).abs()[..., :2, :2]
    assert torch.allclose(low, low[:1].expand_as(low), rtol=0.01, atol=0.05)


def test_adain_interpolates_the_statistics():
    features, styles = torch.randn(2, 4, 6, 6), torch.rand(2, 8) + 0.5
    assert torch.allclose(mean_and_std(adain(features, styles, 0.5)), (mean_and_std(features) + styles) / 2, atol=1e-3)


@pytest.mark.slow
def test_the_adain_decoder_learns_to_restore_images_and_is_saved_whole(tmp_path):
    torch.manual_seed(0)
    stylizer, images = AdainStylizer(2), ImageSet(stack(range(16), side=20))
    for weight in stylizer.stages.parameters():
        if weight.ndim > 1:
            torch.nn.init.kaiming_normal_(weight)

    def error():
        return (stylizer(IMAGES, stylizer.describe(HAZY), 0) - IMAGES).abs().mean()

    untrained = error()
    objective = AdainDecoding(stylizer, images, images)
    objective.weights |= {"content": 0.01, "style": 0.01}  # random filters are no guide to either
    fit(objective, Plan(640, 1, 8, ADAIN_OPTIMIZER, 0), Hardware("cpu", "fp32"))
    assert error() < untrained / 2
    bank = StyleBank(stylizer, stylizer.describe(HAZY))
    bank.save(tmp_path / "bank.safetensors")
    again = StyleBank.load(tmp_path / "bank.safetensors")
    assert torch.allclose(again(IMAGES, torch.arange(4), 1), bank(IMAGES, torch.arange(4), 1), atol=1e-4)


def test_views_take_styles_from_other_pseudo_domains():
    rng, domains = np.random.default_rng(0), np.array([0] * 20 + [1] * 3 + [2] * 9)
    bank_domains = domains[choose_references(domains, 9, rng.random(len(domains)))]
    assert np.bincount(bank_domains).tolist() == [3, 3, 3]
    assert (
        bank_domains[foreign_references(domains, bank_domains, rng.random(len(domains)), rng.random(9))] != domains
    ).all()
