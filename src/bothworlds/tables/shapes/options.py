"""The options that say how to read a table, and the commands that errors suggest."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from bothworlds.core.scale import Scale
from bothworlds.core.text import format_option
from bothworlds.tables.formats.source import TableSource

COLUMN_OPTIONS = (
    *("arm", "trials", "successes", "failures", "reward", "loss", "mean", "variance", "std"),
    *(
        "probability",
        "eligible",
        "position_column",
        "target_column",
        "event",
        "unit",
        "group",
        "by",
    ),
    *("covariate", "index"),
)
OUTCOME_OPTIONS = ("reward", "loss", "successes")


class ReadOptions(TypedDict, total=False):
    """Keywords of `compare` and `evaluate` that say how to read the source.

    All are optional, and each has a flag of the same name. A column that is named takes precedence
    over detection, and an empty name (`unit=""`) turns off the detection of an optional column.

    Attributes:
        arm: The column of arm names.
        reward: The column of outcomes, where higher is better.
        loss: The column of outcomes, where lower is better.
        probability: The column of logged propensities.
        eligible: The column that lists each row's eligible arms.
        position_column: The column of positions in a slate.
        target_column: The column of the target policy's probability of each row's arm.
        trials: The column of trials, such as visitors or impressions.
        successes: The column of successes, such as conversions or clicks.
        failures: The column of failures, in a table without trials.
        mean: The column of mean outcomes.
        variance: The column of sample variances.
        std: The column of standard deviations.
        event: The column of event names, in a table with a row per event.
        goal: The event that counts as a conversion.
        unit: The column of visitor ids.
        group: The column of experiment names. Experiments are never pooled.
        by: The column of segments to report separately.
        covariate: The column of a pre-experiment covariate.
        context: The columns of context features.
        index: A column that labels the rounds of an outcome table.
        allocation: The planned traffic split, if it is not even: a mapping from arms to weights,
            text such as "old=90,new=10", or weights for the control and then the other arms in
            alphabetical order.
        exclude: Arms or segments whose rows are skipped. "" stands for an empty arm cell.
        blank_as_zero: Whether an empty outcome cell is 0. By default only in ad reports.
        cumulative: Whether dated counts are running totals.
        position: Use only the rows at this position of a slate.
        bounds: The minimum and maximum possible outcome.
        encoding: The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.
        decimal: The decimal mark, "." or ",", if the file leaves it ambiguous.
        worksheet: The worksheet of an xlsx file, if it is not the first visible table.
    """

    arm: str | None
    reward: str | None
    loss: str | None
    probability: str | None
    eligible: str | None
    position_column: str | None
    target_column: str | None
    trials: str | None
    successes: str | None
    failures: str | None
    mean: str | None
    variance: str | None
    std: str | None
    event: str | None
    goal: str | None
    unit: str | None
    group: str | None
    by: str | None
    covariate: str | None
    context: Sequence[str] | None
    index: str | None
    allocation: Mapping[Any, float] | Sequence[float] | str | None
    exclude: Sequence[str] | None
    blank_as_zero: bool | None
    cumulative: bool | None
    position: int | str | None
    bounds: tuple[float, float] | None
    encoding: str | None
    decimal: str | None
    worksheet: str | None


type Options = Mapping[str, Any]  # the `ReadOptions` that are not None


class AmbiguityError(ValueError):
    """An error that each of `choices`, a set of further options, may resolve."""

    def __init__(self, message: str, choices: Iterable[Options]) -> None:
        super().__init__(message)
        self.choices = list(choices)


def validate_options(options: Options) -> dict[str, Any]:
    """Return the options that are not None, with lists of names and bounds in one form."""
    if unknown := options.keys() - ReadOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    settings = {key: value for key, value in options.items() if value is not None}
    for key in settings.keys() & {*COLUMN_OPTIONS, "goal"}:
        if not isinstance(settings[key], str):
            advice = f"; state a fixed split with {format_option('allocation')}"
            raise ValueError(
                f"{format_option(key)} takes one name, not {settings[key]!r:.80}"
                + advice * (key == "probability")
            )
    for key in settings.keys() & {"context", "exclude"}:
        names = settings[key]
        is_list = isinstance(names, Iterable) and not isinstance(names, str)
        settings[key] = list(dict.fromkeys(map(str, names if is_list else [names])))
    if "bounds" in settings:
        scale = Scale.from_bounds(settings["bounds"])
        settings["bounds"] = scale.low, scale.high
    return settings


def format_command(command: str, source: TableSource, options: Options) -> str:
    """Format a shell command for a file, or a Python call for a frame."""
    options = {**options, **source.options}
    if source.path is None:
        return f"bw.{command}(frame{''.join(f', {k}={v!r}' for k, v in options.items())})"
    path = f"./{source.path}" if source.path[1:] and source.path[0] == "-" else source.path
    arguments = [word for item in options.items() for word in _format_flag(*item)]
    return shlex.join(["bothworlds", command, path, *arguments])


def _format_flag(name: str, value: Any) -> list[str]:
    flag = f"--{name.replace('_', '-')}"
    if isinstance(value, bool):
        return [flag if value else f"--no-{flag[2:]}"]
    if name == "bounds":
        return [flag, *(f"{bound:.15g}" for bound in value)]
    if name in ("context", "exclude"):
        return [word for item in value for word in (flag, str(item))]
    if isinstance(value, Mapping):
        value = [f"{arm}={weight}" for arm, weight in value.items()]
    return [flag, str(value) if isinstance(value, str | int) else ",".join(map(str, value))]
