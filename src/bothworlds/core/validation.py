"""Parameter validation. Each function raises a ValueError that names the parameter."""

import math
import numbers
from typing import Any

MAX_ARMS = 1_000_000
MAX_ROUNDS = 10**15


def whole_number(name: str, value: Any, low: int = 1, high: float = MAX_ROUNDS) -> int:
    """Validate an integer parameter. An integral float such as 1e6 is accepted.

    Args:
        name: The parameter's name, for the error message.
        value: The value to validate.
        low: The minimum.
        high: The maximum.

    Returns:
        `value` as an int.

    Raises:
        ValueError: If `value` is not an integer from `low` to `high`.

    Examples:
        >>> from bothworlds import kit
        >>> kit.whole_number("window", 1e3)
        1000
    """
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not low <= value < math.inf or value != int(value):
        raise ValueError(f"{name} must be a whole number of at least {low}, not {value!r}")
    if value > high:
        raise ValueError(f"{name} must be at most {high:,}, not {int(value):,}")
    return int(value)


def number_in(
    name: str, value: Any, low: float, high: float = math.inf, *, ends: str = "[]"
) -> float:
    """Validate a real parameter.

    Args:
        name: The parameter's name, for the error message.
        value: The value to validate.
        low: The lower end of the interval.
        high: The upper end of the interval.
        ends: Which ends are included: "[]", "(]", "[)" or "()".

    Returns:
        `value` as a float.

    Raises:
        ValueError: If `value` is not a finite number in the interval.

    Examples:
        >>> from bothworlds import kit
        >>> kit.number_in("eta", 1, 0, ends="(]")
        1.0
    """
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        excluded = (ends[0] == "(" and number == low) or (ends[1] == ")" and number == high)
        if low <= number <= high and math.isfinite(number) and not excluded:
            return number
    interval = f"{ends[0]}{low:g}, {high:g}{ends[1] if math.isfinite(high) else ')'}"
    raise ValueError(f"{name} must be a number in {interval}, not {value!r}")


def get_labels(source: Any) -> list[Any] | None:
    """Return a data frame's columns, or the keys of a mapping or a pandas Series."""
    if hasattr(source, "columns"):
        return list(source.columns)
    return list(source.keys()) if hasattr(source, "keys") else None
