"""Locating the header of a text file or worksheet below any title rows."""

import re
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from bothworlds.tables.column_names import KNOWN_NAMES, get_header_key

MAX_HEADER_ROW = 100

type Rows = Sequence[Sequence[str | None]]


class Header(NamedTuple):
    names: list[str]
    row: int  # 1-based
    notes: tuple[str, ...]


def find_header(rows: Rows, source_name: str) -> Header:
    """Find the header among the first rows of a table."""
    index = _find_header_index(rows, source_name)
    names = [cell or "" for cell in rows[index]]
    if index and _has_duplicates(names):
        # Merged cells, such as "Control" above "Visitors, Conversions", qualify the names below.
        prefix, qualified = "", []
        for cell, name in zip([*rows[index - 1], *[None] * len(names)], names, strict=False):
            prefix = (cell or "").strip() or prefix
            qualified.append(f"{prefix} {name}")
        if not _has_duplicates(qualified):
            return Header(qualified, index + 1, (f"The header is rows {index} and {index + 1}.",))
    note = f"The header is row {index + 1}; the rows above it were skipped."
    return Header(names, index + 1, (note,) if index else ())


def _has_duplicates(names: list[str]) -> bool:
    names = [name for name in map(str.strip, names) if name]
    return len(set(names)) < len(names)


def _find_header_index(rows: Rows, source_name: str) -> int:
    """Return the first row as wide as the table, unless a row near it has two known names."""
    filled_columns = {
        index: columns
        for index, row in enumerate(rows)
        if (columns := [column for column, cell in enumerate(row) if cell and cell.strip()])
    }
    if not filled_columns:
        raise ValueError(f"{source_name} is empty")
    body = list(filled_columns.values())[len(filled_columns) // 2 :]
    body = [columns for columns in body if len(columns) > 1] or body
    last_column = statistics.median_low(columns[-1] for columns in body)
    width = statistics.median_low(map(len, body))
    first_wide = next(
        index
        for index, columns in filled_columns.items()
        if columns[-1] >= last_column and 2 * len(columns) >= width
    )
    for index, row in enumerate(rows[: first_wide + 10]):
        if index >= first_wide and _count_numbers(row):
            break
        if len(KNOWN_NAMES.intersection(get_header_key(cell or "") for cell in row)) >= 2:
            return index
    # Numbers directly below a row of names are data whose last column has no name.
    name_count = len(filled_columns.get(first_wide - 1, ()))
    return first_wide - 1 if 2 <= _count_numbers(rows[first_wide]) <= name_count else first_wide


def _count_numbers(row: Sequence[str | None]) -> int:
    return sum(bool(re.fullmatch(r"[-+\d.,\s]*\d\s*", cell or "")) for cell in row)
