"""Prediction against plain loops, each ratio from alternating turns in one run.

    python benchmarks/inference.py PROJECT PHOTOS [FILES]

PROJECT has outputs/model and outputs/compact. PHOTOS are timed as they are, and then enlarged to a camera's frames.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import plain_probe
import timm
import torch
from common import alternate, jpeg_folder, seconds
from PIL import Image
from torchvision.datasets import ImageFolder

import ststorm
from ststorm.data.decode import decode

FRAME = (1920, 1080)


@torch.no_grad()
def plain_loop(backbone, photos, workers):
    """In bf16, at the model's own size."""
    net = timm.create_model(f"local-dir:{backbone}", pretrained=True).eval()
    images = ImageFolder(photos, timm.data.create_transform(**timm.data.resolve_model_data_config(net)))
    loader = torch.utils.data.DataLoader(
        images, 64, num_workers=workers, multiprocessing_context="fork" if workers else None
    )
    with torch.autocast("cpu", torch.bfloat16):
        return seconds(lambda: [net(batch) for batch, _ in loader])


def decoding_alone(model, paths):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(partial(decode, side=model.description.stored_side), paths))


def show(title, times, count):
    print(title)
    for name, taken in times.items():
        print(
            f"  {name}: {1000 * taken / count:.2f} ms, {next(iter(times.values())) / taken:.2f} times the first",
            flush=True,
        )


def from_files(title, model, compact, photos, plain):
    paths, workers = sorted(photos.rglob("*.jpg")), min({0, os.cpu_count()}, key=plain)
    turns = {
        f"plain bf16 loop, {workers} workers": partial(plain, workers),
        "predict": partial(seconds, partial(model.predict, photos)),
    }
    show(f"{title}, the full model", alternate(turns), len(paths))
    turns = {"decoding alone": partial(decoding_alone, compact, paths), "predict": partial(compact.predict, photos)}
    show(
        f"{title}, the compact model",
        alternate({name: partial(seconds, work) for name, work in turns.items()}, 5),
        len(paths),
    )


def one_core(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})


@torch.no_grad()
def exported(compact, scratch):
    """Against the plain probe's network."""
    net, size = (
        timm.create_model(plain_probe.MODEL, pretrained=True, img_size=plain_probe.SIZE).eval(),
        plain_probe.SIZE,
    )
    torch.onnx.export(
        net, (torch.rand(2, 3, size, size),), f"{scratch}/plain.onnx", dynamic_shapes=({0: "batch"},), verbose=False
    )
    compact.export_onnx(f"{scratch}/compact.onnx")
    theirs, ours, side = (
        one_core(f"{scratch}/plain.onnx"),
        one_core(f"{scratch}/compact.onnx"),
        compact.description.stored_side,
    )
    torch.set_num_threads(1)
    for count in (1, 16):
        images, pixels = (
            torch.rand(count, 3, size, size),
            np.random.default_rng(0).integers(256, size=(count, side, side, 3), dtype=np.uint8),
        )
        turns = {"DINOv2-S in fp32": partial(net, images), "in bf16": partial(torch.autocast("cpu")(net), images)}
        turns |= {"in ONNX": partial(theirs, images.numpy()), "compact, in ONNX": partial(ours, pixels)}
        show(
            f"One core, batches of {count}",
            alternate({name: partial(seconds, work) for name, work in turns.items()}, 3 if count > 1 else 11),
            count,
        )


def start_up(project, photo, scratch):
    def command(*arguments):
        return partial(seconds, partial(subprocess.run, [sys.executable, *arguments], capture_output=True, check=True))

    turns = {"import torch, timm": command("-c", "import torch, timm")}
    for name in ("model", "compact"):
        turns[f"ststorm predict, {name}"] = command(
            "-m", "ststorm", "predict", project / "outputs" / name, photo, "--out", f"{scratch}/one.csv"
        )
    show("One image, start-up included", alternate(turns, 5), 1)


def main(project, source, files=256):
    model, compact = (ststorm.load(Path(project, "outputs", name), "cpu") for name in ("model", "compact"))
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as they:
        photos = jpeg_folder(source, Path(scratch, "photos/all"), int(files)).parent
        backbone = model.export_backbones(scratch)[-1]

        def plain(workers):
            return they.submit(plain_loop, backbone, photos, workers).result()

        from_files("As they are", model, compact, photos, plain)
        for path in photos.rglob("*.jpg"):
            Image.open(path).convert("RGB").resize(FRAME).save(path, quality=90)
        from_files(f"Enlarged to {FRAME}", model, compact, photos, plain)
        start_up(Path(project), next(photos.rglob("*.jpg")), scratch)
        exported(compact, scratch)


if __name__ == "__main__":
    main(*sys.argv[1:])
