"""Exact sampling of the arm with the largest Beta variate, in time logarithmic in the arms.

Usually only a few variates exceed a threshold just below the recent maxima. A Beta density with
shapes of at least 1 is log-concave, so its tangent at the threshold gives an exponential envelope
with a mass q. The arm is proposed with probability q, and accepted as in rejection sampling. The
proposed arms are the events of a Poisson process along the cumulative hazards -ln(1 - q), which a
sum tree holds. If no variate exceeds the threshold, all are sampled conditionally on that.
These kernels handle one run at a time.
"""

import math
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import exp, log
from bothworlds.core.primitives import derive
from bothworlds.core.random import gamma, uniform
from bothworlds.core.state import Option, Scratch, Setting
from bothworlds.policies.solvers.beta_posterior import BetaState
from bothworlds.policies.solvers.sum_tree import FAN_OUT, find_leaf, update_sums

CERTAIN_HAZARD = 40.0  # of an arm whose envelope is too loose, and which is sampled directly
THRESHOLD_PERIOD = 1024  # decisions
MIN_THRESHOLD, MAX_THRESHOLD = 1e-9, 1 - 1e-9


class BetaMaximumState(BetaState):
    threshold: Setting
    min_recent_maximum: Setting
    cached_rounds: Option  # the number of feedbacks that the hazards reflect
    changed_arms: Scratch  # a ring of the latest feedbacks' arms
    total_hazard: Setting
    hazards: Scratch
    hazard_sums: Scratch


@kernel
def _compute_log_kernel(state: Any, arm: int, x: float) -> float:
    return state.successes[arm] * log(x) + state.failures[arm] * log(1.0 - x)


@kernel
def _compute_envelope(state: Any, arm: int) -> tuple[float, float]:
    """Return the slope of the log density at the threshold, and expm1 of its rise up to 1."""
    width = 1.0 - state.threshold
    slope = state.successes[arm] / state.threshold - state.failures[arm] / width
    slope = slope if abs(slope) > 1e-9 else 1e-9
    return slope, math.expm1(slope * width)


@kernel
def _update_hazards(state: Any, first: int, last: int) -> None:
    for arm in range(first, last + 1):
        alpha, beta = 1.0 + state.successes[arm], 1.0 + state.failures[arm]
        log_norm = math.lgamma(alpha + beta) - math.lgamma(alpha) - math.lgamma(beta)
        slope, rise = _compute_envelope(state, arm)
        mass = exp(log_norm + _compute_log_kernel(state, arm, state.threshold)) * rise / slope
        state.hazards[arm] = -math.log1p(-mass) if mass < 0.5 else CERTAIN_HAZARD
    state.total_hazard = update_sums(state.hazards, state.hazard_sums, first, last)


@kernel
def _draw_beta(state: Any, arm: int, key: int) -> float:
    successes = gamma(key, 0, 1.0 + state.successes[arm])
    return successes / (successes + gamma(key, 1, 1.0 + state.failures[arm]))


@kernel
def _draw_proposal(state: Any, arm: int, key: int) -> float:
    """Sample from the envelope. Return 0 on rejection, meaning a variate below the threshold."""
    slope, rise = _compute_envelope(state, arm)
    excess = math.log1p(uniform(key, 0) * rise) / slope
    value = min(state.threshold + excess, 1.0)
    log_envelope = _compute_log_kernel(state, arm, state.threshold) + slope * excess
    is_accepted = log(uniform(key, 1)) < _compute_log_kernel(state, arm, value) - log_envelope
    return value if is_accepted else 0.0


@kernel
def _refresh_hazards(state: Any) -> None:
    if state.decisions % THRESHOLD_PERIOD == 0 or state.min_recent_maximum < state.threshold:
        threshold = state.min_recent_maximum if state.decisions else 1.0
        state.threshold = min(max(threshold, MIN_THRESHOLD), MAX_THRESHOLD)
        state.min_recent_maximum, state.cached_rounds = 1.0, -state.arms
    if state.rounds - state.cached_rounds < state.arms // FAN_OUT:
        for feedback in range(state.cached_rounds, state.rounds):
            arm = int(state.changed_arms[feedback % state.arms])
            _update_hazards(state, arm, arm)
    else:
        _update_hazards(state, 0, state.arms - 1)
    state.cached_rounds = state.rounds


@kernel
def sample_largest(state: Any) -> int:
    _refresh_hazards(state)
    key, best_arm, best_value = derive(state.key, 2 * state.decisions), 0, 0.0
    position, last_arm = -log(1.0 - uniform(key, -1)), -1
    while position < state.total_hazard and last_arm < state.arms - 1:
        arm, offset = find_leaf(state.hazards, state.hazard_sums, 1.0, 0.0, position)
        arm = last_arm = max(arm, last_arm + 1)  # despite rounding errors
        arm_key, hazard = derive(key, arm), state.hazards[arm]
        is_direct = hazard == CERTAIN_HAZARD
        value = (
            _draw_beta(state, arm, arm_key) if is_direct else _draw_proposal(state, arm, arm_key)
        )
        if value > best_value:
            best_arm, best_value = arm, value
        position += hazard - offset - log(1.0 - uniform(arm_key, 2))
    if best_value <= state.threshold:
        for arm in range(state.arms):
            value, attempt = 2.0 if state.hazards[arm] < CERTAIN_HAZARD else 0.0, 3
            while value > state.threshold:
                value, attempt = (
                    _draw_beta(state, arm, derive(derive(key, arm), attempt)),
                    attempt + 1,
                )
            if value > best_value:
                best_arm, best_value = arm, value
    state.min_recent_maximum = min(state.min_recent_maximum, best_value)
    return best_arm
