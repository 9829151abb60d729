"""Detection of repeated visitor and event ids, at the cost of about one sort."""

import numpy as np
import polars as pl

from bothworlds.tables.formats.source import cast_to_text, hash_text


def hash_ids(cells: pl.Series) -> pl.Series:
    """Return an integer for each id, or null for an empty one. Text is hashed to 64 bits."""
    if cells.dtype.is_integer():
        return cells
    return cast_to_text(cells).to_frame().select(hash_text(pl.first())).to_series()


def encode_repeated_ids(cells: pl.Series) -> np.ndarray | None:
    """Return dense codes in order of appearance, or None if no id repeats. Blanks are distinct."""
    ids = hash_ids(cells)
    values = ids.drop_nulls().to_numpy()
    if len(values) < 2 or (ids.head(1000).is_sorted() and (values[1:] > values[:-1]).all()):
        return None
    # Sorting 32 bits takes half the time, and they distinguish ids within a range of 2**32.
    is_compact = values.itemsize <= 4 or int(values.max()) - int(values.min()) < 2**32
    keys = values.astype(np.uint32 if is_compact else np.uint64)
    keys.sort()
    repeated = keys[1:][keys[1:] == keys[:-1]]
    if not len(repeated):
        return None
    ids = ids.cast(pl.Series(keys[:0]).dtype, wrap_numerical=True)
    candidates = (
        ids.to_frame("id")
        .with_row_index()
        .filter(pl.col("id").is_in(pl.Series(repeated).implode()))
    )
    first_rows = candidates.select(pl.col("index").min().over("id")).to_series().to_numpy()
    rows = candidates["index"].to_numpy()
    is_first = np.ones(len(ids), bool)
    is_first[rows] = rows == first_rows
    codes = np.cumsum(is_first, dtype=np.int32)
    codes -= 1
    codes[rows] = codes[first_rows]
    return codes
