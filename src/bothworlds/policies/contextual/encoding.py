"""Encoding a context as a row of floats, with one entry for each feature seen so far.

A number is itself, a level of a category is a hash, and a missing value is NaN. Features keep their
indices and hashes need no dictionary, so a row never goes out of date and memory is bounded.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from bothworlds.policies.contextual.table import ContextTable
from bothworlds.policies.contextual.validation import (
    BOOLEAN,
    MAX_FEATURES,
    MAX_MAGNITUDE,
    NUMBER,
    TEXT,
    check_feature_count,
    describe_type,
    validate_name,
)

MAX_CACHED_LEVELS = 1_024  # of each feature

_MISSING_ROW = np.full(MAX_FEATURES, np.nan).data


def hash_level(level: Any) -> float:
    """Return an integer in [1, 2^52] as a float, which is the same in every process."""
    digest = hashlib.blake2b(str(level).encode(), digest_size=8).digest()
    return float((int.from_bytes(digest) >> 12) + 1)


class ContextEncoder:
    """The names and types of the features. Adding a feature gives a new encoder."""

    def __init__(self, types: Mapping[str, str] | None = None) -> None:
        self.types = {validate_name(name): found for name, found in dict(types or {}).items()}
        check_feature_count(len(self.types))
        self.indices = {name: index for index, name in enumerate(self.types)}
        self._numbers, self._texts, self._booleans = (
            {name: index for name, index in self.indices.items() if self.types[name] == expected}
            for expected in (NUMBER, TEXT, BOOLEAN)
        )
        # For each feature, a cache of validated levels.
        self.hashes: list[dict[Any, float]] = [{} for _ in self.types]

    def extend_features(self, table: ContextTable) -> ContextEncoder:
        """Return an encoder that knows the features of `table`; this one, if it already does."""
        new_types = {}
        for name, (values, levels) in table.columns.items():
            found = describe_type(type(levels[0])) if levels else NUMBER
            if self.types.get(name) != found and not np.isnan(values).all():
                if name in self.types:
                    raise ValueError(
                        f"feature {name!r} changes type: it was {self.types[name]}, "
                        f"and is now {found}"
                    )
                new_types[name] = found
        if not new_types:
            return self
        encoder = ContextEncoder(self.types | new_types)
        encoder.hashes[: len(self.hashes)] = self.hashes
        return encoder

    def try_encode(self, context: dict[str, Any], row: Any) -> bool:
        """Fill `row`, or return False if `context` has anything that has not been validated."""
        row[:] = _MISSING_ROW
        numbers = self._numbers
        try:
            for name, value in context.items():
                value_type = type(value)
                if value_type is float or value_type is int:
                    if not -MAX_MAGNITUDE <= value <= MAX_MAGNITUDE:
                        return False
                    row[numbers[name]] = value
                elif value_type is str or value_type is bool:
                    index = (self._texts if value_type is str else self._booleans)[name]
                    row[index] = self.hashes[index][value]
                elif value is not None or name not in self.indices:
                    return False
        except KeyError:
            return False
        return True

    def cache_levels(self, context: dict[str, Any]) -> bool:
        """Cache a valid context's levels. Return False if a feature or its type is unknown."""
        for name, value in context.items():
            if value is not None:
                if self.types.get(name) != describe_type(type(value)):
                    return False
                if isinstance(value, str | bool):
                    self._encode_level(self.indices[name], value)
        return True

    def _encode_level(self, feature: int, level: Any) -> float:
        hashes = self.hashes[feature]
        if level not in hashes:
            if len(hashes) >= MAX_CACHED_LEVELS:
                hashes.clear()
            hashes[level] = hash_level(level)
        return hashes[level]

    def encode_table(self, table: ContextTable) -> np.ndarray:
        """Return a row for each context of `table`, whose features must be known."""
        rows = np.full((len(table), len(self.types)), np.nan)
        for name, (values, levels) in table.columns.items():
            if (feature := self.indices.get(name)) is None:
                continue  # all its values are missing
            if levels is None:
                rows[:, feature] = values
            else:
                is_present = ~np.isnan(values)
                used, inverse = np.unique(values[is_present].astype(int), return_inverse=True)
                hashes = [self._encode_level(feature, levels[index]) for index in used.tolist()]
                rows[is_present, feature] = np.array(hashes)[inverse]
        return rows
