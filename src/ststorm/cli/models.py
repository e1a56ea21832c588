"""Commands that use a saved model."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import ststorm
from ststorm.errors import InputError
from ststorm.inference.overwriting import replacing, require_replaceable
from ststorm.progress import say

if TYPE_CHECKING:
    from ststorm.inference.inputs import Item

app = typer.Typer()
ModelPath = Annotated[Path, typer.Argument(help="A saved model, such as outputs/model, or its project.")]
Images = Annotated[list[Path], typer.Argument(help="Files, folders, or tables that name files.")]
Root = Annotated[Path | None, typer.Option(help="Where a table's files are, if not in or under its own folder.")]
Device = Annotated[Literal["auto", "cpu", "cuda", "mps"], typer.Option()]
Kind = Annotated[
    Literal["style", "content", "fused", "spots"] | None,
    typer.Option(help="By default style, if the model has it. Spots are a picture's most unusual patches."),
]


def _check_output(command: str, out: Path, inputs: Iterable[Path], *suffixes: str) -> None:
    """Before any work is done."""
    if out.suffix.lower() not in suffixes:
        raise InputError(f"{out} must end in {' or '.join(suffixes)}")
    if out.resolve() in {path.resolve() for path in inputs}:
        raise InputError(f"{out} is also an input, and would be overwritten: choose another name")
    require_replaceable(out, command)


def _items(images: list[Path], root: Path | None) -> list[Item]:
    if not any(path.exists() for path in images):
        raise InputError(f"{images[0]} does not exist")
    from ststorm.inference.inputs import list_items

    return list_items(images, root)


def _conclude(out: Path, errors: list[str], count: int, remark: str = "") -> None:
    if len(errors) == count:
        raise InputError(f"none of the {count} images could be read ({errors[0]}); {out} gives each cause")
    say(f"Wrote {count} rows to {out}.{remark}" + f" {len(errors)} could not be read: see `error`." * bool(errors))


@app.command()
def predict(
    model: ModelPath,
    images: Images,
    out: Annotated[Path, typer.Option(help="A .csv or .parquet file.")] = Path("predictions.csv"),
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add a column for every class.")] = False,
    root: Root = None,
    device: Device = "auto",
) -> None:
    """Write each image's classes and their confidence."""
    _check_output("predict", out, images, ".csv", ".parquet")
    items, loaded = _items(images, root), ststorm.load(model, device)
    from ststorm.inference.writers import write_table

    errors: list[str] = []
    unfamiliar = []

    def counted() -> Iterator:
        for block in loaded.predict_blocks(items, probabilities):
            errors.extend(filter(None, block.iloc[:, -1]))
            unfamiliar.append(block.iloc[:, -2].sum())
            yield block

    write_table(out, counted(), "predict")
    _conclude(out, errors, len(items), f" {sum(unfamiliar)} are unlike the training images." * any(unfamiliar))


@app.command()
def embed(
    model: ModelPath,
    images: Images,
    out: Annotated[Path, typer.Option(help="A .parquet or .npy file.")] = Path("features.parquet"),
    features: Kind = None,
    root: Root = None,
    device: Device = "auto",
) -> None:
    """Write each image's features."""
    _check_output("embed", out, images, ".parquet", ".npy")
    if out.suffix.lower() == ".npy":
        _check_output("embed", out.with_suffix(".paths.csv"), images, ".csv")
    items, loaded = _items(images, root), ststorm.load(model, device)
    from ststorm.inference.writers import write_embeddings

    errors: list[str] = []

    def counted() -> Iterator:
        for block, vectors in loaded.embed_blocks(items, features):
            errors.extend(filter(None, block.errors))
            yield block, vectors

    write_embeddings(out, counted(), len(items))
    _conclude(out, errors, len(items))


