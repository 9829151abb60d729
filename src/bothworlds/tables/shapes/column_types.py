"""The narrowest Polars type that a column's first rows allow, since it parses fastest."""

import re

import numpy as np
import polars as pl

from bothworlds.tables.formats.source import (
    HASHED_TEXT,
    ColumnType,
    TableSource,
    cast_to_text,
    create_categorical_type,
)
from bothworlds.tables.shapes.profile import ColumnProfile

_PLAIN_NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?")
_PLAIN_INTEGER = re.compile(r"[1-9]\d{0,17}|0")
_MIN_ENUM_ROWS = 50  # of each name in the sample, to expect no other name later


def choose_id_type(profile: ColumnProfile) -> ColumnType:
    if not all(map(_PLAIN_INTEGER.fullmatch, profile.value_counts)):
        return HASHED_TEXT
    return pl.UInt32 if max(map(len, profile.value_counts), default=0) < 10 else pl.Int64


def choose_name_type(profile: ColumnProfile) -> ColumnType:
    counts = profile.value_counts
    is_closed = len(counts) > 1 and min(counts.values()) >= _MIN_ENUM_ROWS
    return pl.Enum(list(counts)) if is_closed else create_categorical_type()


def choose_number_type(profile: ColumnProfile, source: TableSource, is_count: bool) -> ColumnType:
    """Let the reader parse plain numbers, unless "1.234" may hold a thousands separator."""
    values = profile.value_counts
    needs_text = is_count or source.separator == ";" or source.options.get("decimal") == ","
    if values and {value.lower() for value in values} <= {"true", "false"}:
        return pl.Boolean
    if not needs_text and all(map(_PLAIN_NUMBER.fullmatch, values)):
        return pl.UInt8 if values.keys() <= {"0", "1"} else pl.Float64
    return choose_name_type(profile) if profile.has_few_values else pl.String


def has_numeric_type(cells: pl.Series) -> bool:
    return cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)


def is_categorical(cells: pl.Series) -> bool:
    return isinstance(cells.dtype, pl.Categorical | pl.Enum)


def factorize_column(cells: pl.Series) -> tuple[list[str | None], np.ndarray]:
    """Return the distinct values as text in order of appearance, and each row's index."""
    if not is_categorical(cells):
        cells = cast_to_text(cells).cast(create_categorical_type())
    physical = cells.to_physical()
    null_code = int(physical.max() or 0) + 1  # type: ignore[arg-type]
    distinct = cells.head(10_000).unique(maintain_order=True)
    if distinct.count() < null_code or cells.has_nulls():
        distinct = cells.unique(maintain_order=True)
        physical = physical.cast(pl.UInt32).fill_null(null_code)
    old_codes = distinct.to_physical().cast(pl.Int64).fill_null(null_code).to_numpy()
    chunks = [chunk.to_numpy() for chunk in physical.get_chunks()]
    if not np.array_equal(old_codes, np.arange(len(distinct))):
        new_codes = np.zeros(null_code + 1, np.int32)
        new_codes[old_codes] = np.arange(len(distinct))
        chunks = [new_codes.take(chunk) for chunk in chunks]
    return distinct.to_list(), np.concatenate(chunks, dtype=np.int32, casting="unsafe")
