"""Rows that hold no data, such as comments and totals."""

import numpy as np
import polars as pl

from bothworlds.tables.column_names import TOTALS_PATTERN
from bothworlds.tables.formats.source import TableSource


def classify_rows(
    texts: pl.DataFrame, source: TableSource, is_first: np.ndarray
) -> dict[str, np.ndarray]:
    """Return a mask for each type of row that holds no data, by the text of its note."""
    cells = pl.all().fill_null("").str.strip_chars()
    lines = texts.select(pl.concat_str(cells, separator="\x1f")).to_series()
    is_totals = texts.select(pl.any_horizontal(cells.str.contains(TOTALS_PATTERN))).to_series()
    unit = r"(?i:-*|[%#\p{Sc}]|usd|eur|gbp|count|m?s|[(\[][^\x1f]*[)\]])"
    masks = {
        "": lines.str.contains(r"^[-:\x1f]*$"),
        "with a comment or a code fence": lines.str.contains(r"^(?:```|~~~|#[ -]|#\x1f)"),
        "with a copy of the header": lines == "\x1f".join(name.strip() for name in source.header),
        "with totals": is_totals,
        "with units instead of data": lines.str.contains(rf"^{unit}(?:\x1f{unit})*$")
        & pl.Series(is_first),
    }
    return {note: mask.to_numpy() for note, mask in masks.items()}
