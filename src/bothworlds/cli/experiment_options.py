"""One command-line flag for each setting of an experiment, generated from its pydantic model."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from bothworlds.schemas import NewExperiment, SettingsUpdate

# The flag's type and metavar, where the field is not a number or a boolean.
_FLAG_TYPES: dict[str, tuple[Any, str]] = {
    "policy": (str, "NAME"),
    "goal": (str, "reward|winner"),
    "control": (str, "ARM"),
    "fallback": (str, "ARM"),
    "holdout_baseline": (str, "uniform|control"),
    "allocation": (list[str], "ARM=WEIGHT,..."),
    "guardrails": (list[str], "METRIC=minimize|maximize,..."),
    "segment_by": (list[str], "FEATURE,..."),
    "bounds": (tuple[float, float], "LOW HIGH"),
}


def _parse_value(name: str, value: Any) -> Any:
    """Convert a repeatable flag, whose values may also be separated by commas."""
    if not isinstance(value, list):
        return value
    if name == "segment_by" or (name == "allocation" and not any("=" in text for text in value)):
        return [item for text in value for item in text.split(",")]
    # A single pair is not split, so that a name can contain a comma.
    items = [
        item for text in value for item in (text.split(",") if text.count("=") > 1 else [text])
    ]
    if not all("=" in item for item in items):
        raise ValueError(f"--{name} must have the form {_FLAG_TYPES[name][1]}, not {value}")
    return dict(item.rsplit("=", 1) for item in items)


def add_settings_options(is_creation: bool) -> Callable[..., Any]:
    """Return a decorator that replaces a command's `**settings` by a flag for each setting."""
    fields = (NewExperiment if is_creation else SettingsUpdate).model_fields
    flags = []
    for name, field in sorted(fields.items(), key=lambda item: not item[1].is_required()):
        if name not in ("name", "arms"):
            flag_type, metavar = _FLAG_TYPES.get(name, (field.annotation, None))
            option = typer.Option(metavar=metavar, help=field.description, show_default=False)
            default = inspect.Parameter.empty if field.is_required() else None
            annotation = Annotated[flag_type | None, option]  # type: ignore[valid-type]
            flags.append(
                inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
                )
            )

    def decorate_command(command: Callable[..., None]) -> Callable[..., None]:
        *own, _ = inspect.signature(command, eval_str=True).parameters.values()

        @functools.wraps(command)
        def run_command(**arguments: Any) -> None:
            given = {flag.name: arguments.pop(flag.name) for flag in flags}
            settings = {
                name: _parse_value(name, value)
                for name, value in given.items()
                if value is not None
            }
            command(**arguments, **settings)

        run_command.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
        run_command.__annotations__ = {one.name: one.annotation for one in [*own, *flags]}
        return run_command

    return decorate_command
