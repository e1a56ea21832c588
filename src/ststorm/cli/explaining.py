"""The command that shows where a model looks."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import ststorm
from ststorm.cli.models import Device, Images, ModelPath, Root, _conclude, _items
from ststorm.errors import InputError
from ststorm.inference.overwriting import replacing, require_replaceable
from ststorm.progress import track

if TYPE_CHECKING:
    from ststorm.inference.inputs import Item

app = typer.Typer()
INDEX = "index.csv"


@app.command()
def explain(
    model: ModelPath,
    images: Images,
    out: Annotated[Path, typer.Option(help="The folder for the heat maps and their index.")] = Path("explained"),
    class_name: Annotated[str | None, typer.Option("--class", help="By default each image's predicted class.")] = None,
    task: Annotated[str | None, typer.Option(help="By default the first, or the one with that class.")] = None,
    root: Root = None,
    device: Device = "auto",
) -> None:
    """Draw the evidence for a class over each picture, at its own size."""
    if out.exists() and not out.is_dir():
        raise InputError(f"--out is {out}, which is a file: name a folder")
    if any(path.is_dir() and out.resolve().is_relative_to(path.resolve()) for path in images):
        raise InputError(f"{out} would lie among the images: choose a place outside them")
    items = _items(images, root)
    names = _file_names(items)
    for name in [INDEX, *names]:
        require_replaceable(out / name, "explain")
    loaded = ststorm.load(model, device)
    import numpy as np
    import pandas as pd

    from ststorm.inference.explaining import find_task, overlay
    from ststorm.inference.writers import write_table

    find_task(loaded.description.tasks, task, class_name)  # a mistake in these is no image's
    rows: list[dict] = []
    for item, name in track(zip(items, names, strict=True), len(items), "explaining"):
        try:
            found = loaded.explain_item(item, class_name, task)
        except InputError as error:
            rows.append({"path": item.name, "error": str(error)})
            continue
        with replacing(out / name, "explain") as draft:
            overlay(found.picture, found.heat).save(draft, compress_level=1)
        y, x = np.unravel_index(found.heat.argmax(), found.heat.shape)
        rows.append({"path": item.name, "heat_map": name, "class": found.class_name, "x": x, "y": y, "error": ""})
    table = pd.DataFrame(rows, columns=["path", "heat_map", "class", "x", "y", "error"])
    write_table(out / INDEX, [table.astype({"x": "Int64", "y": "Int64"})], "explain")
    _conclude(out / INDEX, list(filter(None, table.error)), len(items), " Their heat maps are beside it.")


def _file_names(items: list[Item]) -> list[str]:
    """Each image's own name as a PNG, with a number where two would share one."""
    names: dict[str, str] = {}  # by their lower case, which some file systems do not tell apart
    for item in items:
        stem = name = os.path.splitext(os.path.basename(item.name.replace("\\", "/")))[0][:100]
        number = 1
        while name.casefold() in names:
            number += 1
            name = f"{stem}-{number}"
        names[name.casefold()] = f"{name}.png"
    return list(names.values())
