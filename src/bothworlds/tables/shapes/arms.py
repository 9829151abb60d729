"""Arm names, experiment names and the planned allocation, which all shapes share."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bothworlds.core.text import format_names, format_option
from bothworlds.core.validation import number_in
from bothworlds.tables.column_names import CONTROL_PATTERN, UNASSIGNED_PATTERN
from bothworlds.tables.formats.source import UNCALCULATED_FORMULA
from bothworlds.tables.shapes.cells import Cells
from bothworlds.tables.shapes.datasets import group_rows
from bothworlds.tables.shapes.layout import Layout
from bothworlds.tables.shapes.options import AmbiguityError

MAX_ARMS = 100_000
BLANK_LABEL = "(blank)"
_MAX_MISSPELLED_FRACTION = 0.01
_MAX_NOTES = 20
_IGNORED_IN_SPELLING = re.compile(r"\x1b\[[0-9;]*m|[\s\0-\x1f]|\.0?$")


def drop_excluded_rows(cells: Cells, layout: Layout, *, require_arm: bool = True) -> None:
    """Skip the rows of `exclude=` and of unassigned traffic, and reject rows without an arm."""
    excluded = list(layout.options.get("exclude", ()))
    unmatched = set(excluded)
    for role in (role for role in ("arm", "group", "metric", "by") if role in layout.columns):
        column = layout.columns[role]
        if names := [name for name in cells.get_names(column)[0] if name in excluded]:
            note = f"whose {layout.get_name(role)!r} is {format_names(names)}"
            cells.keep_rows(~cells.match_names(column, names), note)
            unmatched.difference_update(names)
        if role in ("group", "metric"):
            check_spelling(cells, layout, role)
    if unmatched := unmatched - layout.arm_columns.keys():
        raise ValueError(
            f"{format_option('exclude')} names {format_names(sorted(unmatched))}, which is no arm, "
            f"segment or experiment of {cells.source.name}"
        )
    if layout.arm_columns:
        return
    column = layout.columns["arm"]
    if layout.shape != "log":
        names = [name for name in cells.get_names(column)[0] if re.search(UNASSIGNED_PATTERN, name)]
        if names:
            note = f"of traffic without an arm, {format_names(names)}"
            cells.keep_rows(~cells.match_names(column, names), note)
    names = cells.get_names(column)[0]
    if len(names) > MAX_ARMS:
        raise ValueError(
            f"{cells.source.name} has over {MAX_ARMS:,} arms; is {layout.get_name('arm')!r} the "
            "arm column?"
        )
    if invalid := {UNCALCULATED_FORMULA, *[""] * require_arm}.intersection(names):
        is_valid = ~cells.match_names(column, list(invalid))
        cells.check_rows(is_valid, column, "is not a name", [{"exclude": [*excluded, ""]}])


def encode_experiments(cells: Cells, layout: Layout) -> tuple[list[str], np.ndarray]:
    """Return the name of each combination of experiment and metric, and each row's index."""
    labels, codes = [""], np.broadcast_to(np.int64(0), len(cells))
    for role in ("group", "metric"):
        if role not in layout.columns:
            continue
        names, role_codes = cells.get_names(layout.columns[role])
        if len(names) > 1:
            prefix = "metric " if role == "metric" and all(map(str.isdigit, names)) else ""
            names = [prefix + (name or BLANK_LABEL) for name in names]
            pairs, codes = np.unique(codes * len(names) + role_codes, return_inverse=True)
            parts = ((labels[pair // len(names)], names[pair % len(names)]) for pair in pairs)
            labels = [" / ".join(filter(None, part)) for part in parts]
    return labels, codes


def split_experiments(cells: Cells, layout: Layout) -> dict[str, np.ndarray | slice]:
    """Return the rows of each experiment, or all rows under "" if there is only one."""
    labels, codes = encode_experiments(cells, layout)
    if len(labels) == 1:
        return {"": slice(None)}
    return {labels[code]: rows for code, rows in group_rows(codes).items()}


def get_segments(cells: Cells, layout: Layout) -> tuple[list[str], np.ndarray | None]:
    """Return the segment names of `by=` and each row's index among them."""
    if "by" not in layout.columns:
        return [], None
    names, codes = cells.get_names(layout.columns["by"])
    return [name or BLANK_LABEL for name in names], codes


def check_spelling(
    cells: Cells, layout: Layout, role: str, rows: np.ndarray | slice = slice(None)
) -> None:
    """Reject a rare name that differs from a frequent one only by case or one extra character."""
    column = layout.columns[role]
    names, codes = cells.get_names(column)
    present = range(len(names)) if isinstance(rows, slice) else np.unique(codes[rows]).tolist()
    similar: dict[str, list[int]] = {}
    for code in present:
        key = unicodedata.normalize("NFKC", names[code])
        if cells.source.encoding == "Windows-1252":
            key = names[code].encode("ascii", "ignore").decode()
        similar.setdefault(_IGNORED_IN_SPELLING.sub("", key).casefold(), []).append(code)
    groups = [group for group in similar.values() if len(group) > 1]
    row_counts = np.bincount(codes[rows]) if groups else np.empty(0)
    for group in groups:
        rare, *_, frequent = sorted(group, key=row_counts.__getitem__)
        limit = max(1, _MAX_MISSPELLED_FRACTION * row_counts[frequent])
        if row_counts[rare] <= limit < row_counts[frequent]:
            cells.raise_error(
                int(np.arange(len(codes))[rows][(codes[rows] == rare).argmax()]),
                column,
                f"looks like a misspelling of {names[frequent]!r}, by letter case or an extra "
                f"character; correct it, or skip it with {format_option('exclude')}",
                [{"exclude": [*layout.options.get("exclude", ()), names[rare]]}],
            )
        note = f"{names[rare]!r} and {names[frequent]!r} are similar, but were kept separate."
        if len(cells.notes) < _MAX_NOTES and note not in cells.notes:
            cells.notes.append(note)


def resolve_allocation(layout: Layout, arms: list[str]) -> np.ndarray:
    """Return the planned fraction of traffic of each arm: even, unless `allocation=` is given."""
    if "allocation" not in layout.options:
        return np.full(len(arms), 1 / len(arms))
    weights = _parse_allocation(layout.options["allocation"], arms)
    if missing := [arm for arm in arms if arm not in weights]:
        raise AmbiguityError(
            f"{format_option('allocation')} has no weight for {format_names(missing)}; it names "
            f"{format_names(list(weights))}",
            [{"exclude": [*layout.options.get("exclude", ()), *missing]}] * (len(missing) < 10),
        )
    values = np.array(
        [number_in(f"the allocation of {arm!r}", weights[arm], 0, ends="(]") for arm in arms]
    )
    return values / values.sum()


def _parse_allocation(allocation: Any, arms: list[str]) -> Mapping[str, Any]:
    if isinstance(allocation, str):
        parts = re.split("," if "=" in allocation else "[,/:]", allocation)
        pairs = [part.rpartition("=") for part in parts]
        try:
            values = [float(value.strip().removesuffix("%")) for _, _, value in pairs]
        except ValueError:
            values = []
        names = [name.strip() for name, _, _ in pairs]
        if values:
            allocation = dict(zip(names, values, strict=True)) if all(names) else values
    if isinstance(allocation, Mapping):
        return {str(arm): weight for arm, weight in allocation.items()}
    is_list = isinstance(allocation, Sequence | np.ndarray) and not isinstance(allocation, str)
    if not is_list or len(allocation) != len(arms):
        raise ValueError(
            f"{format_option('allocation')} needs a weight for each of the arms "
            f"{format_names(arms)}, as in {arms[0]}=90,{arms[-1]}=10, not {allocation!r:.80}"
        )
    is_control = re.compile(rf"{CONTROL_PATTERN}|^old\b").search
    ordered = sorted(arms, key=lambda arm: (not is_control(arm), arm.casefold()))
    return dict(zip(ordered, allocation, strict=True))
