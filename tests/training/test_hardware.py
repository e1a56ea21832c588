"""Choosing a device and a precision. PyTorch's answers about a card are stood in for, since CI has none."""

import pytest
import torch
from PIL import Image

from ststorm.errors import InputError
from ststorm.hardware import Hardware
from ststorm.params import preset, validate
from ststorm.project.budgets import epochs, spend
from ststorm.training.checkpoint import Checkpoint
from ststorm.training.cluster import training_hardware
from ststorm.training.loop import fit
from tests.helpers import make_method, make_params


@pytest.fixture
def card(monkeypatch):
    def install(capability, starts=True):
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        answers = {"is_available": starts, "device_count": 1, "get_device_capability": capability}
        answers |= {
            "get_arch_list": ["sm_75", "sm_90", "sm_100"],
            "get_device_name": "Tesla",
            "is_bf16_supported": capability >= (8, 0),
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)

    return install


@pytest.mark.parametrize(
    ("capability", "starts", "cause"),
    [
        ((6, 0), True, "Tesla is sm_60, .* built for sm_75 and later"),
        ((9, 0), False, "driver is too old for CUDA 13.0"),
    ],
)
def test_a_card_that_cannot_be_used_is_named(card, capsys, capability, starts, cause):
    card(capability, starts)
    with pytest.raises(InputError, match=cause):
        Hardware("cuda")
    assert not Hardware("auto").is_gpu
    assert "Using the CPU, because" in capsys.readouterr().err


@pytest.mark.parametrize(("capability", "precision"), [((7, 5), "fp16"), ((8, 0), "bf16")])
def test_a_card_with_no_bf16_gets_fp16_and_graphs_can_be_turned_off(card, capability, precision):
    card(capability)
    on, off = (training_hardware(make_params({"train.cuda_graphs": flag}).train) for flag in (True, False))
    assert (on.precision, on.records_graphs, off.records_graphs) == (precision, True, False)


@pytest.mark.slow
def test_fp16_learns_as_fp32_does_and_its_scale_is_kept(tmp_path):
    last = {}
    for precision in ("fp32", "fp16"):
        method, plan, hardware = make_method({"method": "mae", "train.epochs": 8}, hardware=Hardware("cpu", precision))
        history = fit(method, plan, hardware, checkpoint=Checkpoint(tmp_path / precision))
        first, last[precision] = (list(record.values())[2] for record in (history[0], history[-1]))
    assert last["fp16"] == pytest.approx(last["fp32"], abs=(first - last["fp32"]) / 3)
    assert Checkpoint(tmp_path / "fp16").load()["scaler"]["scale"] > 1


@pytest.mark.parametrize("variant", ["", "-pretrained"])
@pytest.mark.parametrize("images", [30, 700, 5000, 10**6])
def test_a_gpu_never_takes_fewer_steps(variant, images):
    on_cpu, on_gpu = epochs(f"cpu{variant}", images, 64), epochs(f"gpu{variant}", images, "auto")
    assert on_gpu * max(1, images // 256) >= on_cpu * max(1, images // 64)


def test_the_gpu_preset_is_the_default_recipe_on_larger_images():
    cpu, gpu = (validate(preset(name, pretrained=True)) for name in ("cpu", "gpu"))
    for key in ("backbone", "frozen", "token_dim", "pairs"):
        assert getattr(gpu.ststorm, key) == getattr(cpu.ststorm, key)
    assert (gpu.loss, gpu.probe) == (cpu.loss, cpu.probe)
    assert gpu.data.image_size > cpu.data.image_size


@pytest.mark.parametrize(("side", "expected"), [(150, 0), (200, 200), (600, 600)])
@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_a_gpu_reads_spots_wherever_a_cpu_would(tmp_path, name, side, expected):
    Image.new("RGB", (side, side)).save(tmp_path / "picture.png")
    document = preset(name, pretrained=True)
    spend(document, [tmp_path / "picture.png"], given=[])
    assert document["spots"]["size"] == expected


def test_hygdls_paper_preset_starts_from_scratch_as_its_paper_does():
    assert [preset(name, pretrained=True)["model"]["pretrained"] for name in ("paper-hygdl", "paper-ststorm")] == [
        False,
        True,
    ]
