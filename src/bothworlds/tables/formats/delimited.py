"""Delimited text, such as CSV and TSV. Every file takes the same path, regardless of its size."""

import csv
import io
import itertools
import re
from contextlib import suppress
from functools import cache, partial
from typing import Any

import polars as pl

from bothworlds.tables.column_names import TOTALS_PATTERN
from bothworlds.tables.formats.content import Content, map_bytes, open_stream
from bothworlds.tables.formats.header import MAX_HEADER_ROW, find_header
from bothworlds.tables.formats.source import (
    HASHED_TEXT,
    ColumnType,
    ColumnTypes,
    TableSource,
    create_categorical_type,
    hash_text,
)

SEPARATORS = (",", ";", "\t", "|")
_SAMPLE_BYTES = 2**20
_OVERFLOW = "overflow"  # an extra column after the header's, which detects rows that are too long


def open_delimited(content: Content, name: str) -> TableSource:
    """Open delimited text that is encoded in UTF-8."""
    sample = map_bytes(content)[:_SAMPLE_BYTES].decode(errors="ignore")
    separator = _detect_separator(sample)
    get_normalized = cache(partial(_normalize_quoting, content, name, separator))
    has_quotes = map_bytes(content).find(b'"') >= 0
    is_irregular = has_quotes and not _has_regular_quoting(content, separator)
    if is_irregular or re.search(r"\r(?!\n|$)", sample):
        content = get_normalized()
    with io.TextIOWrapper(open_stream(content), "utf-8", newline="") as lines:
        reader = csv.reader(lines, delimiter=separator)
        head = [(row, reader.line_num) for row in itertools.islice(reader, MAX_HEADER_ROW)]
    header = find_header([row for row, _ in head], name)
    dialect = {"separator": separator, "skip_lines": head[header.row - 1][1]}
    parse = partial(
        _parse_columns, dialect | {"quote_char": '"' if has_quotes else None}, len(header.names)
    )

    def read_columns(types: ColumnTypes, start: int, row_count: int | None) -> pl.DataFrame:
        frame = parse(content, types, start, row_count)
        if frame[_OVERFLOW].any():  # a bare carriage return may have joined two rows
            frame = parse(get_normalized(), types, start, row_count)
        if frame[_OVERFLOW].any():
            raise ValueError(
                f"{name}, row {header.row + start + frame[_OVERFLOW].arg_true()[0] + 1}: more "
                f"cells than the header's {len(header.names)}; quote any value that contains "
                f"{separator!r}"
            )
        return frame.drop(_OVERFLOW)

    return TableSource(
        name, header.names, read_columns, header.row, separator=separator, notes=header.notes
    )


def _detect_separator(text: str) -> str:
    lines = itertools.islice(re.finditer(r"\S[^\r\n]*", text), 40)
    # CleverCSV would otherwise consider these characters as quotes and escapes.
    sample = re.sub(r"[\0'~\\]", "", "\n".join(line[0][:2000] for line in lines))
    candidates = [separator for separator in SEPARATORS if separator in sample]
    if len(candidates) < 2:
        return candidates[0] if candidates else ","
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=candidates)
    return dialect.delimiter if dialect and dialect.delimiter in candidates else candidates[0]


def _has_regular_quoting(content: Content, separator: str) -> bool:
    """Return whether every quote encloses a whole cell on one line, as Polars assumes."""
    cell = rf'(?:(?:"[^"]*")+|[^"{separator}]*)'
    is_regular = pl.first().str.contains(rf"^{cell}(?:[{separator}]{cell})*$")
    return bool(pl.scan_lines(content, glob=False).select(is_regular.all()).collect().item())


def _normalize_quoting(content: Content, name: str, separator: str) -> bytes:
    """Rewrite the cells with regular quoting and line endings, and reject unbalanced quotes."""
    output = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")
    writer, previous_line = csv.writer(output, delimiter=separator), 0
    with io.TextIOWrapper(open_stream(content), "utf-8", newline="") as lines:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                extra_lines = reader.line_num - previous_line - 1
                if extra_lines and _contains_whole_rows(row, extra_lines, separator):
                    raise csv.Error(f"a quoted cell encloses the next {extra_lines:,} rows")
                writer.writerow(row)
                previous_line = reader.line_num
        except csv.Error as error:
            raise ValueError(
                f"{name}, line {previous_line + 1}: {error}; check the quotes from that line to "
                f"line {reader.line_num}"
            ) from None
    output.flush()
    return output.buffer.getvalue()


def _contains_whole_rows(row: list[str], extra_lines: int, separator: str) -> bool:
    """Return whether a multi-line cell has exactly the separators of that many whole rows."""
    expected = (len(row) - 1) * extra_lines
    return expected >= 3 and any(cell.count(separator) == expected for cell in row)


def _parse_columns(
    dialect: dict[str, Any],
    width: int,
    content: Content,
    types: ColumnTypes,
    start: int,
    row_count: int | None,
) -> pl.DataFrame:
    """Parse columns as `types`, or else as wider types, or else as text."""

    def parse(types: ColumnTypes, is_overflow: pl.Expr) -> pl.DataFrame:
        schema = {str(column): types.get(column, pl.String) for column in range(width)}
        hashed = [name for name, dtype in schema.items() if dtype == HASHED_TEXT]
        scan = pl.scan_csv(
            content,
            has_header=False,
            schema=schema | dict.fromkeys([*hashed, _OVERFLOW], pl.String),
            n_rows=None if row_count is None else start + row_count,
            missing_columns="insert",
            truncate_ragged_lines=True,
            raise_if_empty=False,
            glob=False,
            **dialect,
        )
        scan = scan.with_columns(hash_text(pl.col(name)) for name in hashed)
        return scan.slice(start).select(pl.col(names), is_overflow).collect()

    names, overflow = list(map(str, types)), pl.col(_OVERFLOW)
    wider_types = {column: _widen_type(dtype) for column, dtype in types.items()}
    for attempt in [types] if wider_types == types else [types, wider_types]:
        with suppress(pl.exceptions.ComputeError):
            frame = parse(attempt, overflow.is_not_null())
            if not frame[_OVERFLOW].any():
                return frame
    # Google Analytics writes the label of its totals row after the last column.
    is_overflow = ~overflow.str.contains(rf"^\s*$|{TOTALS_PATTERN}")
    return parse({}, is_overflow & ~pl.col("0").str.starts_with("# ").fill_null(False))


def _widen_type(dtype: ColumnType) -> ColumnType:
    """Return a type for cells that the narrow type, chosen from the first rows, does not hold."""
    if dtype == pl.Enum:
        return create_categorical_type()
    return pl.Float64 if dtype == pl.UInt8 else pl.Int64 if dtype == pl.UInt32 else dtype
