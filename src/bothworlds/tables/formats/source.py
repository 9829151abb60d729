"""An open table: its header, and a function that reads selected columns."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from bothworlds.core.text import format_names
from bothworlds.tables.column_names import normalize_header

MAX_COLUMNS = 20_000
UNCALCULATED_FORMULA = "#UNCALCULATED!"  # the cell value of a formula without a stored result

HASHED_TEXT = pl.UInt64  # as a preferred type: the hash of each cell suffices, as for ids

type ColumnType = pl.DataType | type[pl.DataType]
# Column index -> preferred type. A reader returns another type if the cells do not parse as it.
type ColumnTypes = Mapping[int, ColumnType]
# (types, first row, row count or None for all) -> a frame whose column names are the indices.
type ColumnReader = Callable[[ColumnTypes, int, int | None], pl.DataFrame]


@dataclass(frozen=True)
class TableSource:
    """A table whose header has been read. Data rows are indexed from 0."""

    name: str
    header: list[str]
    reader: ColumnReader
    header_row: int = 0  # 1-based, or 0 if the format has no header row
    row_numbers: np.ndarray | None = None  # of the data rows, if they are not consecutive
    separator: str | None = None
    encoding: str = "utf-8"
    is_frame: bool = False  # names in a frame or Parquet file are exact, and are not normalised
    path: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)  # those given to `open_table`
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.header) > MAX_COLUMNS:
            raise ValueError(f"{self.name} has more than {MAX_COLUMNS:,} columns")

    def read_columns(
        self, types: ColumnTypes, start: int = 0, row_count: int | None = None
    ) -> pl.DataFrame:
        """Read the given columns, in a frame whose column names are their indices."""
        with translate_errors(self.name, pl.exceptions.PolarsError):
            return self.reader(types, start, row_count)

    def read_text(self, start: int, row_count: int) -> pl.DataFrame:
        """Read a range of rows, with every column as text."""
        types = dict.fromkeys(range(len(self.header)), pl.String)
        return pl.DataFrame([cast_to_text(c) for c in self.read_columns(types, start, row_count)])

    def limit_rows(self, max_rows: int) -> Self:
        """Return the same table with only its first `max_rows` rows."""
        return replace(
            self, reader=lambda types, start, count: self.reader(types, start, count or max_rows)
        )

    def find_columns(self, name: str) -> list[int]:
        """Return the columns with exactly this name, or else with the same normalised name."""
        for normalize in (str, str.strip, normalize_header, _normalize_unprefixed):
            key = normalize(name)
            if key and (found := [i for i, h in enumerate(self.header) if normalize(h) == key]):
                return found
        return []

    def get_column_name(self, column: int) -> str:
        return self.header[column].strip()

    def format_header(self) -> str:
        return format_names([name.strip() for name in self.header], 20)


def _normalize_unprefixed(header: str) -> str:
    """Normalise a name without the prefix that an experiment's export gives it."""
    return normalize_header(header.removeprefix("context:").removeprefix("metric:"))


def create_categorical_type() -> pl.Categorical:
    """Return a categorical type with its own dictionary, so that its codes start at 0."""
    return pl.Categorical(pl.Categories.random())


def hash_text(text: pl.Expr) -> pl.Expr:
    """Hash text to 64 bits, with null for a blank cell."""
    return pl.when((text != "") & (text != " ")).then(text.hash())


def cast_to_text(cells: pl.Series) -> pl.Series:
    """Convert a column of any type to strings. NaN becomes null."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Duration, pl.Binary, pl.Object):
        texts = [None if cell is None else str(cell) for cell in cells.to_list()]
        return pl.Series(cells.name, texts, pl.String)
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)


@contextmanager
def translate_errors(name: str, *error_types: type[Exception]) -> Iterator[None]:
    """Re-raise a library's error about corrupt input as a one-line ValueError."""
    try:
        yield
    except error_types as error:
        raise ValueError(f"cannot read {name}: {str(error).partition('\n')[0]}") from None
