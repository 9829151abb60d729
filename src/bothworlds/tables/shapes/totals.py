"""Totals rows in tables of aggregates."""

import re

import numpy as np

from bothworlds.tables.column_names import SUMMARY_PATTERN, TOTALS_PATTERN
from bothworlds.tables.shapes.arms import split_experiments
from bothworlds.tables.shapes.cells import TOTALS_ROW, Cells
from bothworlds.tables.shapes.layout import Layout

_TOTALS_WORD = r"(?i)\b(all|overall|sum|summe|totals?|gesamt\w*)\b"
_ALL_SEGMENTS = r"(?i)^(all|overall)\b"
_SUM_TOLERANCE = 0.05  # distinct visitors in segments add up only approximately


def drop_totals_rows(cells: Cells, layout: Layout, labels: list[int], counts: np.ndarray) -> None:
    """Skip the rows that the arm column or one of the `labels` columns marks as totals."""
    is_total = np.zeros(len(cells), bool)
    for column in labels:
        is_total |= cells.match_names(column, TOTALS_PATTERN)
    if (arm_column := layout.columns.get("arm")) is not None:
        # "Total: Search" is certain. A plain "Total" or an empty arm must also be large enough.
        is_total |= cells.match_names(arm_column, rf"{TOTALS_PATTERN}\s*\S")
        is_labelled = cells.match_names(arm_column, TOTALS_PATTERN)
        is_blank = cells.find_blanks(arm_column)
        for rows in split_experiments(cells, layout).values():
            is_data = ~(is_total | is_labelled | is_blank)[rows]
            is_total[rows] |= is_labelled[rows] & (
                counts[rows] >= counts[rows][is_data].max(initial=0)
            )
        data_total = counts[~(is_total | is_labelled | is_blank)].sum()
        for row in (0, -1):
            is_total[row] |= is_blank[row] and _is_close(counts[row], data_total)
        is_summary = cells.match_names(arm_column, SUMMARY_PATTERN)
        cells.check_rows(is_total | ~is_summary, arm_column, TOTALS_ROW)
    for column in labels:
        is_all = cells.match_names(column, _ALL_SEGMENTS) & ~is_total
        if is_all.any() and _is_close(counts[is_all].sum(), counts[~is_all & ~is_total].sum()):
            is_total |= is_all
    cells.keep_rows(~is_total, "with totals")


def check_unlabelled_total(
    cells: Cells, layout: Layout, rows: np.ndarray, counts: np.ndarray, sums: np.ndarray
) -> None:
    """Reject an arm that is the sum of the other `rows`, if its name or position is a total's."""
    largest = int(counts.argmax())
    if len(rows) < 3 or (2 * counts[largest], 2 * sums[largest]) != (counts.sum(), sums.sum()):
        return
    column = layout.columns["arm"]
    names, codes = cells.get_names(column)
    name = names[codes[rows[largest]]]
    choices = [{"exclude": [*layout.options.get("exclude", ()), name]}]
    if re.search(_TOTALS_WORD, name):
        cells.raise_error(int(rows[largest]), column, TOTALS_ROW, choices)
    if largest == len(rows) - 1:
        problem = "looks like a totals row; remove it, or move it up if it is an arm"
        cells.raise_error(int(rows[largest]), column, problem, choices)
    cells.notes.append(f"{name!r} is the sum of the other rows, but was read as an arm.")


def _is_close(total: float, parts_total: float) -> bool:
    return abs(total - parts_total) <= _SUM_TOLERANCE * parts_total
