"""Inferring which arms were added or removed, where the data do not say."""

from dataclasses import replace

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.text import format_names
from bothworlds.evaluation.blocks import iterate_eligibility
from bothworlds.evaluation.inference.sums import MAX_OVERLAP_CELLS
from bothworlds.evaluation.kernel_calls import call_kernel
from bothworlds.tables import Log

MIN_MISSED_PLAYS = 20  # an absence this long has probability e^-20 while the arm is eligible


def infer_eligibility(log: Log) -> tuple[Log, list[str]]:
    """Fill in `removed_arms` and, for a log with only played propensities, `eligible_sets`."""
    if log.allocation is not None or len(log.arms) ** 2 > MAX_OVERLAP_CELLS:
        return log, []
    row_count, notes = len(log.played), []
    if log.distribution or log.eligible_sets:
        is_removed = _detect_trailing_ineligibility(log)
    else:
        starts, stops = _find_active_ranges(log)
        is_removed = stops < row_count
        if (is_partial := is_removed | (starts > 0)).any():
            edges = np.unique([*starts, *stops, 0, row_count])
            sets = [np.flatnonzero((starts <= row) & (row < stops)).tolist() for row in edges[:-1]]
            set_of_row = np.repeat(np.arange(len(sets), dtype=np.int32), np.diff(edges))
            log = replace(log, eligible_sets=sets, eligible_set_of_row=set_of_row)
            names = format_names([log.arms[arm] for arm in np.flatnonzero(is_partial)])
            notes.append(
                f"Arms that occur in only part of the log count as added or removed: {names}."
            )
    removed = dict.fromkeys([*log.removed_arms, *(log.arms[i] for i in np.flatnonzero(is_removed))])
    if removed:
        notes.append(f"Removed arms cannot win: {format_names(list(removed))}.")
    return replace(log, removed_arms=list(removed)), notes


def _detect_trailing_ineligibility(log: Log) -> np.ndarray:
    """Return which arms stop being eligible for far longer than their masks would explain."""
    if all(eligible.all() for *_, eligible in iterate_eligibility(log.take(slice(-1, None)))):
        return np.zeros(len(log.arms), bool)
    offset, counts, stops, longest_gaps = 0, *np.zeros((3, len(log.arms)), int)
    for block, _, eligible in iterate_eligibility(log):
        for arm in np.flatnonzero(eligible.any(axis=0)):
            rows = offset + np.flatnonzero(eligible[:, arm])
            gaps = np.diff(rows, prepend=stops[arm] - 1 if counts[arm] else rows[0])
            longest_gaps[arm] = max(longest_gaps[arm], gaps.max())
            counts[arm], stops[arm] = counts[arm] + len(rows), rows[-1] + 1
        offset += len(block.played)
    return offset - stops >= MIN_MISSED_PLAYS * np.maximum(longest_gaps, 1)


def _find_active_ranges(log: Log) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row in which each arm was eligible, and the row after its last."""
    row_count = len(log.played)
    first, last, longest_gap = np.full((3, len(log.arms)), -1)
    call_kernel(find_play_ranges, log.played.astype(np.int32, copy=False), first, last, longest_gap)

    def detect_absence(gap: np.ndarray, edge: np.ndarray) -> np.ndarray:
        # A gap between an arm's own plays shows that the file is not sorted by arm.
        is_unusual = (longest_gap > 1) & (gap > 3 * longest_gap)
        return is_unusual & (gap * log.probabilities[edge] > MIN_MISSED_PLAYS)

    # An arm whose propensity had already decayed was not removed; the policy stopped playing it.
    had_traffic = log.probabilities[last] * len(log.arms) > 0.2
    return (
        np.where(detect_absence(first, first), first, 0),
        np.where(detect_absence(row_count - 1 - last, last) & had_traffic, last + 1, row_count),
    )


@kernel
def find_play_ranges(
    played: np.ndarray, first: np.ndarray, last: np.ndarray, longest_gap: np.ndarray
) -> None:
    """Fill in each arm's first and last row, and the longest distance between two of its rows."""
    for row in range(len(played)):
        arm = played[row]
        if last[arm] < 0:
            first[arm] = row
        else:
            longest_gap[arm] = max(longest_gap[arm], row - last[arm])
        last[arm] = row
