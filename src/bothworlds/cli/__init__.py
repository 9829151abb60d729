"""The `bothworlds` command. Commands import their implementation lazily, so that help is fast."""

import io
import sys

import typer

from bothworlds.cli.compare import compare
from bothworlds.cli.evaluate import evaluate
from bothworlds.cli.experiments import experiments
from bothworlds.cli.reproduce import reproduce
from bothworlds.cli.sample_size import print_sample_size
from bothworlds.cli.serve import serve
from bothworlds.core.text import escape_control_characters

app = typer.Typer(
    help="Bandit decisions that stay good when outcomes drift, are corrupted or are adversarial.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(compare)
app.command()(reproduce)
app.command()(evaluate)
app.command("sample-size")(print_sample_size)
app.command()(serve)
app.add_typer(experiments, name="experiments")


def main() -> None:
    """Run the command, and report bad input as one message without a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (ValueError, OSError) as error:
        sys.exit("\n".join(map(escape_control_characters, f"Error: {error}".split("\n"))))
