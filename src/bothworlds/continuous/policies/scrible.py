"""SCRiBLe."""

import math
from dataclasses import dataclass
from typing import Any

from bothworlds.continuous.base import (
    HALF_RANGE,
    PointPolicy,
    PointRule,
    add_gradient,
    compute_learning_rate,
)
from bothworlds.continuous.domains.convex import ConvexSet
from bothworlds.continuous.domains.geometry import ShapeState, draw_on_axis
from bothworlds.core.compilation import kernel

MAX_PROVEN_STEP = 0.25  # in the barrier's norm

# The adaptive tuning, found by simulation.
RATE_FACTOR = 1.5
MAX_STEP = 1.0


@kernel
def follow_linear_leader(state: ShapeState) -> None:
    state.follow_leader(state, compute_learning_rate(state), 0.0, 0.0)


def initialise_barrier(
    state: Any, domain: ConvexSet, horizon: int | None, complexity: float
) -> None:
    """With a horizon, eta = sqrt(complexity ln T / (2 d^2 C^2 T))."""
    state.follow_leader, state.map_direction = (
        domain.shape.follow_leader,
        domain.shape.map_direction,
    )
    if horizon:
        step = math.sqrt(complexity * math.log(horizon) / (2 * horizon))
        state.rate = min(step, MAX_PROVEN_STEP) / (domain.dimension * HALF_RANGE)
    else:
        state.rate = RATE_FACTOR * math.sqrt(complexity) / domain.dimension
        state.max_step = MAX_STEP / domain.dimension


def compute_barrier_bound(domain: ConvexSet, horizon: int, complexity: float) -> float:
    if horizon < 8 * complexity * math.log(horizon):
        return math.inf
    return domain.dimension * math.sqrt(2 * complexity * horizon * math.log(horizon)) + 1


@dataclass(frozen=True, kw_only=True)
class SCRiBLe(PointPolicy):
    """Abernethy, Hazan and Rakhlin 2008, for linear losses on a convex set.

    The centre minimises eta <gradient_sum, x> + barrier(x). The point played is a random end of a
    random axis of the barrier's unit ellipsoid there. With the theorem's tuning and T >= 8 nu ln T,
    regret is at most d sqrt(2 nu T ln T) + 1 times the width of the bounds, against any oblivious
    adversary. nu is 1 on a ball, and the length of a point on a box or a simplex.

    The ellipsoid shrinks only near the boundary, so this policy does not suit curved losses.

    Args:
        tuning: "adaptive", which needs no constants, or "theorem" for the published rule.
        horizon: The number of rounds, required by and only used with "theorem".
        memory: With "adaptive", forget over about this many rounds instead of detecting drift.

    Raises:
        ValueError: If a parameter is out of range, or does not apply to `tuning`.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.SCRiBLe(memory=500))
        scrible:memory=500
    """

    name = "scrible"

    def get_rule(self) -> PointRule:
        return PointRule(ShapeState, follow_linear_leader, draw_on_axis, add_gradient)

    def start(self, state: Any, domain: ConvexSet, span: float) -> None:
        initialise_barrier(state, domain, self.horizon, domain.barrier)

    def _compute_bound(self, domain: ConvexSet, span: float, horizon: int) -> float:
        return compute_barrier_bound(domain, horizon, domain.barrier)
