"""`bothworlds compare`."""

import contextlib
import json
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from bothworlds.cli.file_options import add_read_options, split_names
from bothworlds.environments.scenarios import SCENARIOS

CONNECT_TIMEOUT_SECONDS = 10


@add_read_options
def compare(
    source: Annotated[
        str,
        typer.Argument(
            metavar="[FILE | SCENARIO]",
            help="A past test or a table of rounds x arms: CSV, TSV, Parquet, JSON Lines or xlsx, "
            f"or - for standard input. Or one of: {', '.join(SCENARIOS)}.",
        ),
    ] = "rare-clicks",
    losses: Annotated[bool, typer.Option("--losses", help="Lower outcomes are better.")] = False,
    rewards: Annotated[bool, typer.Option("--rewards", help="Higher outcomes are better.")] = False,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            help="Such as thompson or exp3:horizon=1000. Repeatable. [default: the recommended "
            "policy, lb-inf-v, tsallis-inf, exp3, thompson, uniform]",
            metavar="NAME",
        ),
    ] = None,
    rounds: Annotated[
        float | None,
        typer.Option(help="[default: all trials, all rows, or the scenario's own]", metavar="N"),
    ] = None,
    runs: Annotated[
        int | None, typer.Option(help="[default: 128, and fewer for long tests]", metavar="N")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N")] = 0,
    arms: Annotated[
        list[str] | None,
        typer.Option(help="Use only these arms, as a,b or repeated.", metavar="NAMES"),
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(help="Compare contextual policies on this class column.", metavar="COLUMN"),
    ] = None,
    raw_rates: Annotated[
        bool, typer.Option("--raw-rates", help="Simulate the observed rates, without shrinkage.")
    ] = False,
    floor: Annotated[
        float, typer.Option(help="The minimum probability of each arm.", metavar="P")
    ] = 0.0,
    delay: Annotated[int, typer.Option(help="Rounds until feedback arrives.", metavar="N")] = 0,
    batch: Annotated[int, typer.Option(help="Give feedback every N rounds.", metavar="N")] = 1,
    plot: Annotated[
        Path | None, typer.Option(help="Save the curves, as .png, .svg or .pdf.", metavar="FILE")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    workers: Annotated[
        int | None, typer.Option(help="Threads. [default: one for each core]", metavar="N")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="Run on this Dask scheduler's workers.", metavar="ADDRESS")
    ] = None,
    resume: Annotated[
        Path | None,
        typer.Option(help="Store finished runs here, and continue from them.", metavar="DIRECTORY"),
    ] = None,
    **options: Any,
) -> None:
    """Simulate each policy's regret on your data, beside that of an even split."""
    if sys.stderr.isatty():  # the progress bar or an error overwrites this
        print("Loading...", end="\r", file=sys.stderr, flush=True)
    from bothworlds.comparison import compare as compare_policies

    if plot:
        _validate_plot_path(plot)
    with _exit_on_interrupt(), _connect_to_cluster(scheduler) as client:
        comparison = compare_policies(
            source,
            policy or None,
            losses=losses,
            rewards=rewards,
            arms=split_names(arms),
            label=label,
            raw_rates=raw_rates,
            rounds=rounds,  # type: ignore[arg-type]  # a float, so that 1e6 parses
            runs=runs,
            seed=seed,
            floor=floor,
            delay=delay,
            batch=batch,
            workers=workers,
            executor=client,
            resume=resume,
            progress=None if as_json else True,
            **options,
        )
    print(json.dumps(comparison.to_dict()) if as_json else comparison)
    if plot:
        comparison.plot().figure.savefig(plot, dpi=150)


def _validate_plot_path(path: Path) -> None:
    """Reject a path that would otherwise fail only after the simulation."""
    from matplotlib.backend_bases import FigureCanvasBase

    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"cannot save a plot as {path}: end its name in .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise ValueError(f"cannot save a plot as {path}: there is no directory {path.parent}")


@contextlib.contextmanager
def _exit_on_interrupt() -> Iterator[None]:
    """After Ctrl-C, skip Python's slow shutdown, which would compete with a compiling thread."""
    try:
        yield
    except KeyboardInterrupt:
        sys.stderr.flush()
        os._exit(128 + signal.SIGINT)


@contextlib.contextmanager
def _connect_to_cluster(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise ValueError("--scheduler needs Dask: pip install 'bothworlds[dask]'") from None
    with Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False) as client:
        if not client.nthreads():
            print(f"Waiting for a worker to join {address}", file=sys.stderr)
        yield client
