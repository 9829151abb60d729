"""`read_dataset`: the one reader of `compare` and `evaluate`."""

import itertools
from collections.abc import Iterator
from typing import Any, Unpack

from bothworlds.core.text import format_names, format_option
from bothworlds.tables.formats.opening import open_table
from bothworlds.tables.formats.source import TableSource
from bothworlds.tables.shapes.aggregates import read_aggregates
from bothworlds.tables.shapes.datasets import Dataset
from bothworlds.tables.shapes.detection import detect_layout
from bothworlds.tables.shapes.events import join_events
from bothworlds.tables.shapes.layout import Layout
from bothworlds.tables.shapes.log import read_logs
from bothworlds.tables.shapes.options import (
    COLUMN_OPTIONS,
    AmbiguityError,
    Options,
    ReadOptions,
    format_command,
    validate_options,
)
from bothworlds.tables.shapes.outcomes import read_outcome_table

MAX_SUGGESTIONS = 4
_MAX_TRIED_CHOICES = 8
_MAX_TRIED_ROWS = 200_000
_SHAPE_DESCRIPTIONS = {
    "log": "a row per decision",
    "visitors": "a row per visitor",
    "events": "a row per event",
    "counts": "counts",
    "means": "means and variances",
    "outcomes": "a row per round and a column per arm",
}


def read_dataset(
    source: Any,
    *,
    command: str = "evaluate",
    floor: float = 0.0,
    target: Any = None,
    **options: Unpack[ReadOptions],
) -> Dataset:
    """Detect the shape of a table and read it.

    Args:
        source: Anything that `open_table` accepts.
        command: The command that errors suggest. Only "compare" accepts an outcome table.
        floor: The minimum valid propensity.
        target: The target policy's probability of each row's arm, if it is not a column.
        **options: See `ReadOptions`.

    Returns:
        The experiments of the table, with a description of the columns that were used.

    Raises:
        ValueError: A cell is invalid, or the table is ambiguous. The message then ends with
            commands that read it, each on its own line.

    Examples:
        >>> from bothworlds.tables import read_dataset
        >>> dataset = read_dataset({"variant": ["a", "b", "a"], "converted": [0, 1, 1]})
        >>> dataset.description
        "Read as a row per visitor: arm 'variant', reward 'converted'."
    """
    settings = validate_options(options)
    table = open_table(source, **settings)
    try:
        return _read_table(table, settings, command, floor, target)
    except AmbiguityError as error:
        found = _try_choices(table.limit_rows(_MAX_TRIED_ROWS), settings, command, error.choices)
        commands = (format_command(command, table, choice) for choice in found)
        lines = list(dict.fromkeys(itertools.islice(commands, MAX_SUGGESTIONS)))
        advice = f". Try{' one of' * (len(lines) > 1)}:" if lines else ""
        raise ValueError("\n  ".join([f"{error}{advice}", *lines])) from None


def _read_table(
    table: TableSource, options: Options, command: str, floor: float = 0.0, target: Any = None
) -> Dataset:
    layout = detect_layout(table, options, allow_outcome_table=command == "compare")
    experiments: Any
    if layout.shape == "outcomes":
        experiments, notes = read_outcome_table(layout)
    elif layout.shape in ("counts", "means"):
        _reject_row_options(layout, target)
        experiments, notes = read_aggregates(layout)
    elif layout.shape == "events":
        experiments, notes = read_logs(join_events(layout), floor, target)
    else:
        experiments, notes = read_logs(layout, floor, target)
    description = _describe_layout(layout, next(iter(experiments.values())))
    return Dataset(table.name, layout.shape, description, notes + layout.notes, experiments)


def _reject_row_options(layout: Layout, target: Any) -> None:
    names = ("probability", "eligible", "target_column", "unit", "covariate", "context", "position")
    given = [format_option(name) for name in names if layout.options.get(name)]
    if given or target is not None:
        raise ValueError(
            f"{given[0] if given else 'a target per row'} needs a row per visitor or decision, but "
            f"{layout.source.name} was read as {_SHAPE_DESCRIPTIONS[layout.shape]}"
        )


def _try_choices(
    table: TableSource, options: Options, command: str, choices: list[Options], depth: int = 0
) -> Iterator[Options]:
    """Yield the options with which the table has several arms, resolving any further ambiguity."""
    for choice in choices[: _MAX_TRIED_CHOICES >> depth]:
        merged = {key: value for key, value in {**options, **choice}.items() if value is not None}
        if merged == options:
            continue
        try:
            experiments = _read_table(table, merged, command).experiments.values()
        except AmbiguityError as error:
            found = _try_choices(table, merged, command, error.choices, depth + 1)
            yield from itertools.islice(found, MAX_SUGGESTIONS if len(choices) == 1 else 2)
        except ValueError:
            continue
        else:
            # A sorted log that was truncated may show only one of its arms.
            is_truncated = any(
                len(getattr(e, "played", ())) > _MAX_TRIED_ROWS / 2 for e in experiments
            )
            if is_truncated or any(len(experiment.arms) > 1 for experiment in experiments):
                yield merged


def _describe_layout(layout: Layout, experiment: Any) -> str:
    parts = [
        f"{role} {layout.get_name(role)!r}" for role in COLUMN_OPTIONS if role in layout.columns
    ]
    if layout.shape == "events" and not layout.get_outcome_role():
        parts.append(f"goal {experiment.outcome_name!r}")
    if "metric" in layout.columns:
        parts.append(f"metric {layout.get_name('metric')!r}")
    if layout.context:
        parts.append(f"context {format_names(list(layout.context), 5)}")
    if layout.arm_columns:
        columns = [column for block in layout.arm_columns.values() for column in block.values()]
        parts.insert(0, f"columns {format_names([layout.profiles[c].name for c in columns], 6)}")
    if "allocation" in layout.options and layout.shape != "outcomes":
        fractions = zip(experiment.arms[:10], experiment.allocation, strict=False)
        parts.append("allocation " + " ".join(f"{arm!r}={100 * f:.4g}%" for arm, f in fractions))
    details = f": {', '.join(parts)}" if parts else ""
    return f"Read as {_SHAPE_DESCRIPTIONS[layout.shape]}{details}."