@app.command()
def stylize(
    content: Annotated[Path, typer.Argument(help="The picture to change.")],
    style: Annotated[Path, typer.Argument(help="The picture whose look it takes.")],
    out: Annotated[Path, typer.Option(help="An image file.")] = Path("stylized.png"),
    strength: Annotated[float, typer.Option(help="From 0, no change, to 1.")] = 1.0,
    model: Annotated[
        Path | None, typer.Option(help="By default outputs/model; if there is none, the Fourier stylizer is used.")
    ] = None,
) -> None:
    """Give one picture another's look, at its own size."""
    _check_output("stylize", out, [content, style], ".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp")
    from ststorm.inference import painting
    from ststorm.stylizers.fourier import FourierStylizer

    if model is None and Path("outputs/model").is_dir():
        model = Path("outputs/model")
    stylizer = ststorm.load(model, "cpu").saved.stylizer if model else FourierStylizer()
    with replacing(out, "stylize") as draft:
        painting.stylize(stylizer, content, style, strength).save(draft, quality=95, compress_level=3)
    say(f"Wrote {out}, with {model or 'the Fourier stylizer'}.")


@app.command()
def search(
    model: ModelPath,
    query: Annotated[Path, typer.Argument(help="The image to look for.")],
    images: Images,
    by: Kind = None,
    top: Annotated[int, typer.Option(min=1, max=500)] = 9,
    sheet: Annotated[Path, typer.Option(help="The contact sheet to write.")] = Path("search.png"),
    out: Annotated[Path | None, typer.Option(help="Also write the list to a .csv or .parquet file.")] = None,
    root: Root = None,
    device: Device = "auto",
) -> None:
    """List the images nearest to a query in style, in content, or by its unusual spots."""
    _check_output("search", sheet, [query, *images], ".png", ".jpg", ".jpeg")
    if out:
        _check_output("search", out, images, ".csv", ".parquet")
    # An earlier search's sheet may lie among the images.
    items = [item for item in _items(images, root) if Path(item.name).resolve() != sheet.resolve()]
    found = ststorm.load(model, device).search_items(query, items, by, top)
    from ststorm.inference.writers import contact_sheet, write_table

    for row in found.itertuples():
        print(f"{row.similarity:.3f}  {row.path}")
    captions = [f"{rank}: {nearness:.3f}" for rank, nearness in enumerate(found.similarity, 1)]
    with replacing(sheet, "search") as draft:
        contact_sheet([*_items([query], None), *(items[row] for row in found.index)], ["query", *captions]).save(draft)
    if out:
        write_table(out, [found], "search")
    say(f"The contact sheet is {sheet}.")


@app.command()
def export(
    model: ModelPath,
    out: Annotated[Path, typer.Option(help="The folder for model.onnx, timm/ and mlflow/.")] = Path("export"),
    formats: Annotated[list[str] | None, typer.Option("--format", help="onnx, timm or mlflow; by default all.")] = None,
    images: Annotated[
        Path | None, typer.Option(help="Real images to check the ONNX file on; by default the project's data.")
    ] = None,
) -> None:
    """Write the model for ONNX runtimes, timm and MLflow."""
    places = {"onnx": out / "model.onnx", "timm": out / "timm", "mlflow": out / "mlflow"}
    for name in formats or places:
        if name not in places:
            raise InputError(f"--format is {name!r}; allowed: {', '.join(places)}")
        for path in [places[name] / "content", places[name] / "style"] if name == "timm" else [places[name]]:
            require_replaceable(path, "export")
    loaded = ststorm.load(model, "cpu")
    if not formats or "onnx" in formats:
        from ststorm.inference.agreement import about_input, compare

        items = _items([images], None) if (images := images or _projects_data(model)) else []
        loaded.export_onnx(places["onnx"])
        say(f"Wrote {places['onnx']}. {about_input(loaded.runner)}")
        if loaded.tasks:
            say(
                compare(loaded.runner, places["onnx"], items) if items else "To check it on real images, give --images."
            )
    if not formats or "timm" in formats:
        say(f"Wrote {' and '.join(map(str, loaded.export_backbones(places['timm'])))}.")
    if not formats or "mlflow" in formats:
        from ststorm.tracking.serving import save_mlflow_model

        with replacing(places["mlflow"], "export") as draft:
            save_mlflow_model(loaded, draft)
        say(f"Wrote {places['mlflow']}.")


def _projects_data(model: Path) -> Path | None:
    """If the model is a project, or lies in one's outputs."""
    places = (place / "data" for place in (model, *model.resolve().parents[:3]) if (place / "data.dvc").exists())
    return next(filter(Path.is_dir, places), None)
