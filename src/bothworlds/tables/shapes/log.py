"""Tables with a row per decision (with propensities) or per visitor (a fixed split)."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bothworlds.core.text import format_names, format_option
from bothworlds.tables.column_names import SUMMARY_PATTERN
from bothworlds.tables.shapes import arms
from bothworlds.tables.shapes.cells import TOTALS_ROW, Cells
from bothworlds.tables.shapes.datasets import Log
from bothworlds.tables.shapes.features import read_features, split_feature_columns
from bothworlds.tables.shapes.identifiers import encode_repeated_ids
from bothworlds.tables.shapes.layout import Layout
from bothworlds.tables.shapes.propensities import find_distribution_columns, read_logging_policy

# Columns of an experiment's export and of Vowpal Wabbit's logs, which have no option.
_NUMERIC_EXTRAS = ("reward_low", "reward_high", "removed", "pdrop", "_skipLearn")


def read_logs(layout: Layout, floor: float, target: Any) -> tuple[dict[str, Log], list[str]]:
    """Return each experiment's log, and the notes. `target` is None or a probability per row."""
    cells, extras = _read_cells(layout)
    with ThreadPoolExecutor(1) as pool:  # sorting the ids takes as long as all other columns
        id_fields = pool.submit(_read_ids, cells, layout)
        log = replace(_build_log(cells, layout, extras, floor, target), **id_fields.result())
    is_selected, logs = _select_position(cells, layout), {}
    for name, rows in arms.split_experiments(cells, layout).items():
        if not log.distribution:
            arms.check_spelling(cells, layout, "arm", rows)
        if is_selected is not None:
            rows = np.arange(len(cells))[rows][is_selected[rows]]
        if not len((part := log.take(rows)).played):
            continue
        if name:
            part = part.take_arms(_find_present_arms(part))
        if layout.shape != "log":
            allocation = arms.resolve_allocation(layout, part.arms)
            part = part.apply_allocation(allocation, "allocation" in layout.options)
        logs[name] = part
    return logs, cells.notes


def _read_cells(layout: Layout) -> tuple[Cells, dict[str, int]]:
    source, get_column = layout.source, layout.columns.get
    extras = {name: found[0] for name in _NUMERIC_EXTRAS if (found := source.find_columns(name))}
    if "reward_low" not in extras:  # outside an export, "removed" has another meaning
        extras.pop("removed", None)
    text_context, numeric_context = split_feature_columns(layout)
    outcome_column = layout.columns[layout.get_outcome_role()]  # type: ignore[index]
    cells = Cells(
        source,
        layout.profiles,
        names=[
            *map(get_column, ("arm", "eligible", "position_column", "group", "metric", "by")),
            *text_context,
        ],
        numbers=[
            outcome_column,
            *map(get_column, ("probability", "target_column", "covariate")),
            *extras.values(),
            *numeric_context,
            *(find_distribution_columns(source) if layout.shape == "log" else ()),
        ],
        ids=map(get_column, ("unit", "record")),
        required=[get_column("arm"), outcome_column, get_column("probability")],
    )
    if "_skipLearn" in extras:
        is_skipped = cells.get_numbers(extras["_skipLearn"], default=0) != 0
        cells.keep_rows(~is_skipped, "marked with _skipLearn")
    arms.drop_excluded_rows(cells, layout)
    names, codes = cells.get_names(layout.columns["arm"])
    if re.search(SUMMARY_PATTERN, names[codes[-1]]) and (codes == codes[-1]).sum() == 1:
        cells.raise_error(len(codes) - 1, layout.columns["arm"], TOTALS_ROW)
    return cells, extras


def _build_log(
    cells: Cells, layout: Layout, extras: dict[str, int], floor: float, target: Any
) -> Log:
    columns = layout.columns
    if layout.shape == "log":
        if "allocation" in layout.options:
            raise ValueError(
                f"{format_option('allocation')} is for a fixed split, but {cells.source.name} logs "
                f"propensities in {layout.get_name('probability')!r}; to ignore them, give an "
                f"empty {format_option('probability')}"
            )
        fields = read_logging_policy(cells, layout, floor)
    else:
        names, played = cells.get_names(columns["arm"])
        fields = {
            "arms": names,
            "played": played,
            "probabilities": np.broadcast_to(1.0, len(cells)),
        }
    if "target_column" in columns:
        target = cells.get_numbers(columns["target_column"], 0, 1, "is not a probability")
    if target is not None:
        fields["target_probabilities"] = _validate_target(target, cells)
    if "pdrop" in extras:
        problem = "is not a drop probability: at least 0, below 1"
        pdrop = cells.get_numbers(extras["pdrop"], 0, 1 - 1e-12, problem, default=0)
        if pdrop.any():
            fields["weights"] = 1 / (1 - pdrop)
            cells.notes.append("The log was subsampled, so rows are weighted by 1 / (1 - pdrop).")
    if "removed" in extras:
        removed = np.unique(fields["played"][cells.get_numbers(extras["removed"], default=0) != 0])
        fields["removed_arms"] = [fields["arms"][arm] for arm in removed]
    if "covariate" in columns:
        fields["covariate"] = cells.get_numbers(
            columns["covariate"], default=np.nan, allow_nan=True
        )
    if layout.context:
        fields["context"] = read_features(cells, layout)
    fields["segment_names"], fields["segment_of_row"] = arms.get_segments(cells, layout)
    return Log(**fields, **_read_outcomes(cells, layout, extras))


