"""`bothworlds experiments`. Its commands load on first use, so other commands start quickly."""

import functools
from typing import Any

import typer
from typer.core import TyperGroup


@functools.cache
def _load_commands() -> Any:
    from bothworlds.cli.experiment_commands import commands

    return typer.main.get_group(commands).commands


class _LazyGroup(TyperGroup):
    commands: Any = property(lambda _: _load_commands(), lambda *_: None)


experiments = typer.Typer(
    cls=_LazyGroup,
    help="Create, run, analyze and delete durable experiments.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
