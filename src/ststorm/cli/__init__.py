"""The `ststorm` command. Each subcommand imports what it needs, so that `--help` is quick."""

import typer

from ststorm.cli import explaining, flows, labelling, models, projects, scoring
from ststorm.errors import exit_on_input_error
from ststorm.startup import own_process

app = typer.Typer(
    help="Self-supervised vision that separates style from content.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (projects, labelling, models, explaining, scoring, flows):
    app.add_typer(commands.app)


def main() -> None:
    own_process()
    with exit_on_input_error():
        app(prog_name="ststorm")
