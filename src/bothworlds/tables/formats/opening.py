"""Opening any source. A file's format is detected from its content, not from its name."""

import csv
import gzip
import os
import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from bothworlds.core.text import format_option
from bothworlds.tables.formats import vowpal_wabbit
from bothworlds.tables.formats.content import (
    Content,
    convert_to_utf8,
    decompress_content,
    load_content,
    map_bytes,
)
from bothworlds.tables.formats.delimited import open_delimited
from bothworlds.tables.formats.frames import FRAME_NAME, open_pandas, open_polars
from bothworlds.tables.formats.json_records import open_json, open_records
from bothworlds.tables.formats.source import TableSource, translate_errors

_CORRUPT_INPUT_ERRORS = (
    pl.exceptions.PolarsError,
    csv.Error,
    EOFError,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    zlib.error,
)
_UNSUPPORTED_FORMATS = {
    b"\xd0\xcf\x11\xe0": "a legacy or encrypted Excel workbook",
    b"SQLite format": "a SQLite database",
    b"%PDF": "a PDF document",
}
_SIGNATURE_BYTES = 2**16
_JSON_SIGNATURE = re.compile(rb'\s*(?:[#/`].*\n\s*){0,20}(?:\[\s*)?\{\s*"')
_MARKUP_SIGNATURE = re.compile(rb"(?i)\s*<(?:!doctype|html|head|body|table|\?xml|!--)")


def open_table(
    source: Any,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    worksheet: str | None = None,
    **_shape_options: Any,
) -> TableSource:
    """Open a path, "-" for standard input, a frame, a dict of columns or a list of dicts.

    A `TableSource` is returned unchanged. The keywords are `ReadOptions`, of which only the
    three that concern the format apply here.
    """
    if isinstance(source, TableSource):
        return source
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    if isinstance(source, str | os.PathLike):
        path = os.fspath(source)
        name = "standard input" if path == "-" else path
        with translate_errors(name, *_CORRUPT_INPUT_ERRORS):
            content = decompress_content(load_content(path, name), name)
            table = replace(_open_file(content, name, encoding, worksheet), path=path)
    else:
        with translate_errors(FRAME_NAME, pl.exceptions.PolarsError):
            table = _open_frame(source)
    options = {"encoding": encoding, "decimal": decimal, "worksheet": worksheet}
    return replace(table, options={key: value for key, value in options.items() if value})


def _open_frame(source: Any) -> TableSource:
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return open_pandas(source)
    if isinstance(source, Mapping):
        source = pl.DataFrame(source, strict=False)
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return open_polars(source, FRAME_NAME, is_frame=True)
    if isinstance(source, list) and source and all(isinstance(row, dict) for row in source):
        return open_records(source, FRAME_NAME, is_frame=True)
    raise ValueError(f"expected a path or a data frame, not {type(source).__name__}")


def _open_file(
    content: Content, name: str, encoding: str | None, worksheet: str | None
) -> TableSource:
    start = map_bytes(content)[:16]
    if start.startswith(b"PAR1"):
        return open_polars(pl.scan_parquet(content, glob=False), name, is_frame=True)
    if start.startswith(b"PK\x03\x04"):
        from bothworlds.tables.formats.workbook import open_workbook

        return open_workbook(map_bytes(content)[:], name, worksheet)
    for signature, description in _UNSUPPORTED_FORMATS.items():
        if start.startswith(signature):
            raise ValueError(f"{name} is {description}; export it as CSV, Parquet or xlsx")
    content, encoding = convert_to_utf8(content, name, encoding)
    return replace(_open_text(content, name), encoding=encoding)


def _open_text(content: Content, name: str) -> TableSource:
    data = map_bytes(content)
    start = data[:_SIGNATURE_BYTES]
    if _MARKUP_SIGNATURE.match(start):
        raise ValueError(f"{name} is a web page (HTML or XML), not a table; download the raw file")
    if start[:16].count(0) > 2:
        raise ValueError(
            f"{name} is binary, or UTF-16 without a byte-order mark; for the latter, state "
            f"utf-16-le with {format_option('encoding')}"
        )
    if _JSON_SIGNATURE.match(start):
        is_dsjson = vowpal_wabbit.DSJSON_SIGNATURE.search(start)
        return (vowpal_wabbit.open_dsjson if is_dsjson else open_json)(data[:], name)
    if vowpal_wabbit.TEXT_SIGNATURE.search(start):
        return vowpal_wabbit.open_text(data[:], name)
    return open_delimited(content, name)
