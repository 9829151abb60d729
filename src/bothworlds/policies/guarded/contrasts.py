"""The learner of guarded-v1, which compares arms while their shared level moves.

The model is loss = level + offset[arm] + noise. An offset is a recursive regression of the
residual on (1 if the arm was played, else 0) - (its fraction of the recent plays). An arm is
therefore compared only with arms played at about the same time, and the level cancels.
"""

from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import exp, smallest, total
from bothworlds.core.primitives import maximum, minimum, sqrt, where
from bothworlds.core.state import Count, Index, PerArm, Real, Scratch, Setting
from bothworlds.policies.lb_inf_v import HybridState
from bothworlds.policies.solvers.slates import select_kth_smallest

LEVEL_WINDOW = 16.0  # feedbacks
# The windows of `recent_loss` and `recent_variance`, as fractions of `effective_count`.
LOSS_WINDOW, VARIANCE_WINDOW = 1 / 24, 1 / 6
PRIOR_EVIDENCE = 24.0  # pseudo-count of the prior that an arm equals the others
POOLED_VARIANCE_WEIGHT = 0.25
SMALLER_VARIANCE_WEIGHT = 0.25  # in the variance of a gap
RANGE_TERM = 0.08  # variance per unit of gap, for rare outcomes not yet observed
CHALLENGER_WEIGHT = 0.2
SHARPNESS = 0.8
NOISE_MARGIN = 1.5  # standard errors
MAX_GAP_REDUCTION = 0.4  # as a fraction of the gap, after the leader's loss has risen
MIN_GAP_LIMIT = 0.01
# Corruption affects arms with few plays most, so these two weights of change statistics are
# multiplied by the prior's fraction of the arm's evidence.
DEGRADATION_WEIGHT, CUSUM_WEIGHT = 8.0, 4.0
CUSUM_SHIFT = 1.5  # the improvement under the alternative hypothesis, in multiples of the gap
MAX_CUSUM = 10.0
CHANGE_DECAY_FACTOR = 32.0  # multiplies the decay rate after the leader's loss has risen
TINY = 1e-30  # keeps decaying values from becoming subnormal, which is slow


class ContrastState(HybridState):
    retention: Setting  # the discount factor per feedback
    effective_count: Real  # the discounted number of feedbacks
    level: Real
    recent_loss: Real  # of the leader
    recent_variance: Real
    offset: PerArm
    play_fraction: PerArm  # within the level's window
    evidence: PerArm  # the sum of squared contrasts
    squared_errors: PerArm  # of the predictions, weighted as `evidence` is
    past_leader_loss: PerArm  # the leader's loss, weighted as `evidence` is
    cusum: PerArm  # a log likelihood ratio
    last_serial: Count
    run_length: Count  # feedbacks since the serial last decreased
    reorder_countdown: Count
    weight: Scratch


@kernel
def bound_recent_loss(state: Any) -> Real:
    """Return a lower confidence bound on the leader's recent loss."""
    noise = sqrt(state.recent_variance / (LOSS_WINDOW * (state.effective_count + 1.0)))
    return state.recent_loss - NOISE_MARGIN * noise


@kernel
def compute_weights(state: Any) -> None:
    """Fill `weight` with exp(-0.8 z^2), where z is the gap to the leader in standard errors.

    In a slate of k, the leader is the k-th best arm, and better arms get exp(0.8 z^2).
    """
    leader, variance = select_kth_smallest(state.offset, state.slate), state.work
    pooled = state.recent_variance
    for arm in range(state.arms):
        inverse = 1.0 / (state.evidence[arm] + PRIOR_EVIDENCE)
        unpooled = (state.squared_errors[arm] + PRIOR_EVIDENCE * pooled) * inverse
        variance[arm] = (unpooled + POOLED_VARIANCE_WEIGHT * (pooled - unpooled)) * inverse
        state.rate[arm] = inverse
        state.weight[arm] = where(state.offset[arm] == leader, variance[arm], 1.0)
    leader_variance = smallest(state.weight)
    # If the leader's loss has risen since an arm was played, the arm's loss may not have.
    loss_bound = bound_recent_loss(state)
    gap_limit = maximum(1.0 - loss_bound, MIN_GAP_LIMIT)  # no loss exceeds 1
    for arm in range(state.arms):
        gap, inverse = minimum(state.offset[arm] - leader, gap_limit), state.rate[arm]
        prior_fraction = PRIOR_EVIDENCE * inverse
        degradation = (loss_bound * state.evidence[arm] - state.past_leader_loss[arm]) * inverse
        degradation *= 1.0 + DEGRADATION_WEIGHT * prior_fraction
        gap -= maximum(minimum(degradation, MAX_GAP_REDUCTION * gap), 0.0)
        gap_variance = maximum(variance[arm], leader_variance)
        gap_variance += SMALLER_VARIANCE_WEIGHT * minimum(variance[arm], leader_variance)
        gap_variance += RANGE_TERM * abs(gap) * inverse
        penalty = SHARPNESS * gap * abs(gap) / gap_variance
        penalty -= maximum(minimum(CUSUM_WEIGHT * prior_fraction * state.cusum[arm], penalty), 0.0)
        score = exp(-penalty)
        state.weight[arm] = where(gap > 0.0, CHALLENGER_WEIGHT * score, score)


