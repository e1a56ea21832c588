"""A preset's budgets, as the epochs and the size that they come to for one data set."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ststorm.config.training import LARGEST_BATCH
from ststorm.data.tiles import choose_size
from ststorm.params import preset_values, read_presets, validate

MAX_EPOCHS = 100


def spend(document: Any, files: Sequence[Path], given: Collection[str]) -> str:
    """Sets what the user has not `given`, and returns the sizes in words."""
    params, reason = validate(document), "as set"
    name, budgets = str(params.preset), read_presets()[str(params.preset)]
    if "images_seen" in budgets and "train.epochs" not in given:
        training_images = max(1, round(len(files) * (1 - params.partition.test - params.partition.validation)))
        document["train"]["epochs"] = epochs(name, training_images, params.train.batch_size)
    if "detail_megapixels" in budgets and "spots.size" not in given:
        pixels = budgets["detail_megapixels"] * 10**6
        # A GPU's larger images must not cost it the spots that a CPU would read.
        on_a_cpu = preset_values(_for_a_cpu(name))["data"]["image_size"]
        image_size = params.data.image_size if "data.image_size" in given else on_a_cpu
        document["spots"]["size"], reason = choose_size(files, image_size, pixels)
    size = document["spots"]["size"]
    detail = f"and for small spots at their own shape, up to {size} px" if size else "and not again for small spots"
    return f"Pictures are read whole at {params.data.image_size} px, {detail} (spots.size: {reason})."


def epochs(preset: str, images: int, batch_size: int | str) -> int:
    """A GPU's larger batches must not leave it fewer steps than a CPU would take."""
    found = min(max(1, round(read_presets()[preset]["images_seen"] / images)), MAX_EPOCHS)
    on_a_cpu = _for_a_cpu(preset)
    if on_a_cpu == preset:
        return found
    cpu_batch = preset_values(on_a_cpu)["train"]["batch_size"]
    cpu_steps = epochs(on_a_cpu, images, cpu_batch) * max(1, images // cpu_batch)
    steps_per_epoch = max(1, images // (LARGEST_BATCH if batch_size == "auto" else int(batch_size)))
    return max(found, -(-cpu_steps // steps_per_epoch))


def _for_a_cpu(preset: str) -> str:
    return preset.replace("gpu", "cpu")
