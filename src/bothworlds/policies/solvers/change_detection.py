"""The Bernoulli generalised likelihood ratio (GLR) test for a change of mean, computed online.

With S_s the sum of an arm's first s outcomes, the statistic is the maximum over s < n of
s kl(S_s / s, S_n / n) + (n - s) kl((S_n - S_s) / (n - s), S_n / n). That is convex in (s, S_s), so
its maximum lies on a vertex of the points' convex hull. For i.i.d. outcomes the upper hull has
about ln n vertices, and the lower hull is the upper hull of the complementary outcomes.
"""

from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import log
from bothworlds.core.primitives import any_lane, maximum, minimum, truncate, where
from bothworlds.core.rings import locate_ring_entry
from bothworlds.core.state import Index, Real

HULL_CAPACITY = 32  # vertices; dropping the oldest beyond this can only lower the statistic


@kernel
def extend_hull(
    state: Any, hull: tuple[Any, ...], arm: Index, count: Real, outcome_sum: Real, threshold: Real
) -> Any:
    """Add the point (count, outcome_sum), and return whether a vertex reaches `threshold`.

    `hull` is a stack for each arm: rings of the vertices' counts and sums, then each stack's end
    position and size. The origin is an implicit vertex.
    """
    counts, sums, ends, sizes = hull
    end, size = truncate(ends[arm]) + HULL_CAPACITY, truncate(sizes[arm])
    while True:
        last = locate_ring_entry(state, counts, arm, end - 1)
        previous = locate_ring_entry(state, counts, arm, end - 2)
        x, y = where(size > 1, counts[previous], 0.0), where(size > 1, sums[previous], 0.0)
        is_below = (sums[last] - y) * (count - x) <= (outcome_sum - y) * (counts[last] - x)
        pop_count = where(is_below & (size > 0), 1, 0)
        if not any_lane(pop_count > 0):
            break
        end, size = end - pop_count, size - pop_count
    mean, depth, is_detected = outcome_sum / count, 0, count < 0.0
    while any_lane(depth < size):
        vertex = locate_ring_entry(state, counts, arm, where(depth < size, end - 1 - depth, 0))
        x, y = counts[vertex], sums[vertex]
        # The chi-squared divergence bounds kl from above, and needs no logarithm.
        limit = threshold * x * (count - x) * mean * (1.0 - mean)
        is_candidate = (depth < size) & ((y - x * mean) * (y - x * mean) * count > limit)
        if any_lane(is_candidate):
            gain = _maximise_likelihood(x, y) + _maximise_likelihood(count - x, outcome_sum - y)
            gain -= _maximise_likelihood(count, outcome_sum)
            is_detected |= is_candidate & (gain >= threshold)
        depth += 1
    vertex = locate_ring_entry(state, counts, arm, end)
    counts[vertex], sums[vertex] = count, outcome_sum
    ends[arm], sizes[arm] = (end + 1) % HULL_CAPACITY, minimum(size + 1, HULL_CAPACITY)
    return is_detected


@kernel
def _maximise_likelihood(count: Real, outcome_sum: Real) -> Real:
    """Return the Bernoulli log-likelihood of `count` outcomes at their own mean."""
    successes, failures = maximum(outcome_sum, 0.0), maximum(count - outcome_sum, 0.0)
    return successes * log(successes) + failures * log(failures) - count * log(count)
