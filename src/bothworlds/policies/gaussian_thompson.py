"""Thompson sampling with normal posteriors and estimated variances."""

import math
from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import exp
from bothworlds.core.primitives import derive, maximum, sqrt, where
from bothworlds.core.random import normal
from bothworlds.core.state import Index, PerArm, Real
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.solvers.index_rules import record_moments
from bothworlds.policies.solvers.quadrature import (
    TAIL_EXPONENT,
    QuadratureState,
    make_argmax_integrator,
    view_as_panels,
)

HALF_RANGE = math.sqrt(2 * TAIL_EXPONENT)  # of the integration range, in standard deviations
PEAK_DENSITY = 1 / math.sqrt(math.tau)


class GaussianState(QuadratureState):
    plays: PerArm
    total_loss: PerArm
    total_square: PerArm


@kernel
def compute_posterior(state: Any, arm: int) -> tuple[Real, Real]:
    """Return the mean and standard deviation of the arm's negated mean loss."""
    count = state.plays[arm] + 2.0
    weight = 1.0 / count
    mean = (state.total_loss[arm] + 1.0) * weight
    variance = (state.total_square[arm] + 1.0) * weight - mean * mean
    # The pseudo-observations imply this minimum variance, which rounding could violate.
    return -mean, sqrt(maximum(variance, 0.5 * weight) / (count + 1.0))


@kernel
def sample_arm(state: Any) -> Index:
    key = derive(state.key, state.decisions)
    best_arm, best_draw = 0, -math.inf
    for arm in range(state.arms):
        mean, deviation = compute_posterior(state, arm)
        draw = mean + deviation * normal(key, arm)
        is_better = draw > best_draw
        best_arm, best_draw = where(is_better, arm, best_arm), where(is_better, draw, best_draw)
    return best_arm


@kernel
def compute_ranges(state: Any) -> None:
    for arm in range(state.arms):
        mean, deviation = compute_posterior(state, arm)
        state.lower[arm] = mean - HALF_RANGE * deviation
        state.upper[arm] = mean + HALF_RANGE * deviation


@kernel
def compute_origin(state: Any, leader: int) -> float:
    return state.lower[leader]


@kernel
def compute_densities(state: Any, origin: float, offsets: Any, bottom: float) -> None:
    for arm in range(state.arms):
        if state.upper[arm] > bottom:
            precision = 2.0 * HALF_RANGE / (state.upper[arm] - state.lower[arm])
            score = (offsets - (state.lower[arm] - origin)) * precision - HALF_RANGE
            density = PEAK_DENSITY * precision * exp(-0.5 * score * score)
            view_as_panels(state.at_nodes)[arm] = density


compute_distribution = make_argmax_integrator(
    bound=compute_ranges, centre=compute_origin, densities=compute_densities
)


@dataclass(frozen=True)
class GaussianThompson(Policy):
    """Thompson sampling with normal posteriors and estimated variances, for non-binary outcomes.

    Each arm starts with one pseudo-observation at each bound, which keeps its variance positive.
    With n observations including those, it draws from Normal(mean, variance / (n + 1)) and plays
    the best draw. On binary outcomes these are the moments of the posterior of `Thompson`. Agrawal
    and Goyal 2013 analyse a fixed variance; this heuristic variant has no regret bound.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.GaussianThompson())
        gaussian-thompson
    """

    name = "gaussian-thompson"
    reference = (
        "Agrawal and Goyal. Further Optimal Regret Bounds for Thompson Sampling. AISTATS 2013."
    )
    flexible = True
    fields_kept_without_leader = None

    def rule(self) -> Rule:
        return Rule(GaussianState, compute_distribution, record_moments, sample_arm)

    def start(self, state: GaussianState) -> None:
        state.allocate()
