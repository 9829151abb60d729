"""A sum tree, which samples in proportion to weights and updates one in logarithmic time.

`weights` holds the leaves. `sums` holds the higher levels, lowest first, and ends with the root.
Each node is summed again from its children, so no rounding error accumulates. These kernels handle
one run at a time.
"""

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import sum_range
from bothworlds.core.state import Scratch

SHIFT = 4
FAN_OUT = 1 << SHIFT


@kernel
def count_nodes(leaf_count: int, level: int) -> int:
    """Return the number of nodes at `level`, where the leaves are level 0."""
    return ((leaf_count - 1) >> SHIFT * level) + 1


@kernel
def update_sums(weights: Scratch, sums: Scratch, first: int, last: int) -> float:
    """Recompute the ancestors of the leaves from `first` to `last`, and return the root."""
    children, child_start, start, level = weights, 0, 0, 0
    while count_nodes(len(weights), level) > 1:
        child_count = count_nodes(len(weights), level)
        first, last, level = first >> SHIFT, last >> SHIFT, level + 1
        for node in range(first, last + 1):
            low, high = node * FAN_OUT, min((node + 1) * FAN_OUT, child_count)
            sums[start + node] = sum_range(children, child_start + low, child_start + high)
        children, child_start, start = sums, start, start + count_nodes(len(weights), level)
    return children[child_start]


@kernel
def find_leaf(
    weights: Scratch, sums: Scratch, scale: float, offset: float, point: float
) -> tuple[int, float]:
    """Return the leaf whose interval contains `point`, and the distance from its start.

    The length of an interval is scale weight + offset.
    """
    level, start = 0, -len(weights)
    while count_nodes(len(weights), level) > 1:
        start, level = start + count_nodes(len(weights), level), level + 1
    node = 0
    while level:
        level -= 1
        node_count = count_nodes(len(weights), level)
        start -= node_count
        node *= FAN_OUT
        for _ in range(min(FAN_OUT, node_count - node) - 1):
            weight = sums[start + node] if level else weights[node]
            mass = scale * weight + offset * (1 << SHIFT * level)
            if point < mass:
                break
            point, node = point - mass, node + 1
    return node, point
