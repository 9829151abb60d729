"""The count, sum of outcomes and sum of squared deviations in each row of aggregates."""

import re

import numpy as np
import polars as pl

from bothworlds.core.text import format_count
from bothworlds.tables.shapes.cells import Cells
from bothworlds.tables.shapes.layout import Layout
from bothworlds.tables.shapes.strata import has_checkpoints

MAX_COUNT = 2**53
_NOT_A_COUNT = "is not a count (a whole number, at least 0)"
_AD_REPORT_NAMES = {"impressions", "impr", "reach"}
_ATTRIBUTED_NAME = re.compile(r"(?i)conv(?!.*(rate|value))|key.events")

type StatisticColumns = dict[str, int]  # "trials", and "successes" or "mean" and a spread


def read_statistics(cells: Cells, layout: Layout, columns: StatisticColumns) -> pl.DataFrame:
    """Return the columns "row", "count", "sum" and "squares"."""
    default = 0.0 if layout.arm_columns else None  # an arm may be absent from a wide row
    counts = cells.get_numbers(columns["trials"], 0, MAX_COUNT, _NOT_A_COUNT, default=default)
    cells.check_rows(counts == np.floor(counts), columns["trials"], _NOT_A_COUNT)
    if "successes" in columns:
        sums = _read_successes(cells, layout, columns["successes"], counts)
        is_valid = ~cells.find_blanks(columns["trials"]) | (sums == 0)
        cells.check_rows(is_valid, columns["trials"], _NOT_A_COUNT)
        if columns["trials"] == layout.columns.get("failures"):
            counts += sums
        squares = sums * (1 - sums / np.maximum(counts, 1))
    else:
        counts, means, variances = _read_moments(cells, layout, columns, counts)
        sums, squares = counts * means, np.maximum(counts - 1, 0) * variances
    return pl.DataFrame({"count": counts, "sum": sums, "squares": squares}).with_row_index("row")


def _read_successes(cells: Cells, layout: Layout, column: int, counts: np.ndarray) -> np.ndarray:
    """Read successes. Ad platforms leave zeros blank, and attribute fractional conversions."""
    is_ad_report = any(profile.key in _AD_REPORT_NAMES for profile in layout.profiles)
    successes = cells.get_numbers(column, 0, MAX_COUNT, _NOT_A_COUNT, default=0)
    is_blank, name = cells.find_blanks(column) & (counts > 0), cells.source.get_column_name(column)
    if is_blank.all() or not layout.options.get("blank_as_zero", is_ad_report):
        cells.check_rows(~is_blank, column, "is not a number", [{"blank_as_zero": True}])
    if blank_count := int(is_blank.sum()):
        cells.notes.append(f"Read {format_count(blank_count, 'empty cell')} of {name!r} as 0.")
    is_whole = successes == np.floor(successes)
    if not _ATTRIBUTED_NAME.search(name):
        cells.check_rows(is_whole, column, _NOT_A_COUNT)
    elif not is_whole.all():
        cells.notes.append(f"{name!r} has fractions, so each arm's total was rounded.")
    return successes


def _read_moments(
    cells: Cells, layout: Layout, columns: StatisticColumns, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return counts, means and variances. An incomplete checkpoint gets a count of 0."""
    mean_column, spread_column = columns["mean"], columns["std" if "std" in columns else "variance"]
    means = cells.get_numbers(mean_column, default=0, allow_nan=True)
    spreads = cells.get_numbers(spread_column, 0, problem="is negative", default=0, allow_nan=True)
    for column, min_count in ((mean_column, 1), (spread_column, 2)):
        is_missing = cells.find_missing(column) & (counts >= min_count)
        if not has_checkpoints(layout):
            cells.check_rows(~is_missing, column, "is not a number")
        elif is_missing.any():
            skipped = format_count(int(is_missing.sum()), "checkpoint")
            cells.notes.append(
                f"Skipped {skipped} without {cells.source.get_column_name(column)!r}."
            )
            counts = counts * ~is_missing
    return counts, means, spreads**2 if "std" in columns else spreads
