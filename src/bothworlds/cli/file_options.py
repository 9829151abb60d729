"""The flags of `ReadOptions`, shared by the commands that read a table."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

_COLUMN_CONTENTS = {
    "arm": "arm names",
    "reward": "outcomes, where higher is better",
    "loss": "outcomes, where lower is better",
    "probability": "logged propensities",
    "eligible": "eligible arms",
    "position_column": "positions in a slate",
    "target_column": "the target policy's probabilities",
    "trials": "trials, such as visitors or impressions",
    "successes": "successes, such as conversions or clicks",
    "failures": "failures, in a table without trials",
    "mean": "mean outcomes",
    "variance": "sample variances",
    "std": "standard deviations",
    "event": "event names, in a table with a row per event",
    "unit": "visitor ids",
    "group": "experiment names",
    "by": "segments to report separately",
    "covariate": "a pre-experiment covariate",
    "index": "an outcome table's row labels",
}
# Name -> (type, metavar, help).
_FLAGS: dict[str, tuple[Any, str | None, str]] = {
    **{name: (str, "COLUMN", f"The column of {text}.") for name, text in _COLUMN_CONTENTS.items()},
    "context": (list[str], "COLUMNS", "The columns of context features, as a,b or repeated."),
    "goal": (str, "EVENT", "The event that counts as a conversion."),
    "allocation": (str, "WEIGHTS", "The planned split, as old=90,new=10. [default: even]"),
    "exclude": (list[str], "NAME", "Skip the rows of this arm or segment. Repeatable."),
    "blank_as_zero": (bool, None, "Read an empty outcome cell as 0. [default: in ad reports]"),
    "cumulative": (bool, None, "Whether dated counts are running totals."),
    "position": (str, "N", "Use only the rows at this position of a slate."),
    "bounds": (tuple[float, float], "LOW HIGH", "The range of possible outcomes."),
    "encoding": (str, "NAME", "The encoding, if not UTF-8, UTF-16 or Windows-1252."),
    "decimal": (str, "MARK", "The decimal mark, . or , if the file leaves it ambiguous."),
    "worksheet": (str, "NAME", "The xlsx worksheet, if not the first visible table."),
}


def add_read_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Replace a command's `**options` by one flag for each key of `ReadOptions`."""
    signature = inspect.signature(command)
    parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    for name, (value_type, metavar, help_text) in _FLAGS.items():
        option = typer.Option(help=help_text, metavar=metavar)
        annotation = Annotated[value_type | None, option]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )
        )
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return command


def split_names(values: list[str] | None) -> list[str] | None:
    """Split one value such as "a,b". The values of a repeated flag are not split."""
    return (
        [name.strip() for name in values[0].split(",")] if values and len(values) == 1 else values
    )
