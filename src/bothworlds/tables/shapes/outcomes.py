"""Outcome tables, with a row per round and a column per arm."""

import re
from collections import Counter

import numpy as np

from bothworlds.core.text import format_names, format_option
from bothworlds.tables.column_names import ROW_LABELS, SUMMARY_PATTERN, normalize_header
from bothworlds.tables.shapes.cells import TOTALS_ROW, Cells
from bothworlds.tables.shapes.datasets import OutcomeTable
from bothworlds.tables.shapes.layout import Layout
from bothworlds.tables.shapes.profile import ColumnProfile

_CALENDAR_LABELS = ("year", "month", "week", "day", "hour")


def read_outcome_table(layout: Layout) -> tuple[dict[str, OutcomeTable], list[str]]:
    """Read every numeric column as an arm. Dates, text, ids and a row counter label the rounds."""
    source = layout.source
    header_notes = _check_header(layout)
    labels = _find_labels(layout)
    excluded = layout.options.get("exclude", ())
    columns = [p.index for p in layout.profiles if p.index not in labels and p.name not in excluded]
    if not columns:
        raise ValueError(f"{source.name} has no column of numbers; it has {source.format_header()}")
    cells = Cells(source, layout.profiles, names=labels, numbers=columns, required=columns[:1])
    for column in labels:
        cells.check_rows(~cells.match_names(column, SUMMARY_PATTERN), column, TOTALS_ROW)
    low, high = layout.options.get("bounds", (-np.inf, np.inf))
    problem = f"is outside the bounds {low:g} to {high:g}"
    problem = problem if "bounds" in layout.options else "is not a finite number"
    default = 0.0 if layout.options.get("blank_as_zero") else None
    values = np.column_stack(
        [cells.get_numbers(column, low, high, problem, default=default) for column in columns]
    )
    if _has_totals_row(values):
        cells.raise_error(len(values) - 1, columns[0], TOTALS_ROW)
    if names := list(filter(None, map(source.get_column_name, labels))):
        cells.notes.append(f"Not read as arms: {format_names(names)}.")
    return {"": OutcomeTable(_get_arm_names(cells, columns), values)}, header_notes + cells.notes


def _check_header(layout: Layout) -> list[str]:
    """Reject a header of plain numbers, which may be the first round, and return any note."""
    source = layout.source
    names = [profile.name for profile in layout.profiles if profile.name]
    has_word = (re.search(r"[^\W\d_]|^0\d+$", re.sub(r"\d[eE][+-]?\d|\dT\d", "", n)) for n in names)
    if not source.header_row or not layout.profiles[0].name or any(has_word):
        return []
    if names not in ([str(start + arm) for arm in range(len(names))] for start in (0, 1)):
        raise ValueError(
            f"{source.name}, row {source.header_row}: these look like outcomes, not names of arms; "
            "put a row of names above them"
        )
    return [f"Row {source.header_row} was read as the names of the arms."]


def _find_labels(layout: Layout) -> list[int]:
    labels = {p.index for p in layout.profiles if p.get_rank("index") is not None or _is_label(p)}
    labels.update(layout.columns.values())
    for profile in layout.profiles:
        key = normalize_header(profile.name)
        if key in _CALENDAR_LABELS or (profile.index == 0 and key in ROW_LABELS):
            labels.add(profile.index)
        elif profile.index not in labels:
            break
    return sorted(labels)


def _is_label(profile: ColumnProfile) -> bool:
    """Return whether a column holds text or ids, counts the rows, or has no name and no value."""
    if not profile.value_counts:
        return not profile.name
    if not profile.is_numeric or (profile.type == "id" and len(profile.key) > 1):
        return True
    return profile.index == 0 and len(profile.cells) >= 5 and (np.diff(profile.numbers) == 1).all()


def _has_totals_row(values: np.ndarray) -> bool:
    rest, last = values[:-1], values[-1]
    if len(rest) < 3 or not (np.abs(last) > np.abs(rest).max(axis=0)).any():
        return False
    return np.allclose(rest.sum(axis=0), last, rtol=1e-3, atol=0)


def _get_arm_names(cells: Cells, columns: list[int]) -> list[str]:
    source = cells.source
    names = [cells.normalize_name(source.header[column]) for column in columns]
    if "" in names:
        raise ValueError(f"{source.name}: column {columns[names.index('')] + 1} has no name")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"{source.name}: {count} columns are named {name!r}; rename them, or name a column "
            f"that is not an arm with {format_option('index')}"
        )
    return names
