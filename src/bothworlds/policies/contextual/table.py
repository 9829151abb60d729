"""Many contexts as columns, read from a data frame or from a list of mappings."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bothworlds.policies.contextual.validation import (
    MAX_MAGNITUDE,
    Value,
    check_feature_count,
    describe_type,
    validate_context,
    validate_name,
    validate_value,
)


class Column(NamedTuple):
    values: np.ndarray  # numbers, or indices into `levels`; NaN if missing
    levels: list[Any] | None = None  # None for a numeric feature

    def get_value(self, index: int) -> Value:
        value = self.values.item(index)
        if value != value:
            return None
        return value if self.levels is None else self.levels[int(value)]


class ContextTable:
    """Validated contexts. An integer index gives a dict; a slice, mask or list gives a table."""

    def __init__(self, columns: dict[str, Column], length: int) -> None:
        self.columns, self._length = columns, length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            index = range(self._length)[key]
            return {name: column.get_value(index) for name, column in self.columns.items()}
        columns = {n: Column(c.values[key], c.levels) for n, c in self.columns.items()}
        return ContextTable(columns, len(np.broadcast_to(0, self._length)[key]))


def read_contexts(source: Any, count: int | None = None) -> ContextTable:
    """Read a polars or pandas frame, a list of mappings, or one mapping that holds `count` times.

    NaN is missing in a pandas frame, which has no other marker, and is an error elsewhere.
    """
    if isinstance(source, ContextTable):
        table = source
    elif source is None or isinstance(source, Mapping):
        table = _read_mappings([validate_context(source or {})])[
            np.zeros(1 if count is None else count, int)
        ]
    elif hasattr(source, "columns"):
        check_feature_count(len(names := list(source.columns)))
        if len(set(map(str, names))) < len(names):
            raise ValueError("the context's columns must have distinct names")
        columns = {validate_name(str(n)): _read_series(str(n), source[n]) for n in names}
        table = ContextTable(columns, len(source))
    elif isinstance(source, Iterable) and not isinstance(source, str | bytes):
        table = _read_mappings([{} if context is None else context for context in source])
    else:
        raise ValueError(f"context must be a data frame or a list of mappings, not {source!r:.60}")
    if count is not None and len(table) != count:
        raise ValueError(f"context has {len(table):,} rows, but count is {count:,}")
    return table


def _read_mappings(contexts: list[Any]) -> ContextTable:
    if not all(issubclass(found, Mapping) for found in set(map(type, contexts))):
        validate_context(next(item for item in contexts if not isinstance(item, Mapping)))
    check_feature_count(len(names := dict.fromkeys(itertools.chain.from_iterable(contexts))))
    columns = {
        validate_name(name): _read_values(name, [context.get(name) for context in contexts])
        for name in names
    }
    return ContextTable(columns, len(contexts))


def _read_series(name: str, series: Any) -> Column:
    is_pandas = hasattr(series, "isna")
    is_missing = np.asarray(series.isna() if is_pandas else series.is_null())
    if series.dtype.kind in "iuf" if is_pandas else series.dtype.is_numeric():
        values = series.to_numpy(float, na_value=np.nan) if is_pandas else series.cast(float)
        return _validate_numbers(name, np.array(values, np.float64), is_missing)
    values = series.to_list()
    for index in np.flatnonzero(is_missing).tolist():
        values[index] = None
    return _read_values(name, values)


def _read_values(name: str, values: list[Any]) -> Column:
    value_types = set(map(type, values)) - {type(None)}
    if not (value_types <= {float} or value_types in ({str}, {bool})):
        values = [validate_value(name, value) for value in values]
        value_types = set(map(type, values)) - {type(None)}
        if len(descriptions := sorted(set(map(describe_type, value_types)))) > 1:
            raise ValueError(f"feature {name!r} changes type: it is {' and '.join(descriptions)}")
    if value_types <= {int, float}:
        is_missing = np.array([value is None for value in values], bool)
        return _validate_numbers(name, np.array(values, np.float64), is_missing)
    levels = [validate_value(name, level) for level in dict.fromkeys(values) if level is not None]
    indices = {level: index for index, level in enumerate(levels)} | {None: np.nan}
    return Column(np.fromiter(map(indices.__getitem__, values), np.float64, len(values)), levels)


def _validate_numbers(name: str, values: np.ndarray, is_missing: np.ndarray) -> Column:
    is_valid = is_missing | (np.abs(values) <= MAX_MAGNITUDE)
    if not is_valid.all():
        validate_value(name, values[~is_valid][0])
    return Column(values)
