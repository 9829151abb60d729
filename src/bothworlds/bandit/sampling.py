"""Drawing many arms at once."""

import numpy as np
from numpy.typing import ArrayLike

from bothworlds.core.compilation import kernel
from bothworlds.core.random import RandomStream, derive_run_keys, resolve_seed, uniform
from bothworlds.core.state import Floats, Integers, compile_for_python


def draw_arms(
    distribution: ArrayLike, count: int, slate: int = 1, seed: int | None = None
) -> np.ndarray:
    """Return arm indices of shape (count, slate).

    `distribution` holds inclusion probabilities: one row for all draws, or one for each draw.
    """
    key = int(derive_run_keys(resolve_seed(seed), 0, RandomStream.CHOICES))
    return draw_with_key(np.asarray(distribution, np.float64), count, slate, key, 0)


def draw_with_key(
    distribution: np.ndarray, count: int, slate: int, key: int, first_serial: int
) -> np.ndarray:
    """Return the arms that `select_arm` gives for the serials from `first_serial` on."""
    rows = np.atleast_2d(distribution)
    if len(rows) not in (1, count) or (np.count_nonzero(rows, axis=1) < slate).any():
        raise ValueError(f"expected 1 or {count} rows, each with {slate} nonzero probabilities")
    offsets = np.zeros(rows.shape)
    np.cumsum(rows[:, :-1], axis=1, out=offsets[:, 1:])
    arms = np.empty((count, slate), np.int64)
    search = compile_for_python(_search_offsets, nogil=True)
    search(rows.ravel(), offsets.ravel(), rows.shape[1], key, first_serial, slate, arms.ravel())
    return arms


@kernel
def _search_offsets(
    probabilities: Floats,
    offsets: Floats,
    arm_count: int,
    key: int,
    first_serial: int,
    slate: int,
    arms: Integers,
) -> None:
    row_start, row_stride = 0, arm_count if len(offsets) > arm_count else 0
    for start in range(0, len(arms), slate):
        variate = uniform(key, first_serial + start)
        # A random rotation puts each arm in each position with 1 / slate of its probability.
        rotation = int(uniform(key, first_serial + start + 1) * slate) if slate > 1 else 0
        for step in range(slate):
            index, length = row_start, arm_count
            while length > 1:
                half = length >> 1
                index += half * (offsets[index + half] <= variate + step)
                length -= half
            while probabilities[index] == 0.0:  # only if rounding leaves the sum below the variate
                index -= 1
            position = step + rotation
            arms[start + position - slate * (position >= slate)] = index - row_start
        row_start += row_stride
