"""Reducing a log to one row per unit of randomisation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from bothworlds.core.text import format_names
from bothworlds.evaluation.inference.checks import Check
from bothworlds.evaluation.inference.sums import divide_or_zero
from bothworlds.tables import Log

MAX_SPURIOUS_FRACTION = 0.05
MAX_SPURIOUS_ROWS = 100
PREFIX_ROWS = 2**16
MIN_REPEATED_ROWS = 20  # to infer that each row was randomised on its own


def prepare_log(
    log: Log, protected_arms: Sequence[str] = (), is_unit_stated: bool = False
) -> tuple[Log, list[Check], list[str]]:
    """Return a row per unit of randomisation, with the checks and notes that arose."""
    log, duplicate_checks = drop_duplicates(apply_sampling_weights(log))
    log, arm_notes = _drop_spurious_arms(log, protected_arms)
    log, unit_checks, unit_notes = aggregate_units(log, is_unit_stated)
    return log, duplicate_checks + unit_checks, arm_notes + unit_notes


def _drop_spurious_arms(log: Log, protected: Sequence[str]) -> tuple[Log, list[str]]:
    """Drop arms, other than `protected`, with far fewer rows than a fixed split gives them."""
    if log.distribution or log.eligible_sets or log.is_allocation_stated:
        return log, []
    if np.bincount(log.played[:PREFIX_ROWS], minlength=len(log.arms)).min() > MAX_SPURIOUS_ROWS:
        return log, []
    plays = np.bincount(log.played, minlength=len(log.arms))
    weights = np.bincount(log.played, 1 / log.probabilities, len(log.arms))
    is_spurious = (plays <= MAX_SPURIOUS_ROWS) & (weights < MAX_SPURIOUS_FRACTION * len(log.played))
    is_spurious &= ~np.isin(log.arms, protected)
    if not is_spurious.any() or (~is_spurious).sum() < 2:
        return log, []
    # An adaptive policy can also play an arm rarely, but then the other arms' propensities vary.
    is_kept = ~is_spurious[log.played]
    if not np.allclose(
        log.probabilities[is_kept], divide_or_zero(plays, weights)[log.played[is_kept]]
    ):
        return log, []
    names = [log.arms[arm] for arm in np.flatnonzero(is_spurious)]
    note = (
        f"Left out {format_names(names)}: {plays[is_spurious].sum():,} of {len(log.played):,} rows "
        "are too few for an arm of this split."
    )
    return log.select_arms([log.arms[arm] for arm in np.flatnonzero(~is_spurious)]), [note]


def apply_sampling_weights(log: Log) -> Log:
    """Fold a subsampled log's row weights into its propensities."""
    if log.weights is None:
        return log
    probabilities = log.probabilities * log.weights.mean() / log.weights
    return replace(log, probabilities=probabilities, distribution=None)


def drop_duplicates(log: Log) -> tuple[Log, list[Check]]:
    """Keep the first of the rows that have the same id, arm and outcome."""
    if log.record_of_row is None:
        return log, []
    rows = pl.DataFrame({"id": log.record_of_row, "arm": log.played, "outcome": log.outcomes})
    is_first = rows.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
    count, name = int((~is_first).sum()), log.record_name
    log = log.take(is_first)
    if log.unit_of_row is None:  # rows that share an id and differ are parts of one decision
        log = replace(log, unit_name=name, unit_of_row=log.record_of_row)
    text = f"{count:,} duplicate rows repeat an earlier {name!r}, and are left out."
    return log, [Check("duplicate_ids", False, count, text)] if count else []


def aggregate_units(log: Log, is_unit_stated: bool) -> tuple[Log, list[Check], list[str]]:
    """Return a row per visitor, without visitors in several arms; and the checks and notes."""
    if log.unit_of_row is None or log.slate_size > 1:
        return log, [], []
    units, row_count, name = log.unit_of_row, len(log.played), log.unit_name
    first_row = np.full(units.max() + 1, row_count)
    np.minimum.at(first_row, units, np.arange(row_count))
    first_rows = np.sort(first_row[first_row < row_count])
    if len(first_rows) == row_count:
        return log, [], []
    first_arm = log.played[first_row[units]]
    is_mixed = np.bincount(units, log.played != first_arm) > 0
    mixed_count = int(is_mixed.sum())
    text = f"{mixed_count:,} of {len(first_rows):,} visitors ({name!r}) appear in several arms"
    if not is_unit_stated and _is_randomised_per_row(log, first_arm, first_rows):
        text += ", as if each row was randomised on its own, so the row is the unit."
        return log, [Check("multiple_arms", False, mixed_count, text)], []
    if mixed_count == len(first_rows):
        raise ValueError(f"all {text.partition(' of ')[2]}, so {name!r} cannot be the unit")

    kept_rows = first_rows[~is_mixed[units[first_rows]]]
    totals = np.bincount(units, log.outcomes)[units[kept_rows]]
    visitors = replace(log.take(kept_rows), unit_of_row=None, outcomes=totals)
    if log.bounds == (0, 1) and np.isin(log.outcomes, (0, 1)).all():
        visitors, rule = replace(visitors, outcomes=totals.clip(0, 1)), "is 1 if any of its rows is"
    else:
        bounds = float(totals.min()), float(totals.max())
        visitors = replace(visitors, bounds=bounds, has_known_bounds=False)
        rule = "is the sum of its rows"
    note = (
        f"Visitors repeat, so {name!r} is the unit: {row_count:,} rows are {len(first_rows):,} "
        f"visitors, and a visitor's {log.outcome_name!r} {rule}."
    )
    text = f"{text}, and are left out." if mixed_count else "Each visitor stayed in one arm."
    return visitors, [Check("multiple_arms", not mixed_count, mixed_count, text)], [note]


def _is_randomised_per_row(log: Log, first_arm: np.ndarray, first_rows: np.ndarray) -> bool:
    """Return whether visitors keep their first arm about as often as chance predicts."""
    repeat_count = len(first_arm) - len(first_rows)
    chance = (np.bincount(log.played) / len(first_arm))[np.delete(first_arm, first_rows)]
    same_count, expected = (log.played == first_arm).sum() - len(first_rows), chance.sum()
    margin = 3 * np.sqrt(chance @ (1 - chance)) + 0.05 * repeat_count
    is_plausible = expected - margin <= same_count < (expected + repeat_count) / 2
    return bool(repeat_count >= MIN_REPEATED_ROWS and is_plausible)
