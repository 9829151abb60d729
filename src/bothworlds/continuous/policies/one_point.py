"""Bandit gradient descent with a one-point estimate of the gradient."""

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
from bothworlds.continuous.domains.geometry import ShapeState, draw_on_sphere
from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import sqrt
from bothworlds.core.state import Real, Setting
from bothworlds.core.validation import number_in

# The adaptive tuning, found by simulation.
RATE_FACTOR = 0.25
MAX_STEP = 0.5  # as a fraction of r
RADIUS_FACTOR = 0.35  # times r sqrt(d) t^(-1/4)
MAX_RELATIVE_RADIUS = 0.75  # the maximum of h / r


class OnePointState(ShapeState):
    radius: Setting  # h; if adaptive, h times t^(1/4)
    round_offset: Setting
    inner_radius: Setting


@kernel
def compute_radius(state: OnePointState) -> Real:
    if not state.adaptive:
        return state.radius
    return state.radius / sqrt(sqrt(state.effective_count + state.round_offset))


@kernel
def set_spherical_axes(state: OnePointState) -> None:
    inverse_axes = 1.0 / compute_radius(state)
    for axis in range(state.arms):
        state.inverse_axes[axis] = inverse_axes


@kernel
def take_gradient_step(state: OnePointState, residual: Real) -> None:
    radius = compute_radius(state)
    step = compute_learning_rate(state) * radius * residual
    for axis in range(state.arms):
        state.centre[axis] -= step * state.probe[axis]
    add_gradient(state, residual)
    state.project(state, 1.0 - radius / state.inner_radius)


@dataclass(frozen=True, kw_only=True)
class OnePoint(PointPolicy):
    """Flaxman, Kalai and McMahan 2005, for any convex losses.

    It plays centre + h u, with u uniform on the sphere, steps by -eta (d / h) loss u, and projects
    on the set shrunk by h / r. The standard form holds a ball of radius r and lies in one of radius
    R. The theorem's tuning needs `lipschitz`, the Lipschitz constant G of the mean outcome in the
    user's units. With c = (3 + R / r) G and C half the width of the bounds, it takes
    h = min(r, sqrt(2 R d C / c) T^(-1/4)) and eta = R h / (d C sqrt T). Regret is then at most
    2 R d C sqrt(T) / h + h c T, of order T^(3/4), against any oblivious adversary.

    Args:
        tuning: "adaptive", which needs no constants, or "theorem" for the published rule.
        horizon: The number of rounds, required by and only used with "theorem".
        memory: With "adaptive", forget over about this many rounds instead of detecting drift.
        lipschitz: G, required by and only used with "theorem".

    Raises:
        ValueError: If a parameter is out of range, or does not apply to `tuning`.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.OnePoint(memory=500))
        one-point:memory=500
    """

    lipschitz: float | None = None

    name = "one-point"
    theorem_required = theorem_only = ("horizon", "lipschitz")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lipschitz is not None:
            slope = number_in("lipschitz", self.lipschitz, 0, ends="()")
            object.__setattr__(self, "lipschitz", slope)

    def get_rule(self) -> PointRule:
        return PointRule(OnePointState, set_spherical_axes, draw_on_sphere, take_gradient_step)

    def start(self, state: Any, domain: ConvexSet, span: float) -> None:
        state.map_direction, state.project = domain.shape.map_direction, domain.shape.project
        inner, outer, dimension = domain.inner_radius, domain.outer_radius, domain.dimension
        state.centre, state.inner_radius = domain.middle, inner
        if self.horizon:
            state.radius, _ = self._compute_radius_and_cost(domain, span, self.horizon)
            state.rate = outer / (dimension * HALF_RANGE * math.sqrt(self.horizon))
        else:
            state.radius = RADIUS_FACTOR * inner * math.sqrt(dimension)
            state.round_offset = 1 + (state.radius / (MAX_RELATIVE_RADIUS * inner)) ** 4
            state.rate = RATE_FACTOR * outer / dimension
            state.max_step = MAX_STEP * inner / dimension

    def _compute_radius_and_cost(
        self, domain: ConvexSet, span: float, horizon: int
    ) -> tuple[float, float]:
        """Return the theorem's h and c."""
        inner, outer = domain.inner_radius, domain.outer_radius
        cost = (3 + outer / inner) * (self.lipschitz * domain.reach.max() / span)
        best = math.sqrt(2 * outer * domain.dimension * HALF_RANGE / cost) * horizon**-0.25
        return min(inner, best), cost

    def _compute_bound(self, domain: ConvexSet, span: float, horizon: int) -> float:
        radius, cost = self._compute_radius_and_cost(domain, span, horizon)
        descent = 2 * domain.outer_radius * domain.dimension * HALF_RANGE * math.sqrt(horizon)
        return descent / radius + radius * cost * horizon
