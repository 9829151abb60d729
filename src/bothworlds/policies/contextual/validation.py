"""Validation of a context: a flat mapping of feature names to numbers, text, booleans or None."""

import decimal
import numbers
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

type Value = float | int | str | bool | None

MAX_FEATURES = 256
MAX_NAME_LENGTH = 256
MAX_TEXT_LENGTH = 2_048
MAX_MAGNITUDE = 1e100  # so that squares are finite

NUMBER, TEXT, BOOLEAN = "numeric", "text", "boolean"  # the types of features

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def validate_context(context: Any) -> dict[str, Value]:
    """Return a copy of `context` with plain JSON values, or raise ValueError."""
    if not isinstance(context, Mapping):
        raise ValueError(
            f"context must be a mapping of feature names to values, not {context!r:.60}"
        )
    check_feature_count(len(context))
    return {validate_name(name): validate_value(name, value) for name, value in context.items()}


def check_feature_count(count: int) -> None:
    if count > MAX_FEATURES:
        raise ValueError(f"there can be at most {MAX_FEATURES} context features, not {count:,}")


def validate_name(name: Any) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH) or _UNSTORABLE.search(name):
        raise ValueError(
            f"a feature's name must be text of 1 to {MAX_NAME_LENGTH} characters, without NUL or "
            f"surrogates, not {name!r:.60}"
        )
    return str.__str__(name)


def validate_value(name: str, value: Any) -> Value:
    if value is None:
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, str):
        if len(value) > MAX_TEXT_LENGTH or _UNSTORABLE.search(value):
            raise ValueError(
                f"feature {name!r} must have at most {MAX_TEXT_LENGTH:,} characters, without NUL "
                f"or surrogates, not {value!r:.60}"
            )
        return str.__str__(value)
    if not isinstance(value, numbers.Real | decimal.Decimal) or isinstance(value, np.timedelta64):
        raise ValueError(
            f"feature {name!r} must be a number, text, a boolean or None, not the "
            f"{type(value).__name__} {value!r:.60}; flatten nested values and convert dates"
        )
    number = int(value) if isinstance(value, numbers.Integral) else float(value)
    if not abs(number) <= MAX_MAGNITUDE:
        shown = f"{number}" if isinstance(number, float) else "a larger integer"
        raise ValueError(
            f"feature {name!r} must be finite and at most {MAX_MAGNITUDE:g} in magnitude, not "
            f"{shown}; use None for a missing value"
        )
    return number


def describe_type(value_type: type) -> str:
    return {str: TEXT, bool: BOOLEAN}.get(value_type, NUMBER)
