"""Iteration over a log in blocks that fit the processor's cache."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from bothworlds.tables import Log

BLOCK_CELLS = 2**17
MIN_BLOCK_ROWS = 1024
SUM_TOLERANCE = 0.011  # for probabilities that were rounded before they were saved
ROUNDING_PER_ARM = 0.005


def iterate_blocks(log: Log) -> Iterator[tuple[Log, np.ndarray | None]]:
    """Yield consecutive rows, with their rows x arms distribution if it is logged."""
    size = BLOCK_CELLS
    if log.distribution or log.eligible_sets:
        size = max(BLOCK_CELLS // len(log.arms), MIN_BLOCK_ROWS)
    for start in range(0, len(log.played), size):
        block = log.take(slice(start, start + size))
        yield block, np.column_stack(block.distribution) if block.distribution else None


def iterate_eligibility(log: Log) -> Iterator[tuple[Log, np.ndarray | None, np.ndarray]]:
    """As `iterate_blocks`, with a Boolean rows x arms matrix, or one row that applies to all."""
    if log.eligible_sets:
        from scipy.sparse import csr_array

        starts, members = flatten_eligible_sets(log)
        shape = len(log.eligible_sets), len(log.arms)
        membership = csr_array((np.ones(len(members), bool), members, starts), shape)
    for block, distribution in iterate_blocks(log):
        if distribution is not None:
            yield block, distribution, distribution > 0
        elif log.eligible_sets:
            yield block, None, membership[block.eligible_set_of_row].toarray()
        else:
            yield block, None, np.ones((1, len(log.arms)), bool)


def find_common_rows(log: Log, arms: ArrayLike) -> np.ndarray:
    """Return, for each row, whether all the arms at these indices were eligible."""
    return np.concatenate([
        np.broadcast_to(eligible[:, np.asarray(arms)].all(axis=1), block.played.shape)
        for block, _, eligible in iterate_eligibility(log)
    ])  # fmt: skip


def flatten_eligible_sets(log: Log) -> tuple[np.ndarray, np.ndarray]:
    """Return each eligible set's offset, and the concatenated arm indices."""
    members = np.array([arm for arms in log.eligible_sets for arm in arms], np.int64)
    return np.cumsum([0, *map(len, log.eligible_sets)]), members


def find_fixed_split(log: Log) -> np.ndarray | None:
    """Return each arm's propensity, if none ever changed and together they add up to 1."""
    if log.allocation is not None:
        return log.allocation
    split = np.zeros(len(log.arms))
    for block, _ in iterate_blocks(log):
        if not np.array_equal(split.take(block.played), block.probabilities):
            known = split.copy()
            split[block.played] = block.probabilities
            split = np.where(known > 0, known, split)
            if np.abs(split.take(block.played) - block.probabilities).max() > 1e-9:
                return None
    return split if split.all() and is_normalised(split) else None


def is_normalised(probabilities: np.ndarray) -> bool:
    """Return whether they add up to 1, allowing for rounding to two decimals."""
    is_rounded = np.allclose(probabilities, probabilities.round(2))
    tolerance = min(ROUNDING_PER_ARM * len(probabilities), 0.05) * is_rounded
    return bool(abs(probabilities.sum() - 1) <= max(tolerance, SUM_TOLERANCE))
