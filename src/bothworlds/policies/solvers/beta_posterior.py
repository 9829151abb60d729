"""Beta(1 + successes, 1 + failures), in the form that the quadrature needs."""

import math
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import exp, log
from bothworlds.core.primitives import fma, maximum, where
from bothworlds.core.state import PerArm, Real, Scratch
from bothworlds.policies.solvers.divergence import invert_kl_divergence
from bothworlds.policies.solvers.quadrature import (
    DEPTHS,
    TAIL_EXPONENT,
    QuadratureState,
    view_as_panels,
)

HALF_LOG_TAU = 0.5 * math.log(math.tau)


class BetaState(QuadratureState):
    successes: PerArm
    failures: PerArm
    # `lower`, `upper` and `log_scale` are cached for these shape parameters.
    known_alpha: Scratch
    known_beta: Scratch
    log_scale: Scratch  # ln of x (1 - x) times the density, at the mean
    log_density: Scratch  # at the origin
    wins: Scratch  # with `misses`, the two Gamma variates of a Beta variate
    misses: Scratch


@kernel
def compute_ranges(state: Any) -> None:
    """Fill `lower` and `upper` from Chernoff bounds: Beta tails are binomial tails."""
    for arm in range(state.arms):
        alpha, beta = 1.0 + state.successes[arm], 1.0 + state.failures[arm]
        if alpha != state.known_alpha[arm] or beta != state.known_beta[arm]:
            state.known_alpha[arm], state.known_beta[arm] = alpha, beta
            trials = alpha + beta - 1.0
            # Both ends at once: the first lane takes the lower one.
            depths = view_as_panels(state.table)[DEPTHS]
            shapes = where(depths == state.table[0], alpha, beta)
            view_as_panels(state.at_nodes)[0] = invert_kl_divergence(
                shapes / trials, TAIL_EXPONENT / trials
            )
            state.lower[arm], state.upper[arm] = state.at_nodes[0], 1.0 - state.at_nodes[1]
            errors = (
                compute_stirling_error(alpha + beta)
                - compute_stirling_error(alpha)
                - compute_stirling_error(beta)
            )
            state.log_scale[arm] = 0.5 * log(alpha * beta / (alpha + beta)) - HALF_LOG_TAU + errors


@kernel
def choose_origin(state: Any, leader: int) -> float:
    origin = state.known_alpha[leader] / (state.known_alpha[leader] + state.known_beta[leader])
    log_spread = log(origin * (1.0 - origin))
    for arm in range(state.arms):
        alpha, beta = state.known_alpha[arm], state.known_beta[arm]
        excess = origin * beta - (1.0 - origin) * alpha
        log_drop = alpha * _compute_log_ratio(origin * (alpha + beta), excess, alpha)
        log_drop += beta * _compute_log_ratio((1.0 - origin) * (alpha + beta), -excess, beta)
        state.log_density[arm] = state.log_scale[arm] + log_drop - log_spread
    return origin


@kernel
def compute_densities(state: Any, origin: float, offsets: Any, bottom: float) -> None:
    log_x = _compute_log_ratio(origin + offsets, offsets, origin)
    log_rest = _compute_log_ratio((1.0 - origin) - offsets, -offsets, 1.0 - origin)
    for arm in range(state.arms):
        if state.upper[arm] > bottom:
            power = fma(state.successes[arm], log_x, state.log_density[arm])
            power = fma(state.failures[arm], log_rest, power)
            view_as_panels(state.at_nodes)[arm] = exp(maximum(power, -200.0))


@kernel
def _compute_log_ratio(moved: Real, change: Real, base: Real) -> Real:
    """Return ln(moved / base), where moved = base + change, accurately also for a small change."""
    inverse = 1.0 / base
    relative = change * inverse
    ratio = 1.0 + relative
    small = abs(relative) < 1e-2
    rounding = where(small, (relative - (ratio - 1.0)) * (1.0 - relative), 0.0)
    return log(where(small, ratio, maximum(moved * inverse, 0.0))) + rounding


@kernel
def compute_stirling_error(x: float) -> float:
    """Return ln Gamma(x) minus Stirling's approximation."""
    if x < 20.0:
        return math.lgamma(x) - (x - 0.5) * log(x) + x - HALF_LOG_TAU
    inverse = 1.0 / x
    square = inverse * inverse
    return inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260)))
