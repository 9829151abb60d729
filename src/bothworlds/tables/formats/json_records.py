"""JSON Lines, and JSON arrays of objects."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from bothworlds.tables.formats.frames import open_polars
from bothworlds.tables.formats.source import ColumnTypes, TableSource

# Polars' schema inference is cubic in the nesting depth, which the brackets on a line bound.
_MAX_BRACKETS_FOR_POLARS = 8
_TO_BRACKET = bytes.maketrans(b"{", b"[")
_OTHER_BYTES = bytes(set(range(256)) - set(b"[{\n"))


def open_json(data: bytes, name: str) -> TableSource:
    """Open JSON Lines or a JSON array, encoded in UTF-8."""
    data = data.replace(b"\r", b"\n") if b"\n" not in data else data
    brackets = data.translate(_TO_BRACKET, _OTHER_BYTES)
    if not _is_array(data) and b"[" * (_MAX_BRACKETS_FOR_POLARS + 1) not in brackets:
        # Polars requires one type for each field, and its errors do not name the record.
        with suppress(pl.exceptions.PolarsError):
            return open_polars(pl.scan_ndjson(data, infer_schema_length=None), name)
    return open_records(list(parse_records(data, name)), name)


def parse_records(data: bytes, name: str) -> Iterator[dict[str, Any]]:
    """Parse each object of JSON Lines or of a JSON array."""
    is_array = _is_array(data)
    for line_number, line in enumerate([data] if is_array else data.splitlines(), 1):
        if not line.strip():
            continue
        location = name if is_array else f"{name}, line {line_number}"
        try:
            value = json.loads(line.decode())
        except RecursionError:
            raise ValueError(f"{location}: the JSON is nested too deeply") from None
        except ValueError as error:
            detail = error if is_array else repr(line[:120].decode(errors="replace"))
            raise ValueError(f"{location}: not valid JSON: {detail}") from None
        for record in value if is_array else [value]:
            if not isinstance(record, dict):
                raise ValueError(f"{location}: {type(record).__name__} is not a JSON object")
            yield record


def open_records(records: Sequence[dict[str, Any]], name: str, **fields: Any) -> TableSource:
    """Open dictionaries as rows. `fields` are further fields of the `TableSource`."""
    header = list(dict.fromkeys(key for record in records for key in record))

    def read_columns(types: ColumnTypes, start: int, row_count: int | None) -> pl.DataFrame:
        rows = records[start : None if row_count is None else start + row_count]
        return pl.DataFrame(
            {str(i): _build_column([row.get(header[i]) for row in rows]) for i in types}
        )

    return TableSource(name, header, read_columns, **fields)


def _is_array(data: bytes) -> bool:
    return data[:4096].lstrip().startswith(b"[")


def _build_column(cells: list[Any]) -> pl.Series:
    if set(map(type, cells)) <= {float, type(None)}:
        return pl.Series(cells, dtype=pl.Float64)
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