def _read_outcomes(cells: Cells, layout: Layout, extras: dict[str, int]) -> dict[str, Any]:
    role = layout.get_outcome_role() or ""
    name, bounds = layout.get_name(role), layout.options.get("bounds")
    is_primary = layout.profiles[layout.columns[role]].key == "reward"
    if bounds is None and is_primary and {"reward_low", "reward_high"} <= extras.keys():
        lows, highs = (cells.get_numbers(extras[key]) for key in ("reward_low", "reward_high"))
        bounds = float(lows.min()), float(highs.max())
    low, high = bounds or (-np.inf, np.inf)
    problem = f"is outside the bounds {low:g} to {high:g}; set them with {format_option('bounds')}"
    outcomes = cells.get_numbers(
        layout.columns[role],
        low,
        high,
        problem if bounds else "is not a finite number",
        default=0.0 if layout.options.get("blank_as_zero") else None,
        choices=[{"blank_as_zero": True}],
    )
    has_known_bounds = bounds is not None
    if bounds is None:
        low, high = float(outcomes.min()), float(outcomes.max())
        has_known_bounds = low >= 0 and high <= 1
        margin = 0 if low < high else max(1, abs(low))
        bounds = (0.0, 1.0) if has_known_bounds else (low - margin, high + margin)
    return {
        "outcomes": outcomes,
        "outcome_name": name,
        "losses": role == "loss",
        "bounds": bounds,
        "has_known_bounds": has_known_bounds,
    }


def _read_ids(cells: Cells, layout: Layout) -> dict[str, Any]:
    """Return the codes of repeated visitors and records, and the slate size."""
    unit_of_row, record_of_row = (
        encode_repeated_ids(cells.frame[str(layout.columns[role])])
        if role in layout.columns
        else None
        for role in ("unit", "record")
    )
    slate_size = 1
    if "position_column" in layout.columns:
        positions, position_of_row = cells.get_names(layout.columns["position_column"])
        if cells.source.find_columns("inclusion_probability"):
            slate_size = len(positions)
        elif record_of_row is not None:
            slate_size = min(len(positions), int(np.bincount(record_of_row).max()))
        if record_of_row is not None:
            slots = record_of_row.astype(np.int64) * len(positions) + position_of_row
            record_of_row = encode_repeated_ids(pl.Series(slots))
    return {
        "slate_size": 1 if "position" in layout.options else slate_size,
        "unit_name": layout.get_name("unit"),
        "unit_of_row": unit_of_row,
        "record_name": layout.get_name("record"),
        "record_of_row": record_of_row,
    }


def _select_position(cells: Cells, layout: Layout) -> np.ndarray | None:
    """Return a mask of the rows at `position=`, if it is given."""
    if "position" not in layout.options:
        return None
    if "position_column" not in layout.columns:
        layout.raise_missing("position_column", [])
    column, position = layout.columns["position_column"], str(layout.options["position"])
    if position not in (positions := cells.get_names(column)[0]):
        raise ValueError(
            f"{cells.source.name} has no position {position}; it has {format_names(positions)}"
        )
    return cells.match_names(column, [position])


def _find_present_arms(log: Log) -> list[int]:
    """Return the arms that are played or eligible in some row."""
    present = set(np.unique(log.played).tolist())
    present.update(arm for arm, values in enumerate(log.distribution or ()) if values.any())
    if log.eligible_set_of_row is not None:
        present.update(*(log.eligible_sets[index] for index in np.unique(log.eligible_set_of_row)))
    return sorted(present)


def _validate_target(target: Any, cells: Cells) -> np.ndarray:
    probabilities = np.asarray(target)
    if probabilities.dtype.kind not in "biuf" or probabilities.shape != (len(cells),):
        raise ValueError(
            "the target is 'uniform', an arm, a mapping from arms to probabilities, a column's "
            f"name, or one probability for each of the {len(cells):,} rows"
        )
    if not (is_valid := (probabilities >= 0) & (probabilities <= 1)).all():
        raise ValueError(f"the target's entry for row {is_valid.argmin() + 1} is not a probability")
    return np.ascontiguousarray(probabilities, np.float64)
