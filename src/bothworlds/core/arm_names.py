"""Validation of arm names, for bandits, environments and experiments."""

import collections
import itertools
import math
import numbers
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from bothworlds.core.validation import MAX_ARMS, whole_number

JSON_TYPES = (str, int, float)


def validate_arm_names(
    arms: Any, types: tuple[type, ...] = JSON_TYPES, max_count: int = MAX_ARMS
) -> tuple[Any, ...]:
    """Return the distinct names in `arms`, an ordered iterable or a count for 0, 1, 2, ...

    NumPy scalars are converted to Python's. Each name must be an instance of one of `types`.
    """
    if isinstance(arms, numbers.Number):
        return tuple(range(whole_number("the number of arms", arms, 1, max_count)))
    if isinstance(arms, str | bytes | set | frozenset) or not isinstance(arms, Iterable):
        raise ValueError(f"arms must be an ordered list of names or a count, not {arms!r:.60}")
    names = tuple(validate_arm_name(name, types) for name in itertools.islice(arms, max_count + 1))
    if not 1 <= len(names) <= max_count:
        raise ValueError(f"the number of arms must be at least 1 and at most {max_count:,}")
    if len(set(names)) < len(names):
        raise ValueError(f"two arms are named {collections.Counter(names).most_common(1)[0][0]!r}")
    return names


def validate_arm_name(name: Any, types: tuple[type, ...] = JSON_TYPES) -> Any:
    """Return `name`, converted to a Python scalar if it is one of NumPy's."""
    name = name.item() if isinstance(name, np.generic) else name
    if not (isinstance(name, types) and isinstance(name, Hashable)):
        expected = " or ".join(name_type.__name__ for name_type in types)
        raise ValueError(f"an arm's name must be of type {expected}, not {name!r:.60}")
    if isinstance(name, float) and not math.isfinite(name):
        raise ValueError(f"an arm's name must be finite, not {name}")
    return name
