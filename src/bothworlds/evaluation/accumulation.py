"""Adding validated rows to `Sums`."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.evaluation.inference.sums import (
    ELIGIBLE_ROWS,
    EXPECTED_PLAYS,
    EXPECTED_WW,
    EXPECTED_WWW,
    MAX_OVERLAP_CELLS,
    PLAYS,
    SUM_COUNT,
    WW,
    WWY,
    WWYY,
    WY,
    YY,
    Sums,
    W,
    Y,
    detect_varying_propensity,
)
from bothworlds.evaluation.kernel_calls import call_kernel

ORIGIN_SAMPLE_SIZE = 1000
MIN_PROPENSITY = 1e-4  # in expected sums, so that one extreme row does not hide the others


def register_arms(sums: Sums, arms: Sequence[str]) -> np.ndarray:
    """Return the index of each name, after adding new ones. Existing arrays are not mutated."""
    index_of = {arm: index for index, arm in enumerate(sums.arms)}
    indices = np.array([index_of.setdefault(arm, len(index_of)) for arm in arms], np.int32)
    if new_arms := range(len(sums.arms), len(index_of)):
        padding = (0, len(new_arms)), (0, 0)
        sums.arms, sums.totals = list(index_of), np.pad(sums.totals, padding)
        if sums.overlaps is not None:
            sums.overlaps = {arm: np.pad(old, padding) for arm, old in sums.overlaps.items()}
        if sums.row_count:
            _start_overlaps(sums, new_arms, np.zeros_like(sums.totals))
    return indices


def _start_overlaps(sums: Sums, arms: Sequence[int], initial: np.ndarray) -> None:
    """Begin separate sums for those `arms` that were eligible in every row until now."""
    if sums.overlaps is None or len({*sums.overlaps, *arms}) * len(sums.arms) > MAX_OVERLAP_CELLS:
        sums.overlaps = None
    else:
        sums.overlaps |= {arm: initial.copy() for arm in arms if arm not in sums.overlaps}


def update_range(sums: Sums, low: float, high: float, nonzero_count: int, is_binary: bool) -> None:
    """Record the range of a batch's outcomes, before the batch is merged."""
    if sums.row_count:
        low, high = min(low, sums.minimum), max(high, sums.maximum)
    sums.minimum, sums.maximum = float(low), float(high)
    sums.nonzero_count += nonzero_count
    sums.is_binary &= is_binary


def merge_batch(
    sums: Sums, batch: np.ndarray, always_eligible: np.ndarray, partial: Mapping[int, np.ndarray]
) -> None:
    """Add a batch's totals.

    Args:
        sums: The sums to update.
        batch: The batch's totals.
        always_eligible: For each arm, whether it was eligible in every row of the batch.
        partial: For each arm that was eligible in only some rows, the totals of those rows.
    """
    _start_overlaps(sums, np.flatnonzero(~always_eligible).tolist(), sums.totals)
    for arm, overlap in (sums.overlaps or {}).items():
        overlap += batch if always_eligible[arm] else partial.get(arm, 0)
    sums.totals += batch


def add_rows(
    sums: Sums,
    arms: Sequence[str],
    played: np.ndarray,
    propensities: np.ndarray,
    outcomes: np.ndarray,
    distribution: np.ndarray | None = None,
    eligible: np.ndarray | None = None,
) -> None:
    """Add rows as `ArmTally.add` does, without validation.

    `eligible` is a Boolean matrix shaped like `distribution`, for logs that have no distribution.
    """
    indices, row_count = register_arms(sums, arms), len(played)
    if not row_count:
        return
    if not sums.row_count:
        sample = outcomes[:ORIGIN_SAMPLE_SIZE]
        sums.origin = float(np.clip(0, sample.min(), sample.max()))
    if eligible is None:
        eligible = np.ones((1, len(arms)), bool) if distribution is None else distribution > 0
    rows_per_entry = row_count / len(eligible)
    played = played.astype(np.int32, copy=False)

    def sum_rows(selected: np.ndarray | slice) -> tuple[np.ndarray, tuple[float, float, int, bool]]:
        batch = np.zeros((len(sums.arms), SUM_COUNT))
        columns = played[selected], propensities[selected], outcomes[selected]
        outcome_range = call_kernel(accumulate_rows, *columns, sums.origin, indices, batch)
        batch[indices, ELIGIBLE_ROWS] = eligible[selected].sum(axis=0) * rows_per_entry
        batch[:, EXPECTED_WW] = batch[:, WW]
        known = None if distribution is None else distribution[selected]
        if known is None and len(arms) == 2 and detect_varying_propensity(batch).any():
            own, propensity = columns[0][:, None], columns[1][:, None]
            known = np.where(own == [0, 1], propensity, 1 - propensity)
        if known is not None:
            inverse = eligible[selected] / np.maximum(known, MIN_PROPENSITY)
            repeats = len(columns[0]) / len(inverse)
            batch[indices, EXPECTED_WW] = np.einsum("ij->j", inverse) * repeats
            batch[indices, EXPECTED_WWW] = np.einsum("ij,ij->j", inverse, inverse) * repeats
        return batch, outcome_range

    batch, outcome_range = sum_rows(slice(None))
    update_range(sums, *outcome_range)
    sums.has_distribution &= distribution is not None
    if distribution is not None:
        batch[indices, EXPECTED_PLAYS] = distribution.sum(axis=0) * (row_count / len(distribution))
    eligible_rows = batch[:, ELIGIBLE_ROWS]
    columns = np.flatnonzero((eligible_rows[indices] > 0) & (eligible_rows[indices] < row_count))
    is_tracked = sums.overlaps is not None and len(columns) * len(sums.arms) <= MAX_OVERLAP_CELLS
    partial = {int(indices[c]): sum_rows(eligible[:, c])[0] for c in columns if is_tracked}
    merge_batch(sums, batch, eligible_rows == row_count, partial)


@kernel
def accumulate_rows(
    played: np.ndarray,
    propensities: np.ndarray,
    outcomes: np.ndarray,
    origin: float,
    indices: np.ndarray,
    totals: np.ndarray,
) -> tuple[float, float, int, bool]:
    """Add to `totals`; return the outcomes' range, their nonzero count and whether they are 0/1."""
    low, high, nonzero_count, one_count = math.inf, -math.inf, 0, 0
    for row in range(len(played)):
        outcome, weight, arm = outcomes[row], 1 / propensities[row], indices[played[row]]
        low, high = min(low, outcome), max(high, outcome)
        nonzero_count += outcome != 0
        one_count += outcome == 1
        shifted = outcome - origin
        weighted = weight * shifted
        totals[arm, PLAYS] += 1
        totals[arm, Y] += shifted
        totals[arm, YY] += shifted * shifted
        totals[arm, W] += weight
        totals[arm, WY] += weighted
        totals[arm, WW] += weight * weight
        totals[arm, WWY] += weight * weighted
        totals[arm, WWYY] += weighted * weighted
        totals[arm, EXPECTED_WWW] += weight * weight * weight
    return low, high, nonzero_count, nonzero_count == one_count
