"""The commands of the labelling loop."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()
MAX_COUNT = 1000


@app.command()
def suggest(
    count: Annotated[int, typer.Option(min=1, max=MAX_COUNT, help="How many images to pick.")] = 30,
    out: Annotated[Path, typer.Option(help="A .csv file. The page goes beside it, as .html.")] = Path(
        "suggestions.csv"
    ),
) -> None:
    """Pick the images to label next, and write a page to label them on."""
    from ststorm.labelling.suggestions import write_suggestions

    print("\n".join(write_suggestions(count, out)))


@app.command()
def label(
    file: Annotated[Path, typer.Argument(help="A filled table of suggestions, or a labelling tool's export.")],
    task: Annotated[str | None, typer.Option(help="The task that it labels, if its heading does not say.")] = None,
) -> None:
    """Add labels to the project, or correct some."""
    from ststorm.labelling.answers import take_labels

    print("\n".join(take_labels(Path(), file.expanduser(), task)))
    print("Next: dvc repro")
