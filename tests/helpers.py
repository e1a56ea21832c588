"""Small params, pictures and training sets."""

import contextlib
import importlib
import re
import shutil
import socket
import time
from pathlib import Path

import numpy as np
import psutil
import timm
import torch
from PIL import Image, ImageEnhance, ImageOps
from safetensors.torch import save_file

from ststorm.config import PYRAMID_SETTINGS
from ststorm.data.augment import as_float
from ststorm.data.batches import ImageSet, TrainingSet
from ststorm.encoders.weights import plain_weights
from ststorm.hardware import Hardware
from ststorm.params import override, preset, read_yaml, validate, write_yaml
from ststorm.project.tools import git
from ststorm.stylizers.bank import StyleBank
from ststorm.stylizers.fourier import FourierStylizer
from ststorm.training.pretraining import prepare

ROOT = Path(__file__).parents[1]
STAGES = "ingest retakes partition stylize pretrain embed spots baselines probe"
ODD_CLASS = "=1+<b>$x$</b>"
TINY = {
    "data.image_size": 32,
    "train.epochs": 1,
    "train.batch_size": 16,
    "partition.label_draws": 2,
    "ststorm.backbone": "test_resnet",
    "ststorm.style_widths": [8, 8, 16, 16, 16],
    "ststorm.token_dim": 16,
    "ststorm.unet_widths": [8, 8, 8, 8, 8],
    "ststorm.critic_widths": [8, 8],
    "ststorm.style_crop": 1.0,
    "ststorm.content_crop": 1.0,
    "ststorm.generated": 0.25,
    "ststorm.queue": 32,
    "moco.backbone": "test_resnet",
    **{f"{name}.vit.depth": 1 for name in ("hygdl", "ijepa", "mae")},
}


def make_document(settings=None):
    """A tiny project's params.yaml. `settings` may name its `preset`."""
    settings = settings or {}
    is_frozen = settings.get("preset", "").endswith("-pretrained") and not settings.get("ststorm.pyramid")
    settings = {
        key: value for key, value in TINY.items() if not (is_frozen and key in PYRAMID_SETTINGS.split())
    } | settings
    return override(preset(settings.pop("preset", "cpu")), settings)


def make_params(settings=None):
    return validate(make_document(settings))


def run_stages(project, settings, stages=STAGES):
    """In this process, which has paid for the imports already. The images are in `project`/data."""
    write_yaml(make_document(settings), project / "params.yaml")
    for name in ("dvc.yaml", "data.dvc"):
        shutil.copy(ROOT / name, project)
    with contextlib.chdir(project):
        for stage in stages.split():
            importlib.import_module(f"ststorm.stages.{stage}").run(make_params(settings))
    return project


def tiny_weights(folder, name="test_resnet"):
    """Random, in place of a download."""
    folder.mkdir(exist_ok=True)
    torch.manual_seed(0)
    save_file(timm.create_model(name).state_dict(), folder / f"{name}.safetensors")
    return folder / f"{name}.safetensors"


def edit_params(project, settings):
    write_yaml(override(read_yaml(project / "params.yaml"), settings), project / "params.yaml")


def commit(project, message="Commit"):
    git(project, "config", "user.name", "ststorm tests")
    git(project, "config", "user.email", "tests@example.invalid")
    git(project, "add", "-A")
    git(project, "commit", "--allow-empty", "-m", message)


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.3)
    return value


def picture(seed, size=(64, 48)):
    coarse = np.random.default_rng(seed).integers(256, size=(8, 8, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def scene(seed, side=96):
    """Like a photograph, it has detail at every scale."""
    rng = np.random.default_rng(seed)
    layers = (
        Image.fromarray(rng.integers(256, size=(side // cell, side // cell, 3), dtype=np.uint8)) for cell in (24, 10, 4)
    )
    coarse, middle, fine = (layer.resize((side, side), Image.Resampling.BICUBIC) for layer in layers)
    return Image.blend(Image.blend(coarse, middle, 0.4), fine, 0.2)


RETAKES = {
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.5),
    "shifted": lambda image: image.crop((10, 6, 96, 96)),
    "cropped": lambda image: image.crop((10, 10, 86, 86)),
    "mirrored": ImageOps.mirror,
    "tilted": lambda image: image.rotate(8),
    "turned": lambda image: image.rotate(90),
    "recoloured": lambda image: Image.merge("RGB", image.split()[::-1]),
}


def write_pictures(root, paths):
    for seed, path in enumerate(paths):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        picture(seed).save(root / path, "PNG")
    return root


def stack(seeds, side=40):
    return np.stack([picture(seed, (side, side)) for seed in seeds])


def make_method(settings=None, count=32, hardware=None, store=None):
    """A method with its plan and hardware, over a `store` or else `count` pictures."""
    store = stack(range(count)) if store is None else store
    params, domains = make_params(settings), np.arange(len(store)) % 2
    references = stack(range(100, 108), side=store.shape[1])
    data = TrainingSet(ImageSet(store), domains, ImageSet(255 - store), ImageSet(references), np.arange(8) % 2)
    bank = StyleBank(FourierStylizer(), FourierStylizer().describe(as_float(data.bank[np.arange(8)])))
    hardware = hardware or Hardware("cpu", "fp32")
    return *prepare(params, data, bank, hardware), hardware


def same_weights(first, second):
    return all(map(torch.equal, plain_weights(first).values(), plain_weights(second).values(), strict=True))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def first_batch(method, progress=0.5, count=16):
    return method.load(np.arange(count), 0, np.random.default_rng(0)) | {"progress": torch.tensor(progress)}


def losses_of(method, batch=None):
    torch.manual_seed(0)
    return method(batch or first_batch(method))


def reached(method, loss, parts):
    """The names of the `parts` (submodules) that get a gradient from `loss`."""
    method.zero_grad()
    loss.backward(retain_graph=True)
    return {
        part
        for part in parts
        if any(weight.grad is not None and weight.grad.any() for weight in method.get_submodule(part).parameters())
    }


def stop_tree(process):
    """Kill a process that a test started, and all that it started in turn."""
    family = []
    with contextlib.suppress(psutil.NoSuchProcess):
        family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    for member in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


def hide(image, centre, radius):
    """With the picture's mean colour."""
    hidden, (x, y) = image.copy(), map(int, centre)
    colour = tuple(np.asarray(image).mean(axis=(0, 1)).astype(int).tolist())
    hidden.paste(colour, (x - radius, y - radius, x + radius, y + radius))
    return hidden


def onnx_example(folder):
    """The `outputs` of the manual's example, run on `folder`'s export/model.onnx and photo.jpg."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/model.md").read_text(), re.DOTALL)
    (code,), names = [block for block in blocks if "onnxruntime" in block], {}
    assert "ststorm." not in code
    with contextlib.chdir(folder):
        exec(code, names)
    return names["outputs"]
