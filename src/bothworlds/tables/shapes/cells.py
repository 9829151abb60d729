"""Columns as names, numbers or ids, with errors that name the row and the column."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NoReturn

import numpy as np
import polars as pl

from bothworlds.core.text import format_option, unescape_spreadsheet_cell
from bothworlds.tables.formats.source import (
    UNCALCULATED_FORMULA,
    TableSource,
    cast_to_text,
)
from bothworlds.tables.shapes import numerals
from bothworlds.tables.shapes.column_types import (
    choose_id_type,
    choose_name_type,
    choose_number_type,
    factorize_column,
    has_numeric_type,
    is_categorical,
)
from bothworlds.tables.shapes.options import AmbiguityError, Options
from bothworlds.tables.shapes.profile import ColumnProfile
from bothworlds.tables.shapes.row_types import classify_rows

TOTALS_ROW = "looks like a totals row; remove it, or rename it if it is data"

type Columns = Iterable[int | None]

_BLANK_PATTERN = r"^[-\s\u2013\u2014]*$"
# ANSI escape sequences, control characters other than whitespace, and zero-width characters.
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\0-\x08\x0e-\x1f\x7f-\x9f\u200b\ufeff\ufffd]")


class Cells:
    """Selected columns of a table, without the rows that hold no data.

    A row is examined if one of its `required` cells is empty or invalid. It is skipped if it is
    empty, a comment, a code fence, a repeated header, a row of units or a totals row.
    """

    def __init__(
        self,
        source: TableSource,
        profiles: Sequence[ColumnProfile],
        *,
        names: Columns = (),
        numbers: Columns = (),
        ids: Columns = (),
        required: Columns = (),
        is_count: bool = False,
    ) -> None:
        self.source, self.is_count = source, is_count
        self.notes = list(source.notes)
        self._number_columns = [column for column in dict.fromkeys(numbers) if column is not None]
        self._row_indices: np.ndarray | None = None  # in the source, once rows have been dropped
        self._names: dict[int, tuple[list[str], np.ndarray]] = {}
        types = {c: choose_id_type(profiles[c]) for c in ids if c is not None}
        types |= {
            c: choose_number_type(profiles[c], source, is_count) for c in self._number_columns
        }
        types |= {c: choose_name_type(profiles[c]) for c in names if c is not None}
        self.frame = source.read_columns(types)
        self._drop_non_data_rows([column for column in required if column is not None])

    def __len__(self) -> int:
        return self.frame.height

    def keep_rows(self, mask: np.ndarray, note: str = "") -> None:
        """Drop the rows where `mask` is False. `note` completes "Skipped 2 rows ..."."""
        if mask.all():
            return
        if not mask.any():
            raise ValueError(f"{self.source.name} has only rows {note or 'without data'}")
        indices = np.arange(len(self)) if self._row_indices is None else self._row_indices
        if note:
            count, first = np.count_nonzero(~mask), self.get_row_numbers()[mask.argmin()]
            rows = f"{count:,} rows, from row {first}," if count > 1 else f"row {first}"
            self.notes.append(f"Skipped {rows} {note}.")
        self._row_indices, self.frame = indices[mask], self.frame.filter(mask)
        self._names.clear()
        vars(self).pop("_parsed_numbers", None)

    def get_row_numbers(self) -> np.ndarray:
        """Return each row's number as a spreadsheet shows it."""
        indices = np.arange(len(self)) if self._row_indices is None else self._row_indices
        numbers = self.source.row_numbers
        return self.source.header_row + indices + 1 if numbers is None else numbers[indices]

    def raise_error(
        self, row: int, column: int, problem: str, choices: Iterable[Options] = ()
    ) -> NoReturn:
        """Raise the error for one cell. `problem` follows its value; `choices` may resolve it."""
        cells, name = self.frame[str(column)], self.source.get_column_name(column)
        cell, location = cells[row], f"column {repr(name) if name else column + 1}"
        if cells.null_count() == len(cells) > 1:
            raise ValueError(f"{self.source.name}: the whole {location} is empty")
        if cell is None or not str(cell).strip():
            detail = "the cell is empty; fill it in or remove the row"
        elif str(cell) == UNCALCULATED_FORMULA:
            detail = "the formula has not been calculated; open the workbook and save it again"
        else:
            value = f"{cell:.15g}" if isinstance(cell, float | int) else repr(str(cell)[:80])
            detail = f"{value} {problem}"
        raise AmbiguityError(
            f"{self.source.name}, row {self.get_row_numbers()[row]}, {location}: {detail}", choices
        )

    def check_rows(
        self, is_valid: np.ndarray, column: int, problem: str, choices: Iterable[Options] = ()
    ) -> None:
        """Raise the error for the first row that is not valid."""
        if not is_valid.all():
            self.raise_error(int(is_valid.argmin()), column, problem, choices)

    def find_blanks(self, column: int) -> np.ndarray:
        """Return a mask of the cells that are empty or hold only dashes."""
        cells = self.frame[str(column)]
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            return cells.is_null().to_numpy()
        return cast_to_text(cells).str.contains(_BLANK_PATTERN).fill_null(True).to_numpy()

    def find_missing(self, column: int) -> np.ndarray:
        """Return a mask of the cells that are blank, NaN, NA or "?"."""
        is_nan = cast_to_text(self.frame[str(column)]).str.contains(
            r"(?i)^\s*(nan?|n/a|null|\?)\s*$"
        )
        return self.find_blanks(column) | is_nan.fill_null(True).to_numpy()

    def get_numbers(
        self,
        column: int,
        low: float = -np.inf,
        high: float = np.inf,
        problem: str = "is not a finite number",
        *,
        default: float | None = None,
        choices: Iterable[Options] = (),
        allow_nan: bool = False,
    ) -> np.ndarray:
        """Return numbers in [low, high]. Blanks are `default`, or an error with `choices`."""
        values = self._get_typed_numbers(column)
        is_blank: np.ndarray = np.zeros((), bool)
        if values.has_nulls() or allow_nan:
            is_blank = self.find_missing(column) if allow_nan else self.find_blanks(column)
        if values.has_nulls():
            self.check_rows(values.is_not_null().to_numpy() | is_blank, column, "is not a number")
            if default is None:
                self.check_rows(~is_blank, column, "is not a number", choices)
        array = np.concatenate([chunk.to_numpy() for chunk in values.get_chunks()], dtype=float)
        minimum, maximum = array.min(), array.max()
        if not (low <= minimum <= maximum <= high and np.isfinite([minimum, maximum]).all()):
            is_valid = (array >= low) & (array <= high) & np.isfinite(array)
            self.check_rows(is_valid | is_blank, column, problem)
            array[is_blank] = default
        return array

    def get_raw_numbers(self, column: int) -> pl.Series:
        """Return a column as floats, with null for the cells that are not numbers."""
        return self._get_typed_numbers(column).cast(pl.Float64)

    def get_names(self, column: int, *, exact: bool = False) -> tuple[list[str], np.ndarray]:
        """Return the distinct names in order of appearance, and each row's index among them.

        An empty cell has the name "". Unless `exact`, names are normalised.
        """
        if exact or column not in self._names:
            values, codes = factorize_column(self.frame[str(column)])
            names = [self.normalize_name(value or "", exact=exact) for value in values]
            index_of = {name: index for index, name in enumerate(dict.fromkeys(names))}
            if len(index_of) < len(names):
                codes = np.array([index_of[name] for name in names], np.int32)[codes]
            self._names[column] = list(index_of), codes
        return self._names[column]

    def match_names(self, column: int, pattern: str | Sequence[str]) -> np.ndarray:
        """Return a mask of the rows whose name matches a regular expression or is in a list."""
        names, codes = self.get_names(column)
        if isinstance(pattern, str):
            is_match = np.array([bool(re.search(pattern, name)) for name in names])
        else:
            is_match = np.isin(names, list(pattern))
        return is_match[codes] if is_match.any() else np.zeros(len(codes), bool)

    def normalize_name(self, name: str, *, exact: bool = False) -> str:
        """Unescape a name from a file and, unless `exact`, remove what is invisible in it."""
        if self.source.is_frame:
            return name
        name = unescape_spreadsheet_cell(name)
        if exact:
            return name
        if self.source.encoding == "Windows-1252":  # one invalid byte makes UTF-8 detect as this
            with suppress(UnicodeError):
                name = name.encode("cp1252").decode()
        name = _INVISIBLE.sub("", unicodedata.normalize("NFC", name))
        return name.replace("\N{NO-BREAK SPACE}", " ").strip()

    def _get_typed_numbers(self, column: int) -> pl.Series:
        """Return a column as numbers, in its own type where NumPy can convert that."""
        cells = self.frame[str(column)]
        if not has_numeric_type(cells):
            return self._parsed_numbers[column]
        is_native = cells.dtype in (pl.UInt8, pl.Int64, pl.Boolean) and not cells.has_nulls()
        return cells if is_native else cells.cast(pl.Float64)

    @cached_property
    def _parsed_numbers(self) -> dict[int, pl.Series]:
        """The number columns that were read as text, parsed with one common decimal mark."""
        texts, codes = {}, {}
        for column in self._number_columns:
            cells = self.frame[str(column)]
            if is_categorical(cells):
                values, codes[column] = factorize_column(cells)
                texts[column] = pl.Series(values, dtype=pl.String)
            elif not has_numeric_type(cells):
                texts[column] = cast_to_text(cells)
        cells = pl.concat(texts.values(), rechunk=True)
        mark = self.source.options.get("decimal") or numerals.detect_decimal_mark(
            cells, self.source.separator, self.is_count
        )
        if mark is None:
            self._raise_decimal_error(texts)
        numbers, start, parsed = numerals.parse_numbers(cells, mark), 0, {}
        for column, text in texts.items():
            part, start = numbers.slice(start, len(text)), start + len(text)
            parsed[column] = part.gather(codes[column]) if column in codes else part
        return parsed

    def _raise_decimal_error(self, columns: Iterable[int]) -> NoReturn:
        for column in columns:
            cells = numerals.strip_formatting(cast_to_text(self.frame[str(column)]))
            if rows := cells.str.contains(numerals.AMBIGUOUS_PATTERN).arg_true().head(1).to_list():
                break
        problem = "may have a decimal mark or a thousands separator; state the decimal mark with "
        self.raise_error(rows[0], column, problem + format_option("decimal"))

    def _drop_non_data_rows(self, required: list[int]) -> None:
        is_suspect = np.zeros(len(self), bool)
        for column in required:
            if column in self._number_columns:
                if (numbers := self._get_typed_numbers(column)).has_nulls():
                    is_suspect |= numbers.is_null().to_numpy()
            elif is_categorical(self.frame[str(column)]):
                is_suspect |= self.match_names(column, _BLANK_PATTERN)
            else:
                is_suspect |= self.find_blanks(column)
        if not is_suspect.any():
            return
        rows = np.flatnonzero(is_suspect)
        start = int(rows[0])
        texts = self.source.read_text(start, int(rows[-1]) - start + 1)[rows - start]
        row_types = np.zeros(len(self), np.int8)
        notes = classify_rows(texts, self.source, is_first=rows == 0)
        for row_type, mask in reversed(list(enumerate(notes.values(), 1))):
            row_types[rows[mask]] = row_type
        for row_type, note in enumerate(notes, 1):
            self.keep_rows(mask := row_types != row_type, note)
            row_types = row_types[mask]
