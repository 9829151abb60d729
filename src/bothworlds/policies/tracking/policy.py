"""tracking-v1: a change-point learner under a regret budget."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import exp, total
from bothworlds.core.primitives import any_lane, maximum, minimum, where
from bothworlds.core.state import Count, Index, Option, Real, Scratch, Setting
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.guarded.contrasts import update_reorder_window
from bothworlds.policies.guarded.policy import validate_half_life
from bothworlds.policies.solvers.slates import select_kth_smallest, solve_weight_scale
from bothworlds.policies.tracking import guard, model
from bothworlds.policies.tracking.model import BLOCK_SIZE

UNBLOCKED_COUNT = 1024  # feedbacks after a masked one that each form their own block


class TrackingState(guard.GuardState):
    mean_lifetime: Setting  # of a feedback's weight, in feedbacks
    block_size: Count
    unblocked_until: Count
    last_serial: Count
    run_length: Count
    reorder_countdown: Count
    # Both flags are caches: `compute_distribution` gives the same result without them.
    has_proposal: Option
    has_distribution: Option
    proposal: Scratch  # the learner's inclusion probabilities
    reserved: Scratch


@kernel
def compute_distribution(state: Any) -> None:
    is_masked = state.arms != state.unmasked_arm_count
    if state.has_distribution and not is_masked:
        return
    uses_fallback, odds, target = state.uses_fallback > 0.0, state.work, state.distribution
    for arm in range(state.arms):
        state.reserved[arm] = state.is_new[arm] * (state.slate / state.arms)
    # The sources are the shared-level model, the change-point model and the fallback.
    first_source = 2 if state.has_proposal and not is_masked else 0
    for source in range(first_source, 3 if any_lane(uses_fallback) else 2):
        if source < 2:
            model.compute_odds(state, source == 1, odds)
        else:
            guard.solve_fallback(state, odds)
        for arm in range(state.arms):
            odds[arm] = (1.0 - state.is_new[arm]) * odds[arm] + 1e-300
        scale = solve_weight_scale(state.reserved, odds, state.slate)
        for arm in range(state.arms):
            target[arm] = minimum(state.reserved[arm] + scale * odds[arm], 1.0)
        if source < 2:
            weight = state.change_model_probability if source else 1.0
            for arm in range(state.arms):
                state.proposal[arm] = (1.0 - weight) * state.proposal[arm] + weight * target[arm]
    for arm in range(state.arms):
        proposed = where(uses_fallback, target[arm], state.proposal[arm])
        odds[arm] = maximum(proposed - state.min_probability[arm], 0.0)
    scale = (state.slate - total(state.min_probability)) / total(odds)
    for arm in range(state.arms):
        state.distribution[arm] = minimum(state.min_probability[arm] + scale * odds[arm], 1.0)
    state.has_proposal = state.has_distribution = 1


@kernel
def learn_loss(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    if state.rounds == 0:
        state.level = state.leader_prediction = state.min_loss = state.max_loss = loss
        for other in range(state.arms):
            state.prediction[other] = loss
    is_stale = update_estimates(state, arm, loss, probability)
    state.block_count[arm] += 1.0
    state.block_loss[arm] += loss
    state.block_size += 1
    age = min(state.rounds + 1.0, state.mean_lifetime)
    ends_block = is_block_complete(state, age)
    if ends_block:
        update_models(state, arm, age)
    if ends_block or any_lane(is_stale):
        guard.update_guard(state, is_stale | ends_block, age)
        state.has_distribution = 0


@kernel
def update_estimates(state: Any, arm: Index, loss: Real, probability: Real) -> Any:
    """Update the regret estimates, and return whether the guard must be recomputed."""
    extends_range = (loss < state.min_loss) | (loss > state.max_loss)
    state.min_loss, state.max_loss = minimum(state.min_loss, loss), maximum(state.max_loss, loss)
    max_gain = state.prediction[arm] - state.min_loss
    # The regret of plays that only a floor has caused is not the learner's.
    is_forced = probability <= state.probability_floor
    state.learner_loss += where(is_forced, state.leader_prediction, loss)
    delay = state.decisions - max(state.rounds, state.serial) - state.slate
    if delay > 0:
        state.max_delay = max(state.max_delay, delay)
    if state.decisions - state.rounds > state.slate:
        # Many delayed decisions can share one small probability, which the slack no longer allows.
        required = guard.MARGIN * max_gain / (state.slack[arm] + model.TINY)
        probability = maximum(probability, minimum(required, 1.0 / state.arms))
    error, fraction = loss - state.prediction[arm], 1.0 / state.slate
    for other in range(state.arms):
        state.baseline[other] = fraction * state.prediction[other]
        state.cumulative_loss[other] += state.baseline[other]
    state.cumulative_loss[arm] += error / probability
    state.slack[arm] = maximum(state.slack[arm] + error / probability, 0.0)
    state.feedback_count[arm] += 1.0
    state.squared_errors[arm] += error * error
    is_unsafe = state.min_probability[arm] * state.slack[arm] < max_gain
    return extends_range | is_unsafe | (state.uses_fallback > 0.0)


@kernel
def is_block_complete(state: Any, age: float) -> bool:
    reorder_window = update_reorder_window(state)
    if state.masked:
        state.unblocked_until = state.rounds + UNBLOCKED_COUNT
    if state.rounds < state.unblocked_until:
        return True
    size = state.block_size
    if size < min(1.0 + age / BLOCK_SIZE, max(BLOCK_SIZE, state.arms // BLOCK_SIZE)):
        return False
    return size >= reorder_window or state.decisions == state.rounds + 1


@kernel
def update_models(state: Any, arm: Index, age: float) -> None:
    """Learn from the current block, whose last feedback was for `arm`, and start the next one."""
    count = maximum(total(state.block_count), 1.0)  # a removed arm's feedbacks are dropped
    rate = count / (count + minimum(model.LEVEL_COUNT, state.rounds + 1.0 - count))
    log_time = count / (age + model.AGE_OFFSET)
    if state.masked:
        # A mask may correlate with the level, so a masked play is compared within its draw only.
        scale = 1.0 / total(state.drawn)
        for other in range(state.arms):
            unmasked_plays = state.block_count[other] - where(arm == other, 1.0, 0.0)
            state.expected_fraction[other] = (unmasked_plays + scale * state.drawn[other]) / count
    else:
        for other in range(state.arms):
            fraction = state.play_fraction[other]
            fraction += rate * (state.block_count[other] / count - fraction) + model.TINY
            state.expected_fraction[other] = state.play_fraction[other] = fraction
    if state.rounds < model.ORIGIN_COUNT:
        state.origin += (total(state.block_loss) - count * state.origin) / (state.rounds + 1.0)
    pooled_variance = model.update_noise_variances(state)
    guard.update_reactivity(state, count, age)
    model.update_shared_level(state, count, rate, log_time)
    model.update_change_points(state, pooled_variance, log_time)
    if state.mean_lifetime < math.inf:
        discount_state(state, exp(-count / state.mean_lifetime))
    model.update_predictions(state, state.min_loss, state.max_loss)
    state.leader_prediction = select_kth_smallest(state.prediction, state.slate)
    for other in range(state.arms):
        state.is_new[other] = where(state.block_count[other] > 0.0, 0.0, state.is_new[other])
        state.block_count[other] = state.block_loss[other] = 0.0
    state.block_size = state.has_proposal = 0


@kernel
def discount_state(state: Any, retention: Real) -> None:
    model.discount_estimates(state.offset, state.offset_variance, retention, state.slate)
    model.discount_estimates(state.unchanged_mean, state.unchanged_variance, retention, state.slate)
    state.learner_loss *= retention
    state.reactivity *= retention
    for arm in range(state.arms):
        mean = state.unchanged_mean[arm]
        shift = state.change_probability[arm] * (state.changed_mean[arm] - mean)
        state.mixture_mean[arm] = mean + shift
        state.cumulative_loss[arm] *= retention
        state.change_count[arm] = retention * state.change_count[arm] + model.TINY
        state.feedback_count[arm] = retention * state.feedback_count[arm] + model.TINY
        state.squared_errors[arm] = retention * state.squared_errors[arm] + model.TINY**2


@dataclass(frozen=True)
class TrackingV1(Policy):
    """The default policy: it tracks the best arm, and needs no horizon, scale or tuning.

    It averages two Bayesian models of the losses: constant gaps under a freely moving shared
    level, and a change-point process for each arm. An arm z standard errors behind the leader
    gets odds of exp(-4.5 z^2). A guard keeps the estimated regret within a budget, and switches
    to log-barrier FTRL if the budget is exhausted or the losses react to the policy's choices.

    Against any adversary, with immediate feedback and one arm a round, the regret against the best
    fixed arm is O(sqrt(K T) ln T). Its regret in stationary and changing environments is measured,
    not proven.

    Args:
        half_life: The number of rounds after which a feedback has half its weight. With it, the
            bound does not apply. None leaves it to the change-point model what to discard.

    Raises:
        ValueError: If `half_life` is less than 1 or not finite.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.TrackingV1(half_life=500))
        tracking-v1:half_life=500
    """

    half_life: float | None = None

    name = "tracking-v1"
    flexible = takes_slates = True
    # The other arms have had few plays, so only the shared-level model keeps its estimates.
    fields_kept_without_leader = ("offset", "offset_variance", "noise_variance")

    def __post_init__(self) -> None:
        object.__setattr__(self, "half_life", validate_half_life(self.half_life))

    def rule(self) -> Rule:
        return Rule(TrackingState, compute_distribution, learn_loss)

    def start(self, state: TrackingState) -> None:
        state.unmasked_arm_count, state.play_fraction = state.arms, 1 / state.arms
        state.mean_lifetime = (self.half_life or math.inf) * state.slate / math.log(2)
        state.offset_variance = 1 / model.PRIOR_COUNT
        state.unchanged_variance = state.changed_variance = 1 / model.PRIOR_COUNT
        state.noise_variance, state.change_model_probability = model.MIN_SCALE**2, 0.5

    def initialize_arm(self, state: TrackingState, arm: int, leader: int) -> None:
        """Centre the prior of `arm` on the worst arm of the best slate, in each model."""

        def get_kth_smallest(column: np.ndarray) -> float:
            return float(np.sort(np.delete(column, arm))[: state.slate][-1])

        for column in (state.offset, state.mixture_mean, state.prediction, state.cumulative_loss):
            column[arm] = get_kth_smallest(column)
        state.unchanged_mean[arm] = state.changed_mean[arm] = state.mixture_mean[arm]
        state.noise_variance[arm] = state.noise_variance[leader]
        state.is_new[arm], state.play_fraction[arm], state.min_probability[arm] = 1.0, 0.0, 0.0
        state.has_proposal = state.has_distribution = False

    def finish_warm_start(self, state: TrackingState) -> None:
        best_slate_loss = np.sort(state.cumulative_loss)[: state.slate].sum()
        state.learner_loss = min(state.learner_loss, best_slate_loss)
        state.reactivity = state.is_reactive = state.uses_fallback = state.max_delay = 0
        state.min_probability = state.has_distribution = 0
