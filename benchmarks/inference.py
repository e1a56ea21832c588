"""`predict` and `embed` on full-size JPEG files, against a plain timm and DataLoader loop.

    python benchmarks/inference.py MODEL PHOTOS [FILES]

Both run the model's own content backbone at its own size. `predict` runs what its heads need.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import timm
import torch
from common import alternate, jpeg_folder, seconds
from torchvision.datasets import ImageFolder

import ststorm
from ststorm.data.decode import decode


@torch.no_grad()
def plain_loop(backbone, photos, workers):
    net = timm.create_model(f"local-dir:{backbone}", pretrained=True).eval()
    images = ImageFolder(photos, timm.data.create_transform(**timm.data.resolve_model_data_config(net)))
    loader = torch.utils.data.DataLoader(
        images, 64, num_workers=workers, multiprocessing_context="fork" if workers else None
    )
    return seconds(lambda: [net(batch) for batch, _ in loader])


def main(folder, source, files=512):
    model, files = ststorm.load(folder, "cpu"), int(files)
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as they:
        photos = jpeg_folder(source, Path(scratch, "photos/all"), files).parent
        backbone = model.export_backbones(scratch)[-1]

        def plain(workers):
            return they.submit(plain_loop, backbone, photos, workers).result()

        workers = min({0, os.cpu_count()}, key=plain)
        command = [sys.executable, "-m", "ststorm", "predict", folder, photos, "--out", f"{scratch}/out.csv"]
        times = alternate(
            {
                f"plain loop, {workers} workers": partial(plain, workers),
                "embed": partial(seconds, partial(model.embed, photos, "content")),
                "predict": partial(seconds, partial(model.predict, photos)),
                "ststorm predict, with start-up": partial(
                    seconds, partial(subprocess.run, command, capture_output=True, check=True)
                ),
            }
        )
        paths = sorted(photos.rglob("*.jpg"))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            read = partial(decode, side=model.description.stored_side)
            times["decoding alone"] = seconds(lambda: list(pool.map(read, paths)))
    with torch.no_grad(), model.hardware.autocast():
        images = torch.rand(64, 3, *[model.description.image_size] * 2)
        times["the network alone"] = seconds(lambda: [model.saved.encoder(images, ["content"]) for _ in paths[::64]])
    for name, taken in times.items():
        print(f"{name}: {files / taken:.0f} images/s, {next(iter(times.values())) / taken:.2f} times the plain loop")


if __name__ == "__main__":
    main(*sys.argv[1:])
