"""Hazan and Levy's method for smooth, strongly convex losses."""

from dataclasses import dataclass
from typing import Any

from bothworlds.continuous.base import (
    TINY,
    TRACE,
    PointPolicy,
    PointRule,
    add_gradient,
    compute_learning_rate,
)
from bothworlds.continuous.domains.convex import ConvexSet
from bothworlds.continuous.domains.geometry import ShapeState, draw_on_sphere
from bothworlds.continuous.policies.scrible import compute_barrier_bound, initialise_barrier
from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import derive, maximum, sqrt, where
from bothworlds.core.random import uniform
from bothworlds.core.state import Real, Scratch, Setting
from bothworlds.core.validation import number_in

# Estimating the curvature. An overestimate would stop the centre from moving, so the estimate is
# reduced by one standard error and then shrunk.
CENTRE_PROBABILITY = 0.25
CURVATURE_SHRINKAGE = 0.75
CURVATURE_MEMORY_FACTOR = 10  # relative to the gradients', as the signal is weaker


class HazanLevyState(ShapeState):
    given_curvature: Setting  # 0 if it is estimated
    centre_probability: Setting  # the probability of playing the centre

    # Part of a decision's trace.
    anchor: Scratch  # the centre
    contrast: Real  # half the squared offset, less its expectation

    # The regression of the residual on the contrast, whose slope is the mean curvature.
    contrast_squares: Real
    contrast_products: Real
    product_squares: Real


@kernel
def estimate_curvature(state: HazanLevyState) -> Real:
    if state.given_curvature > 0.0:
        return state.given_curvature
    lower_bound = maximum(0.0, state.contrast_products - sqrt(state.product_squares))
    return CURVATURE_SHRINKAGE * lower_bound / (state.contrast_squares + TINY)


@kernel
def follow_curved_leader(state: HazanLevyState) -> None:
    rate = compute_learning_rate(state)
    quadratic = rate * state.curvature_sum
    state.follow_leader(state, rate, quadratic, quadratic + rate * estimate_curvature(state))


@kernel
def draw_point(state: HazanLevyState) -> None:
    draw_on_sphere(state)
    centre_probability = state.centre_probability
    plays_centre = uniform(derive(state.key, state.decisions), -1) < centre_probability
    squared_offset = 0.0
    for axis in range(state.arms):
        centre = state.anchor[axis] = state.centre[axis]
        squared_offset += (state.point[axis] - centre) * (state.point[axis] - centre)
        state.point[axis] = where(plays_centre, centre, state.point[axis])
        state.direction[axis] = where(plays_centre, 0.0, state.direction[axis])
        state.probe[axis] *= where(plays_centre, 0.0, 1.0 / (1.0 - centre_probability))
    state.contrast = (
        0.5 * squared_offset * where(plays_centre, centre_probability - 1.0, centre_probability)
    )


@kernel
def add_parabola(state: HazanLevyState, residual: Real) -> None:
    """Add <g, x> + sigma |x - anchor|^2 / 2, as its linear and quadratic terms."""
    sigma, retention, product = (
        estimate_curvature(state),
        state.retention,
        state.contrast * residual,
    )
    add_gradient(state, residual)
    for axis in range(state.arms):
        state.gradient_sum[axis] -= sigma * state.anchor[axis]
    state.curvature_sum = retention * state.curvature_sum + sigma
    retention = 1.0 - (1.0 - retention) / CURVATURE_MEMORY_FACTOR
    state.contrast_squares = retention * state.contrast_squares + state.contrast * state.contrast
    state.contrast_products = retention * state.contrast_products + product
    state.product_squares = retention * retention * state.product_squares + product * product


@dataclass(frozen=True, kw_only=True)
class HazanLevy(PointPolicy):
    """Hazan and Levy 2014, for losses whose second derivatives lie in [sigma, H].

    The centre minimises eta sum_s (<g_s, x> + sigma |x - x_s|^2 / 2) + barrier(x). The point played
    is uniform on the unit ellipsoid of the barrier's Hessian plus eta sigma t, which shrinks with
    time. `curvature` is sigma and `smoothness` is H, in the user's units. With the theorem's
    tuning, n = nu + 2 H / sigma and T >= 8 n ln T, regret is at most d sqrt(2 n T ln T) + 1 times
    the width of the bounds, against any oblivious adversary.

    Without `curvature`, the adaptive tuning estimates it, which the paper does not: a quarter of
    the rounds play the centre itself, and the others' extra loss estimates the curvature.

    Args:
        tuning: "adaptive", which needs no constants, or "theorem" for the published rule.
        horizon: The number of rounds, required by and only used with "theorem".
        memory: With "adaptive", forget over about this many rounds instead of detecting drift.
        curvature: sigma, required by "theorem".
        smoothness: H, required by and only used with "theorem".

    Raises:
        ValueError: If a parameter is out of range, or does not apply to `tuning`.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.HazanLevy(curvature=2))
        hazan-levy:curvature=2
    """

    curvature: float | None = None
    smoothness: float | None = None

    name = "hazan-levy"
    theorem_required = ("horizon", "curvature", "smoothness")
    theorem_only = ("horizon", "smoothness")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("curvature", "smoothness"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, number_in(name, value, 0, ends="()"))
        if self.curvature and self.smoothness and self.smoothness < self.curvature:
            raise ValueError("smoothness, the largest second derivative, is less than curvature")

    def get_rule(self) -> PointRule:
        trace = (*TRACE, "anchor", "contrast")
        return PointRule(HazanLevyState, follow_curved_leader, draw_point, add_parabola, trace)

    def start(self, state: Any, domain: ConvexSet, span: float) -> None:
        if self.curvature:
            state.given_curvature = self.curvature * domain.reach.min() ** 2 / span
        else:
            state.centre_probability = CENTRE_PROBABILITY
        initialise_barrier(state, domain, self.horizon, self._compute_complexity(domain))

    def _compute_complexity(self, domain: ConvexSet) -> float:
        if not (self.curvature and self.smoothness):
            return domain.barrier
        axis_ratio = domain.reach.max() / domain.reach.min()
        return domain.barrier + 2 * self.smoothness / self.curvature * axis_ratio**2

    def _compute_bound(self, domain: ConvexSet, span: float, horizon: int) -> float:
        return compute_barrier_bound(domain, horizon, self._compute_complexity(domain))
