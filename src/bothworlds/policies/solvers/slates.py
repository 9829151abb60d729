"""Kernels for policies that choose a slate of arms with given inclusion probabilities."""

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import smallest, total
from bothworlds.core.primitives import any_lane, maximum, minimum, where
from bothworlds.core.state import PerArm, Real


@kernel
def select_kth_smallest(column: PerArm, rank: int) -> Real:
    """Return the value of the given `rank`, counted from 1, by bisection on the values."""
    low = high = smallest(column)
    if rank > 1:
        for arm in range(len(column)):
            high = maximum(high, column[arm])
    while any_lane(low < high):
        middle = 0.5 * (low + high)
        middle = where(middle < high, middle, low)
        count, below, above = 0, low, high
        for arm in range(len(column)):
            is_below = column[arm] <= middle
            count += where(is_below, 1, 0)
            below = where(is_below, maximum(below, column[arm]), below)
            above = where(is_below, above, minimum(above, column[arm]))
        low, high = where(count >= rank, low, above), where(count >= rank, below, high)
    return low


@kernel
def solve_weight_scale(min_probability: PerArm, weight: PerArm, slate: int) -> Real:
    """Return the s for which min(min_probability + s weight, 1) sums to `slate`."""
    if slate == 1:
        return (1.0 - total(min_probability)) / total(weight)
    scale = 0.0
    while True:
        remaining_mass, uncapped_weight = float(slate), 1e-300
        for arm in range(len(weight)):
            is_capped = min_probability[arm] + scale * weight[arm] >= 1.0
            remaining_mass -= where(is_capped, 1.0, min_probability[arm])
            uncapped_weight += where(is_capped, 0.0, weight[arm])
        previous, scale = scale, maximum(scale, remaining_mass / uncapped_weight)
        if not any_lane(scale > previous):
            return scale
