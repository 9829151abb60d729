"""Polars and pandas frames."""

from typing import Any

import polars as pl

from bothworlds.tables.formats.source import (
    ColumnReader,
    ColumnTypes,
    TableSource,
    create_categorical_type,
)

FRAME_NAME = "the frame"


def open_polars(frame: pl.DataFrame | pl.LazyFrame, name: str, **fields: Any) -> TableSource:
    """Open a Polars frame. `fields` are further fields of the `TableSource`."""
    return TableSource(name, frame.collect_schema().names(), create_reader(frame), **fields)


def create_reader(frame: pl.DataFrame | pl.LazyFrame) -> ColumnReader:
    names = frame.collect_schema().names()

    def read_columns(types: ColumnTypes, start: int, row_count: int | None) -> pl.DataFrame:
        selected = frame.lazy().slice(start, row_count).select(pl.nth(list(types))).collect()
        return selected.rename({names[column]: str(column) for column in types})

    return read_columns


def open_pandas(frame: Any) -> TableSource:
    """Open a pandas frame. Columns are converted through NumPy, so PyArrow is not required."""
    header = list(map(str, frame.columns))
    has_labels = any(frame.index.names) or frame.index.dtype.kind not in "iu"
    if has_labels and not set(frame.index.names) <= set(header):
        header = ["" if level is None else str(level) for level in frame.index.names] + header
        frame = frame.reset_index(allow_duplicates=True)

    def read_columns(types: ColumnTypes, start: int, row_count: int | None) -> pl.DataFrame:
        rows = slice(start, None if row_count is None else start + row_count)
        return pl.DataFrame({str(i): _convert_column(frame.iloc[rows, i]) for i in types})

    return TableSource(FRAME_NAME, header, read_columns, is_frame=True)


def _convert_column(column: Any) -> pl.Series:
    if column.dtype.kind in "biuf" and not column.hasnans:
        return pl.Series(column.to_numpy())
    if column.dtype.kind == "f":
        return pl.Series(column.to_numpy(float, na_value=float("nan")), nan_to_null=True)
    if column.dtype == object:
        column = column.map(_convert_to_hashable, na_action="ignore")
    codes, values = column.factorize()
    names = pl.Series([*map(str, values), None], dtype=pl.String)
    return names.cast(create_categorical_type()).gather(codes)


def _convert_to_hashable(cell: Any) -> Any:
    """Convert a list of arms to its text, as a file would hold it."""
    is_list = hasattr(cell, "__len__") and not isinstance(cell, str)
    return str(list(map(str, cell))) if is_list else cell
