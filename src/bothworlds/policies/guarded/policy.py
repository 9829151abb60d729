"""guarded-v1: a contrast learner under a regret budget, with LB-INF-V as the fallback."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import any_lane, maximum, minimum, sqrt, where
from bothworlds.core.state import Count, Index, PerArm, Real, Scratch, Setting
from bothworlds.core.validation import number_in
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.guarded.contrasts import (
    ContrastState,
    compute_weights,
    discount_contrasts,
    update_contrasts,
)
from bothworlds.policies.lb_inf_v import LBInfV, compute_log_horizon, grow_beta
from bothworlds.policies.solvers.estimators import centred_on
from bothworlds.policies.solvers.slates import select_kth_smallest, solve_weight_scale

BUDGET_PER_ARM = 60.0
BUDGET_PER_ROOT = 10.0
# One feedback can consume 1 / margin of an arm's slack. The margin grows as the slack shrinks;
# otherwise the variance of the estimates alone would exhaust the slack.
MIN_MARGIN, MARGIN_SLOPE = 1.1, 0.7
SMALL_PROBABILITY = 0.02
FIRST_BETA = 1.2

solve_lb_inf_v = LBInfV().rule().distribute


class GuardedState(ContrastState):
    unmasked_arm_count: Setting  # a mask reduces `arms`, but not the budget
    learner_loss: Real
    squared_error_sum: Real  # S
    initial_squared_error_sum: PerArm  # S when the arm was added, which starts its budget
    added_arm_count: Count
    min_probability: Scratch
    min_probability_slope: Scratch  # -d min_probability / d cumulative_loss


@kernel
def compute_distribution(state: Any) -> None:
    is_exhausted = compute_min_probabilities(state)
    if any_lane(is_exhausted):
        for arm in range(state.arms):  # the solver needs an interior starting point
            state.distribution[arm] = minimum(maximum(state.distribution[arm], 1e-9), 1 - 1e-9)
        solve_lb_inf_v(state)
        if not any_lane(~is_exhausted):
            return
    compute_weights(state)
    scale = solve_weight_scale(state.min_probability, state.weight, state.slate)
    for arm in range(state.arms):
        probability = minimum(state.min_probability[arm] + scale * state.weight[arm], 1.0)
        state.distribution[arm] = where(is_exhausted, state.distribution[arm], probability)
        slope = state.min_probability_slope[arm]
        state.sensitivity[arm] = where(is_exhausted, state.sensitivity[arm], slope)


@kernel
def compute_budget_growth(state: Any, initial_sum: Real) -> Real:
    growth = state.unmasked_arm_count * (state.squared_error_sum - initial_sum)
    return BUDGET_PER_ROOT * sqrt(growth) / state.slate


@kernel
def compute_min_probabilities(state: Any) -> Any:
    """Fill `min_probability`, and return whether the budget is exhausted."""
    estimate, slate, arm_count = state.objective, state.slate, state.unmasked_arm_count
    growth = compute_budget_growth(state, 0.0)
    for arm in range(state.arms):
        estimate[arm] = state.cumulative_loss[arm] + state.prediction[arm]
    if state.added_arm_count:
        for arm in range(state.arms):
            initial_sum = state.initial_squared_error_sum[arm]
            estimate[arm] -= growth - compute_budget_growth(state, initial_sum)
    kth_estimate = select_kth_smallest(estimate, slate)
    best_slate_loss = slate * kth_estimate
    if slate > 1:
        for arm in range(state.arms):
            best_slate_loss += minimum(estimate[arm] - kth_estimate, 0.0)
    budget = BUDGET_PER_ARM * arm_count + growth
    slack = maximum(budget - (state.learner_loss - best_slate_loss) / slate, 1.0)
    for arm in range(state.arms):
        inverse = 1.0 / (slack + maximum(estimate[arm] - kth_estimate, 0.0))
        margin = MIN_MARGIN + MARGIN_SLOPE * budget * inverse
        # The prediction error is at least -prediction, since no loss is negative.
        state.min_probability[arm] = state.prediction[arm] * margin * inverse
        state.min_probability_slope[arm] = (2.0 * margin - MIN_MARGIN) * inverse * inverse
    return arm_count * (MIN_MARGIN + MARGIN_SLOPE * budget / slack) >= slack


@kernel
def learn_loss(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    if state.retention < 1.0:
        discount_state(state)
    is_small = probability < SMALL_PROBABILITY
    if state.decisions - state.rounds > state.slate and any_lane(is_small):
        # The slack or the prediction may have changed since the draw of this delayed feedback.
        is_raised = is_small & ~compute_min_probabilities(state)
        raised = maximum(probability, state.min_probability[arm])
        probability = where(is_raised, raised, probability)
    prediction_error = centred_on(state.prediction, state, arm, loss, probability)
    grow_beta(state, arm, prediction_error, probability)
    state.learner_loss += loss
    state.squared_error_sum += prediction_error * prediction_error
    update_contrasts(state, arm, loss, prediction_error)


@kernel
def discount_state(state: Any) -> None:
    discount_contrasts(state)
    retention = state.retention
    state.learner_loss *= retention
    state.squared_error_sum *= retention
    for arm in range(state.arms):
        state.cumulative_loss[arm] *= retention
        state.initial_squared_error_sum[arm] *= retention
        state.beta[arm] = FIRST_BETA + retention * (state.beta[arm] - FIRST_BETA)


def validate_half_life(half_life: float | None) -> float | None:
    """Return `half_life` as None, an int or a float, or raise ValueError unless it is >= 1."""
    if half_life is None:
        return None
    rounds = number_in("half_life", half_life, 1)
    return int(rounds) if rounds.is_integer() else rounds


@dataclass(frozen=True)
class GuardedV1(Policy):
    """The default policy of the first release, unchanged for the experiments that use it.

    An arm z standard errors behind the leader gets odds of 0.2 exp(-0.8 z^2), with gaps measured
    so that a level shared by all arms cancels. The odds rise when the leader's loss rises or a
    CUSUM test finds the arm improved. The regret, as estimated by LB-INF-V's unbiased estimator,
    may reach the budget B = 60 K + 10 sqrt(K S), where S is the sum of squared prediction errors.
    An arm with prediction m and slack x = B - (estimated regret) has probability at least
    m (1.1 + 0.7 B / x) / x, so no outcome can exceed the budget. While the budget is exhausted,
    LB-INF-V chooses.

    Against any adversary, with immediate feedback and one arm a round, regret is at most B plus
    LB-INF-V's adversarial bound plus sqrt(T) + 2: O(sqrt(K T ln T)) for T up to 10^6.

    Args:
        half_life: The number of rounds after which a feedback has half its weight. With it, the
            bound does not apply. None discounts nothing.

    Raises:
        ValueError: If `half_life` is less than 1 or not finite.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.GuardedV1(half_life=500))
        guarded-v1:half_life=500
    """

    half_life: float | None = None

    name = "guarded-v1"
    flexible = takes_slates = True
    # The contrasts between the other arms remain valid; the regret estimates restart.
    fields_kept_without_leader = (
        *("effective_count", "level", "recent_loss", "recent_variance", "prediction", "offset"),
        *("play_fraction", "evidence", "squared_errors", "past_leader_loss", "cusum"),
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "half_life", validate_half_life(self.half_life))

    def rule(self) -> Rule:
        return Rule(GuardedState, compute_distribution, learn_loss)

    def start(self, state: GuardedState) -> None:
        state.gamma, state.unmasked_arm_count = compute_log_horizon(None, state.arms), state.arms
        state.retention = 0.5 ** (1 / (self.half_life * state.slate)) if self.half_life else 1.0
        state.beta, state.play_fraction, state.recent_variance = FIRST_BETA, 1 / state.arms, 0.25
        state.prediction = state.level = state.recent_loss = 0.5

    def initialize_arm(self, state: GuardedState, arm: int, leader: int) -> None:
        """Tie `arm` with the worst arm of the best slate, with zero estimated regret against it."""
        others = np.delete(np.arange(state.arms), arm)
        best_slate = others[state.offset[others].argsort()[: state.slate]]
        peer = leader if state.slate == 1 else best_slate[-1]
        state.offset[arm], state.prediction[arm] = state.offset[peer], state.prediction[peer]
        state.cumulative_loss[arm] = np.sort(state.cumulative_loss[others])[: state.slate][-1]
        self.finish_warm_start(state)
        state.play_fraction[arm] = 0.0
        state.initial_squared_error_sum[arm] = state.squared_error_sum
        state.added_arm_count += 1

    def finish_warm_start(self, state: GuardedState) -> None:
        best_slate_loss = np.sort(state.cumulative_loss)[: state.slate].sum()
        state.learner_loss = min(state.learner_loss, best_slate_loss)

    def centred(self) -> bool:
        return True
