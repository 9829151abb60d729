"""Beta(1 + successes, 1 + failures) for non-integer counts above -1.

Such a density is singular at 0 or 1, so the quadrature integrates over the log-odds instead, where
it is smooth.
"""

import math
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import exp, log
from bothworlds.core.primitives import derive, maximum, sqrt, where
from bothworlds.core.random import gamma, uniform
from bothworlds.core.state import Index, Real
from bothworlds.policies.solvers.beta_posterior import compute_stirling_error
from bothworlds.policies.solvers.quadrature import (
    PANELS_PER_RANGE,
    TAIL_EXPONENT,
    make_argmax_integrator,
    view_as_panels,
)

MIN_SHAPE = 0.05  # below this, the range of the log-odds exceeds that of `exp`
SKEW_PANELS = 16  # further panels at shape 1; the longer tail grows as 1 / shape


@kernel
def _compute_ranges(state: Any) -> None:
    """Bound each tail of the log-odds, which is sub-gamma with variance 1 / a + 1 / b."""
    min_shape = math.inf
    for arm in range(state.arms):
        a, b = 1.0 + state.successes[arm], 1.0 + state.failures[arm]
        mode, variance, min_shape = log(a / b), 1.0 / a + 1.0 / b, min(min_shape, a, b)
        radius = sqrt(2.0 * TAIL_EXPONENT * variance)
        state.lower[arm] = mode - radius - TAIL_EXPONENT / a
        state.upper[arm] = mode + radius + TAIL_EXPONENT / b
        errors = compute_stirling_error(a + b) - compute_stirling_error(a)
        errors -= compute_stirling_error(b)
        state.log_scale[arm] = errors - 0.5 * log(math.tau * variance)
    state.panels_per_range = PANELS_PER_RANGE + SKEW_PANELS / min_shape


@kernel
def _get_origin(state: Any, leader: int) -> float:
    return 0.0


@kernel
def _compute_densities(state: Any, origin: float, log_odds: Any, bottom: float) -> None:
    x, complement = 1.0 / (1.0 + exp(-log_odds)), 1.0 / (1.0 + exp(log_odds))
    for arm in range(state.arms):
        if state.upper[arm] > bottom:
            a, b = 1.0 + state.successes[arm], 1.0 + state.failures[arm]
            exponent = a * log(x * ((a + b) / a)) + b * log(complement * ((a + b) / b))
            view_as_panels(state.at_nodes)[arm] = exp(
                maximum(state.log_scale[arm] + exponent, -200.0)
            )


compute_distribution = make_argmax_integrator(
    bound=_compute_ranges, centre=_get_origin, densities=_compute_densities
)


@kernel
def sample_arm(state: Any) -> Index:
    """Draw the arm with the largest posterior sample, allowing shapes below 1."""
    key = derive(state.key, 2 * state.decisions)
    best_arm, best_log_odds = 0, -math.inf
    for arm in range(state.arms):
        log_odds = _draw_log_gamma(key, 4 * arm, 1.0 + state.successes[arm])
        log_odds -= _draw_log_gamma(key, 4 * arm + 2, 1.0 + state.failures[arm])
        best_arm = where(log_odds > best_log_odds, arm, best_arm)
        best_log_odds = maximum(log_odds, best_log_odds)
    return best_arm


@kernel
def _draw_log_gamma(key: Index, counter: int, shape: Real) -> Real:
    """Use Gamma(shape) = Gamma(shape + 1) U^(1 / shape), in logarithms to avoid underflow."""
    return log(gamma(key, counter, shape + 1.0)) + log(1.0 - uniform(key, counter + 1)) / shape
