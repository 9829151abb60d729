"""The commands of `bothworlds experiments`, which work whether or not the store is served."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bothworlds.cli.experiment_options import add_settings_options
from bothworlds.cli.experiment_report import format_experiments, format_summary
from bothworlds.core.text import escape_control_characters

if TYPE_CHECKING:
    from bothworlds.experiments import Experiment, Store

commands = typer.Typer(rich_markup_mode=None)

Location = Annotated[
    str, typer.Argument(metavar="STORE", help="A SQLite file, or a PostgreSQL connection string.")
]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The experiment's name.")]
Arm = Annotated[str, typer.Argument(metavar="ARM")]
File = Annotated[Path, typer.Argument(metavar="FILE")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Key = Annotated[str | None, typer.Option(help="The visitor's key.")]
SlateArm = Annotated[str | None, typer.Option(help="In a slate, the arm that earned it.")]
Purge = Annotated[bool, typer.Option(help="Rewrite the store's files, which blocks writes.")]
NEGATIVE_NUMBERS = {"ignore_unknown_options": True}


def _open_experiment(store: str, name: str) -> Experiment:
    from bothworlds.experiments import Experiment

    return Experiment.open(store, name)


def _open_store(store: str) -> Store:
    from bothworlds.experiments import Store

    return Store(store)


@commands.command("create")
@add_settings_options(is_creation=True)
def create_experiment(
    store: Location,
    name: Name,
    arms: Annotated[list[str], typer.Argument(metavar="ARM...", help="The arms' names.")],
    **settings: Any,
) -> None:
    """Create an experiment, and the store if it does not exist."""
    from bothworlds.experiments import Experiment

    if len(arms) == 1:
        raise ValueError("give at least two arms, with spaces between them")
    Experiment.create(store, name, arms, **settings).close()
    print(f"Created {name}.")


@commands.command("update")
@add_settings_options(is_creation=False)
def update_settings(
    store: Location,
    name: Name,
    reset: Annotated[
        list[str] | None, typer.Option(metavar="SETTING", help="Restore its default. Repeatable.")
    ] = None,
    **changes: Any,
) -> None:
    """Change settings. Running servers follow at once."""
    changes = dict.fromkeys(setting.replace("-", "_") for setting in reset or ()) | changes
    if not changes:
        raise ValueError("give at least one setting to change, such as --floor 0.1")
    with _open_experiment(store, name) as experiment:
        experiment.update_settings(**changes)


@commands.command("list")
def list_experiments(
    store: Location,
    archived: Annotated[bool, typer.Option("--archived", help="List those too.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the experiments with their status, counts and winner."""
    with _open_store(store) as opened:
        overviews = opened.list_experiments(archived)
    print(json.dumps({"experiments": overviews}) if as_json else format_experiments(overviews))


@commands.command("show")
def show_summary(store: Location, name: Name, as_json: AsJson = False) -> None:
    """Show the verdict, lifts, guardrails, segments and history."""
    with _open_experiment(store, name) as experiment:
        summary = experiment.summary()
    print(json.dumps(summary) if as_json else format_summary(summary))


@commands.command("decide")
def make_decision(
    store: Location,
    name: Name,
    id: Annotated[str | None, typer.Option(help="Repeating it returns the same decision.")] = None,
    key: Key = None,
    among: Annotated[
        list[str] | None, typer.Option(metavar="ARM", help="An eligible arm. Repeatable.")
    ] = None,
    context: Annotated[str | None, typer.Option(help="A JSON object of features.")] = None,
) -> None:
    """Make one decision, and print it as JSON."""
    try:
        features = None if context is None else json.loads(context)
    except ValueError as error:
        raise ValueError(f"--context must be a JSON object: {error}") from None
    with _open_experiment(store, name) as experiment:
        decision = experiment.decide(id, key=key, among=among, context=features)
    fields = "arm", "probability", *decision._fields, "reason"
    print(json.dumps({field: getattr(decision, field) for field in fields}))


@commands.command("reward", context_settings=NEGATIVE_NUMBERS)
def report_reward(
    store: Location,
    name: Name,
    id: Annotated[str, typer.Argument(metavar="ID", help="The decision's id.")],
    reward: Annotated[float, typer.Argument(metavar="REWARD")],
    arm: SlateArm = None,
) -> None:
    """Report a decision's outcome, and print the status."""
    with _open_experiment(store, name) as experiment:
        print(experiment.reward(id, reward, arm=arm))


