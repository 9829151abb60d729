"""The bytes of a file or stream: size limits, decompression and conversion to UTF-8."""

import gzip
import io
import mmap
import sys
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from bothworlds.core.text import format_names, format_option

MAX_BYTES = 2**32  # of a stream, or of a decompressed file
MAX_COMPRESSION_RATIO = 100  # applies above MIN_BYTES_FOR_RATIO
MIN_BYTES_FOR_RATIO = 2**28
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")

type Content = Path | bytes  # Polars maps a path into memory, which saves a copy


def load_content(path: str, name: str) -> Content:
    """Return the path of a regular file, or the bytes of a pipe or of "-" (standard input)."""
    if path == "-":
        return _read_stream(sys.stdin.buffer, name, MAX_BYTES)
    file = Path(path).expanduser()
    if file.is_dir():
        raise ValueError(f"{name} is a directory; name one file in it")
    if not file.exists():
        raise ValueError(f"there is no file {name}")
    if file.is_file() and file.stat().st_size:
        return file
    with file.open("rb") as stream:
        return _read_stream(stream, name, MAX_BYTES)


def open_stream(content: Content) -> io.BufferedReader | io.BytesIO:
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)


def map_bytes(content: Content) -> mmap.mmap | bytes:
    """Return the content as a read-only buffer, without copying a file."""
    if isinstance(content, bytes):
        return content
    with content.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def decompress_content(content: Content, name: str) -> Content:
    """Decompress gzip or a zip archive of one file. Other content, and xlsx, is returned as is."""
    data = map_bytes(content)
    limit = min(MAX_BYTES, max(MIN_BYTES_FOR_RATIO, MAX_COMPRESSION_RATIO * len(data)))
    if data[:2] == b"\x1f\x8b":
        with open_stream(content) as compressed, gzip.GzipFile(fileobj=compressed) as stream:
            return _read_stream(stream, name, limit)
    if data[:4] != b"PK\x03\x04":
        return content
    with open_stream(content) as compressed, zipfile.ZipFile(compressed) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()), name, limit)
        members = [m for m in archive.namelist() if not m.endswith("/") and "__MACOSX" not in m]
        if "[Content_Types].xml" in members or "mimetype" in members:
            return content
        if len(members) != 1:
            raise ValueError(f"{name} is an archive of {format_names(members)}; extract one file")
        return archive.read(members[0])


def convert_to_utf8(content: Content, name: str, encoding: str | None) -> tuple[Content, str]:
    """Return the content in UTF-8 without a byte-order mark, and its original encoding."""
    data = map_bytes(content)
    if encoding is None and np.frombuffer(data, np.uint8).max(initial=0) < 128:
        return content, "utf-8"
    import chardet

    data = data[:]
    encoding = (
        encoding
        or chardet.detect(
            data, max_bytes=len(data), include_encodings=ENCODINGS, no_match_encoding="utf-8"
        )["encoding"]
    )
    encoding = encoding or "utf-8"  # chardet returns None for binary data
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode(), encoding
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}") from None
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{name}, line {data.count(b'\n', 0, error.start) + 1}: byte "
            f"{error.object[error.start]:#04x} is not valid {encoding}; correct it, or state the "
            f"encoding with {format_option('encoding')}"
        ) from None


def _read_stream(stream: IO[bytes] | gzip.GzipFile, name: str, limit: int) -> bytes:
    buffer = io.BytesIO()
    while block := stream.read(2**22):
        _check_size(buffer.tell() + len(block), name, limit)
        buffer.write(block)
    return buffer.getvalue()


def _check_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        raise ValueError(
            f"{name} holds over {limit / 2**20:,.0f} MiB, the limit for a stream or a compressed "
            "file of its size; pass it as an uncompressed CSV or Parquet file"
        )
