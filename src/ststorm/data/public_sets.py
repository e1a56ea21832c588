"""torchvision's Flowers-102, Oxford Pets and CIFAR-100, laid out as split/class folders."""

import io
import pickle
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from PIL import Image
from scipy.io import loadmat

from ststorm.errors import InputError

Example = tuple[str, str, Path | Image.Image]  # split, class, picture
ARRAY_PARTS = ("_reconstruct", "_frombuffer", "ndarray", "dtype")


def _flowers(folder: Path) -> Iterator[Example]:
    labels = loadmat(folder / "imagelabels.mat")["labels"].ravel()
    ids = loadmat(folder / "setid.mat")
    for split, key in (("train", "trnid"), ("val", "valid"), ("test", "tstid")):
        for number in ids[key].ravel():
            yield (split, f"flower_{labels[number - 1]:03}", folder / "jpg" / f"image_{number:05}.jpg")


def _pets(folder: Path) -> Iterator[Example]:
    for split, listing in (("train", "trainval.txt"), ("test", "test.txt")):
        for line in (folder / "annotations" / listing).read_text(encoding="utf-8").splitlines():
            name = line.split(" ")[0]
            yield split, name.rpartition("_")[0], folder / "images" / f"{name}.jpg"


class _ArraysOnly(pickle.Unpickler):
    """CIFAR is published as pickles, which could otherwise run any code."""

    def find_class(self, module: str, name: str) -> Any:
        is_array = module.split(".")[0] == "numpy" and name in ARRAY_PARTS
        if not is_array and (module, name) != ("_codecs", "encode"):
            raise InputError(f"this is not a CIFAR-100 file: it asks for {module}.{name}")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)


def _cifar(folder: Path) -> Iterator[Example]:
    def read(name: str) -> Any:
        return _ArraysOnly(io.BytesIO((folder / name).read_bytes()), encoding="latin1").load()

    names = read("meta")["fine_label_names"]
    for split in ("train", "test"):
        batch = read(split)
        for pixels, label in zip(batch["data"], batch["fine_labels"], strict=True):
            # The prefix keeps the class "train" from being read as a split.
            yield (split, f"{label:02}_{names[label]}", Image.fromarray(pixels.reshape(3, 32, 32).transpose(1, 2, 0)))


# By target name: torchvision's class, the folder that it makes, and our reader of that folder.
PUBLIC_SETS: dict[str, tuple[str, str, Callable[[Path], Iterator[Example]]]] = {
    "flowers102": ("Flowers102", "flowers-102", _flowers),
    "oxford_pets": ("OxfordIIITPet", "oxford-iiit-pet", _pets),
    "cifar100": ("CIFAR100", "cifar-100-python", _cifar),
}


def lay_out(name: str, root: Path, destination: Path) -> Path:
    """The folder to ingest for this target. An empty `root` is filled by torchvision's download."""
    if name not in PUBLIC_SETS:
        return root
    dataset, own_folder, read = PUBLIC_SETS[name]
    try:
        if not any(root.iterdir()):
            from torchvision import datasets

            getattr(datasets, dataset)(root, download=True)
        folder = root if root.name == own_folder else root / own_folder
        if not folder.is_dir():  # the user's own folders under a public set's name
            return root
        for number, (split, label, picture) in enumerate(read(folder)):
            target = destination / split / label.replace("/", "_") / f"{number}.png"
            target.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(picture, Path):
                target.with_suffix(picture.suffix).symlink_to(picture.resolve())
            else:
                picture.save(target, compress_level=0)
    except (OSError, KeyError, RuntimeError, pickle.UnpicklingError) as error:
        raise InputError(f"cannot read {name} in {root}: {error}") from error
    return destination
