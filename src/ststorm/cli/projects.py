"""Commands that make a project, or keep it up to date."""

import json
import shlex
import time
from pathlib import Path
from typing import Annotated, Any

import typer

app = typer.Typer()
Labels = Annotated[list[Path] | None, typer.Option("--labels", help="A label table; repeat to join several.")]
Settings = Annotated[list[str] | None, typer.Option("-S", "--set-param", metavar="KEY=VALUE", help="Override a param.")]


def _overrides(settings: list[str] | None, labels: list[Path] | None, data: Path) -> dict[str, Any]:
    from ststorm.params import parse_overrides

    # A name that is not found from here is looked for in the data folder.
    found = [path if path.exists() or not (data / path).exists() else data / path for path in labels or []]
    return parse_overrides(settings or []) | ({"data.labels": [str(path.resolve()) for path in found]} if found else {})


@app.command()
def init(
    directory: Annotated[Path, typer.Argument(help="The project to make.")],
    data: Annotated[Path, typer.Option(help="Your images. They are copied, never changed.")],
    labels: Labels = None,
    preset: Annotated[
        str | None, typer.Option(help="cpu, gpu, paper-ststorm or paper-hygdl; the default follows the hardware.")
    ] = None,
    scratch: Annotated[bool, typer.Option("--scratch", help="Start from random weights, with no download.")] = False,
    weights: Annotated[
        list[str] | None, typer.Option(metavar="[MODEL=]FILE", help="Pretrained weights, in place of a download.")
    ] = None,
    settings: Settings = None,
) -> None:
    """Make a git and DVC project for your images."""
    from ststorm.audit.findings import clipped, note_lines, unused_files, unused_lines
    from ststorm.project.init import init_project

    if preset is None:
        from ststorm.hardware import Hardware

        preset = "gpu" if Hardware().is_gpu else "cpu"
    catalog, sizes = init_project(directory, data, preset, scratch, _overrides(settings, labels, data), weights or [])
    print(f"Made {directory} with the {preset} preset and {len(catalog.paths)} image files. In params.yaml:")
    inferred = {
        "labels": catalog.label_files,
        "tasks": catalog.task_columns,
        "group": catalog.group,
        "domain": catalog.domain,
    }
    for key, value in inferred.items():
        print(clipped(f"  data.{key}: {(', '.join(value) if isinstance(value, list) else value) or 'none'}"))
    print(sizes)
    for line in unused_lines(unused_files(catalog)) + note_lines(catalog.notes):
        print(line)
    if not catalog.tasks:
        print("No labels were found. The first run learns from the images alone; then you label a few.")
    print(f"Next:\n  cd {shlex.quote(str(directory))}\n  dvc repro\n  git add -A && git commit -m 'First run'")
    print("  dvc exp run -S loss.jepa=0 && dvc metrics diff" if catalog.tasks else "  ststorm suggest")


@app.command()
def audit(
    path: Annotated[Path, typer.Argument(help="A folder of images.")],
    labels: Labels = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every finding as JSON.")] = False,
    settings: Settings = None,
) -> None:
    """Find unreadable files, duplicates and leaks."""
    from ststorm.params import override, preset, validate

    params = validate(override(preset("cpu"), _overrides(settings, labels, path)))

    from ststorm.audit.findings import summary
    from ststorm.audit.folder import audit_folder
    from ststorm.audit.suites import require

    findings, checks = audit_folder(path, params)
    print(json.dumps(findings, indent=2) if as_json else summary(findings))
    require(checks)


@app.command()
def upgrade() -> None:
    """Move the project to the installed versions."""
    from ststorm.project import migration, template

    project = Path.cwd()
    if (project / migration.OLD_RECORD).exists():
        migration.migrate(project)
        print(f"Upgraded. The old params.yaml is kept as {migration.OLD_PARAMS}.")
        print("Next: commit, and `ststorm deploy` if you use workers. The next `dvc repro` reruns every stage.")
    else:
        print(f"Pinned the installed versions. Stages with new code: {', '.join(template.upgrade(project)) or 'none'}")


@app.command()
def folds(
    variants: Annotated[
        list[str] | None, typer.Argument(help="Overrides to compare, such as 'method=mae mae.restyle=bss'.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="What the experiments' names begin with.")] = None,
) -> None:
    """Hold out each domain in turn, and print the accuracies."""
    from ststorm.project.folds import run_folds

    table = run_folds(Path.cwd(), variants or [""], name or time.strftime("folds-%m%d-%H%M%S"))
    print(table.to_string(float_format="%.1f"))
