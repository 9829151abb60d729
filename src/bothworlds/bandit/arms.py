"""The mapping between a live learner's arm names and indices."""

import contextlib
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from bothworlds.core.arm_names import validate_arm_names

Arm = str | int | float

_BOOLEAN_TYPES = bool, np.bool_


class Arms:
    """An immutable list of distinct names, built from the names or from a count."""

    def __init__(self, arms: int | Iterable[Any]) -> None:
        self.names = validate_arm_names(arms)
        self.index = {name: index for index, name in enumerate(self.names)}

    @functools.cached_property
    def array(self) -> np.ndarray:
        name_types = set(map(type, self.names))
        if name_types in ({int}, {float}):
            with contextlib.suppress(OverflowError):
                return np.array(self.names, np.int64 if int in name_types else np.float64)
        return np.array(self.names, object)

    def find_indices(self, names: Iterable[Any], *, missing_ok: bool = False) -> list[int]:
        """Return the index of each name; with `missing_ok`, -1 for an unknown name."""
        try:
            if isinstance(names, str):
                raise TypeError
            if missing_ok:
                return [self.index.get(name, -1) for name in names]
            return list(map(self.index.__getitem__, names))
        except TypeError:
            raise ValueError(f"expected a list of arms, not {names!r:.60}") from None
        except KeyError as error:
            raise ValueError(f"there is no arm {error}; the arms are {self}") from None

    def find_eligible_indices(self, among: Iterable[Any]) -> list[int]:
        """Return the distinct indices of the arms in `among`, in ascending order."""
        names = list(among) if hasattr(among, "__next__") else among
        indices = sorted(set(self.find_indices(names)))
        if isinstance(names, dict):
            is_boolean = any(isinstance(v, _BOOLEAN_TYPES) and not v for v in names.values())
        else:  # False and True would match the arms 0 and 1
            is_boolean = 0 < len(indices) <= 2 and isinstance(next(iter(names)), _BOOLEAN_TYPES)
        if is_boolean and not isinstance(self.names[indices[0]], bool):
            raise ValueError("among takes the names of the eligible arms, not True or False")
        return indices

    def __str__(self) -> str:
        suffix = f" and {len(self.names) - 10:,} more" if len(self.names) > 10 else ""
        return ", ".join(map(repr, self.names[:10])) + suffix
