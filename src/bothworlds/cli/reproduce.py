"""`bothworlds reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from bothworlds.core.text import escape_control_characters


def reproduce(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The output directory for PNG and CSV files.")
    ] = Path("reproduction"),
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Produce only this figure, such as experiments. Repeatable."
        ),
    ] = None,
    runs: Annotated[int, typer.Option(min=2, help="Runs for each point.")] = 1000,
    rounds: Annotated[
        int, typer.Option(min=100, help="The horizon. The gap figure extends to 100 times this.")
    ] = 10_000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Rerun the LB-INF-V experiments, and test the claims made for the policies."""
    from bothworlds.reproduction.figures import select_figures
    from bothworlds.reproduction.report import run_studies
    from bothworlds.reproduction.study import Size

    for tables in run_studies(select_figures(only), Size(rounds, runs, seed), out):
        print(tables, end="\n\n", flush=True)
    print(f"Wrote the figures and their data to {escape_control_characters(str(out))}.")