@kernel
def update_reorder_window(state: Any) -> float:
    """Return a number of feedbacks that spans two ascending runs of serials, or 0 if in order.

    Within a shorter window, feedback sorted by arm or by reward resembles a moving level.
    """
    decrease = state.last_serial - state.serial
    state.last_serial = state.serial
    state.run_length += 1
    if decrease > 0:
        state.reorder_countdown = max(state.reorder_countdown, 16 * min(decrease, state.run_length))
        state.run_length = 0
    state.reorder_countdown = max(state.reorder_countdown - 1, 0)
    return state.reorder_countdown / 8


@kernel
def update_cusum(state: Any, arm: Index, gap: Real, residual: Real) -> None:
    """Update Page's CUSUM test of whether `arm` has become better than the leader."""
    shift = CUSUM_SHIFT * gap
    cusum = state.cusum[arm] - shift * (residual + 0.5 * shift) / state.recent_variance
    state.cusum[arm] = where(gap > 0.0, minimum(maximum(cusum, 0.0), MAX_CUSUM), 0.0)


@kernel
def update_contrasts(state: Any, arm: Index, loss: Real, prediction_error: Real) -> None:
    """Take a step of recursive least squares with diagonal covariance, and update predictions."""
    squared_error, leader = prediction_error * prediction_error + TINY, smallest(state.offset)
    offset = state.offset[arm]
    observed_level = loss - offset
    residual, leader_loss = observed_level - state.level, state.level + leader
    count = state.effective_count = state.retention * state.effective_count + 1.0
    level_rate = maximum(1.0 / max(LEVEL_WINDOW, update_reorder_window(state)), 1.0 / (count + 1.0))
    loss_rate = minimum(level_rate, 1.0 / (1.0 + LOSS_WINDOW * count))
    state.recent_loss += loss_rate * (observed_level + leader - state.recent_loss)
    variance_window = 1.0 + VARIANCE_WINDOW * count
    state.recent_variance += (squared_error - state.recent_variance) / variance_window
    update_cusum(state, arm, offset - leader, residual)

    # A mask may correlate with the level, so a masked play is compared within its draw only.
    expected, scale, fraction_rate = state.play_fraction, 1.0, level_rate
    if state.masked:
        expected, scale, fraction_rate = state.drawn, 1.0 / total(state.drawn), 0.0
    gain, leverage, level_gain = state.weight, state.work, state.rate
    for other in range(state.arms):
        contrast = where(arm == other, 1.0, 0.0) - scale * expected[other]
        information = contrast * contrast
        gain[other] = contrast / (state.evidence[other] + PRIOR_EVIDENCE)
        leverage[other] = contrast * gain[other]
        state.evidence[other] += information
        state.squared_errors[other] += information * squared_error
        state.past_leader_loss[other] += information * leader_loss
        state.play_fraction[other] += fraction_rate * contrast + TINY
        level_gain[other] = scale * expected[other] * gain[other]
    step = residual / (1.0 + total(leverage))
    state.level += level_rate * residual - step * total(level_gain)
    for other in range(state.arms):
        state.offset[other] += step * gain[other]
        state.prediction[other] = minimum(maximum(state.level + state.offset[other], 0.0), 1.0)


@kernel
def discount_contrasts(state: Any) -> None:
    """Discount each arm's evidence, and shrink its gap to the leader accordingly."""
    leader, loss_bound = select_kth_smallest(state.offset, state.slate), bound_recent_loss(state)
    base_rate = 1.0 - state.retention
    for arm in range(state.arms):
        evidence = state.evidence[arm]
        is_outdated = loss_bound * evidence > state.past_leader_loss[arm]
        decay_rate = where(is_outdated, min(CHANGE_DECAY_FACTOR * base_rate, 1.0), base_rate)
        retention = 1.0 - decay_rate
        shrinkage = decay_rate * PRIOR_EVIDENCE / (retention * evidence + PRIOR_EVIDENCE)
        state.offset[arm] -= shrinkage * (state.offset[arm] - leader)
        state.evidence[arm] = retention * evidence + TINY
        state.squared_errors[arm] = retention * state.squared_errors[arm] + TINY
        state.past_leader_loss[arm] = retention * state.past_leader_loss[arm] + TINY