@commands.command("track-event", context_settings=NEGATIVE_NUMBERS)
def track_event(
    store: Location,
    name: Name,
    value: Annotated[float, typer.Argument(metavar="[VALUE]")] = 1.0,
    id: Annotated[str | None, typer.Option(help="The decision's id.")] = None,
    key: Key = None,
    event_id: Annotated[str | None, typer.Option(help="Makes a retry safe.")] = None,
    metric: Annotated[str | None, typer.Option(help="A secondary metric's name.")] = None,
    arm: SlateArm = None,
) -> None:
    """Add a value to a decision's total, and print the status."""
    with _open_experiment(store, name) as experiment:
        print(
            experiment.track_event(value, id=id, key=key, event_id=event_id, metric=metric, arm=arm)
        )


@commands.command("export")
def export_log(store: Location, name: Name, file: File) -> None:
    """Write the settled decisions to a .csv or .parquet file, for `bothworlds evaluate`."""
    with _open_experiment(store, name) as experiment:
        row_count = experiment.export(file)
        pending = experiment.summary()["pending"]
    path = escape_control_characters(str(file))
    print(f"Wrote {row_count:,} rows to {path}; {pending:,} decisions are pending.")


@commands.command("settle")
def settle_decisions(store: Location, name: Name) -> None:
    """Settle closed windows now, without waiting for a stopped server to return."""
    with _open_experiment(store, name) as experiment:
        print(f"Settled {experiment.settle():,} decisions.")


@commands.command("add-arm")
def add_arm(store: Location, name: Name, arm: Arm) -> None:
    """Add an arm."""
    with _open_experiment(store, name) as experiment:
        experiment.add_arm(arm)


@commands.command("remove-arm")
def remove_arm(store: Location, name: Name, arm: Arm) -> None:
    """Stop serving an arm. It stays in the results."""
    with _open_experiment(store, name) as experiment:
        experiment.remove_arm(arm)


@commands.command("roll-out")
def roll_out_arm(
    store: Location, name: Name, arm: Annotated[str | None, typer.Argument(metavar="[ARM]")] = None
) -> None:
    """Serve one arm to everyone: by default, the established winner."""
    with _open_experiment(store, name) as experiment:
        print(f"Rolled out {experiment.roll_out_arm(arm)!r}.")


@commands.command("pause")
def pause_experiment(store: Location, name: Name) -> None:
    """Make no new decisions, but keep accepting rewards and events."""
    with _open_experiment(store, name) as experiment:
        experiment.pause()


@commands.command("resume")
def resume_experiment(store: Location, name: Name) -> None:
    """Make decisions again, after a pause or a roll-out."""
    with _open_experiment(store, name) as experiment:
        experiment.resume()


@commands.command("archive")
def archive_experiment(store: Location, name: Name) -> None:
    """End an experiment permanently. Its log and results remain."""
    with _open_experiment(store, name) as experiment:
        experiment.archive()


@commands.command("delete-key")
def delete_keys(
    store: Location,
    name: Name,
    keys: Annotated[list[str], typer.Argument(metavar="KEY...")],
    purge: Purge = True,
) -> None:
    """Erase visitors' keys, ids, event ids and contexts."""
    with _open_experiment(store, name) as experiment:
        print(f"Anonymized {experiment.delete_keys(keys, purge=purge):,} decisions.")


@commands.command("delete")
def delete_experiment(
    store: Location,
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
    purge: Purge = True,
) -> None:
    """Delete an experiment with all its data, and free its name."""
    with _open_experiment(store, name) as experiment:
        if not yes:
            if not sys.stdin.isatty():
                raise ValueError("deletion cannot be undone: confirm it with --yes")
            typer.confirm(f"Delete {name!r} with all its data?", abort=True)
        experiment.delete(purge=purge)
    print(f"Deleted {name}.")


@commands.command("purge")
def purge_store(store: Location) -> None:
    """Rewrite the store's files without deleted or expired data."""
    with _open_store(store) as opened:
        opened.purge()


@commands.command("backup")
def create_backup(store: Location, file: File) -> None:
    """Copy a SQLite store consistently, also while it is being served."""
    with _open_store(store) as opened:
        opened.create_backup(file)
