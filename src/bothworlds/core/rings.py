"""Kernels for ring buffers: the `Ring`, `ArmRing` and `PerArmRing` fields of a state.

Only `learn` may read a ring, since a masked `distribute` sees renumbered arms.
"""

from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.state import Index, PerArmRing, Ring


@kernel
def push_ring(ring: Ring, count: Index, value: Any) -> Any:
    """Store `value` after `count` earlier values, and return the value that it evicts.

    Until the ring is full, that is 0, or -1 in an `ArmRing`.

    Args:
        ring: A `Ring` or `ArmRing` field.
        count: The number of earlier values, such as `state.rounds`.
        value: The value to store.

    Returns:
        The evicted value.

    Examples:
        >>> import numpy as np
        >>> from bothworlds import kit
        >>> float(kit.push_ring(np.array([5.0, 6.0]), 2, 7.0))
        5.0
    """
    index = count % len(ring)
    evicted = ring[index]
    ring[index] = value
    return evicted


@kernel
def locate_ring_entry(state: Any, ring: PerArmRing, arm: Index, count: Index) -> Index:
    """Return the index in `ring` of the value that `arm` stores after `count` earlier values.

    Args:
        state: The policy's state.
        ring: A `PerArmRing` field.
        arm: The arm.
        count: The number of the arm's earlier values.

    Returns:
        An index into `ring`.

    Examples:
        >>> import numpy as np
        >>> from bothworlds import kit
        >>> kit.locate_ring_entry(kit.PolicyState(2), np.zeros(6), 1, 4)
        4
    """
    capacity = len(ring) // state.arms
    return arm * capacity + count % capacity
