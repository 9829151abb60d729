"""The guard of tracking-v1, which bounds the regret of its learner against any adversary.

It estimates the regret against each arm without bias, and keeps it within a budget by giving each
arm a minimum probability. Log-barrier FTRL, the fallback, replaces the learner while the budget is
exhausted, or while a sequential test finds that the losses react to the policy's choices.
"""

from typing import Any

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import smallest, total
from bothworlds.core.primitives import any_lane, maximum, minimum, sqrt, where
from bothworlds.core.state import Count, PerArm, Real, Setting
from bothworlds.policies.solvers.slates import select_kth_smallest
from bothworlds.policies.tracking.model import BLOCK_SIZE, MIN_SCALE, TINY, ModelState

BUDGET_PER_ARM, BUDGET_PER_ROOT = 60.0, 20.0
# An arm with slack x and prediction m has probability at least
# MARGIN (m - min_loss) / x + VARIANCE_MARGIN S / x^2, where S is the sum of squared errors. The
# first term keeps any outcome within the slack; the second limits the estimate's relative noise.
MARGIN, VARIANCE_MARGIN = 1.05, 0.12
# Uniform exploration bounds the effect of losses below the observed range.
EXPLORATION, MAX_EXPLORATION = 0.2, 0.1
BARRIER_GROWTH = 4.0  # of the fallback's squared coefficient, per squared error
SOLVER_TOLERANCE, MAX_ITERATIONS = 1e-9, 100
# The reactivity statistic is in units of the noise's standard deviation.
REACTIVITY_THRESHOLD = 22.0
REACTIVITY_CREDIT, REACTIVITY_RELEASE = 0.35, 8.0  # times sqrt(t) and sqrt(K t)
RANGE_VARIANCE = 0.25  # times range^2: limits the influence of rare outcomes on the statistic


class GuardState(ModelState):
    unmasked_arm_count: Setting  # a mask reduces `arms`
    min_loss: Real
    max_loss: Real
    learner_loss: Real
    leader_prediction: Real
    max_delay: Count
    is_new: PerArm  # 1 from an arm's addition until its first feedback
    slack: PerArm  # the budget minus the estimated regret against the arm
    min_probability: PerArm
    reactivity: Real
    is_reactive: Real
    uses_fallback: Real


@kernel
def get_loss_range(state: Any) -> Real:
    return maximum(state.max_loss - state.min_loss, MIN_SCALE)


@kernel
def update_reactivity(state: Any, count: Real, age: float) -> None:
    """Test whether the arms that were predicted best lose more than others in the same block.

    That is the signature of losses that respond to the policy's own choices. Once the test has
    fired, the predicted arms must gain REACTIVITY_RELEASE sqrt(K t) to reset it.
    """
    favoured_fraction, level = 0.0, state.level
    for arm in range(state.arms):
        fraction = state.expected_fraction[arm]
        favoured_fraction += where(state.prediction[arm] <= state.leader_prediction, fraction, 0.0)
        level += fraction * state.offset[arm]
    excess_loss, information, variance = 0.0, TINY, TINY * TINY
    for arm in range(state.arms):
        is_favoured = state.prediction[arm] <= state.leader_prediction
        contrast, plays = where(is_favoured, 1.0, 0.0) - favoured_fraction, state.block_count[arm]
        excess_loss += contrast * (state.block_loss[arm] - plays * level)
        information += plays * contrast * contrast
        variance += plays * contrast * contrast * state.noise_variance[arm]
    loss_range = get_loss_range(state)
    deviation = sqrt(variance / information + RANGE_VARIANCE * loss_range * loss_range)
    was_reactive = state.is_reactive > 0.0
    statistic = state.reactivity + excess_loss / deviation
    release = REACTIVITY_RELEASE * sqrt(state.arms * age)
    is_reactive = statistic > where(was_reactive, 0.0, REACTIVITY_THRESHOLD)
    statistic = maximum(minimum(statistic, release), -REACTIVITY_CREDIT * sqrt(age))
    state.reactivity = where(is_reactive & ~was_reactive, release, statistic)
    state.is_reactive = where(is_reactive, 1.0, 0.0)

    # The estimates for rarely played arms are noisy, so the fallback starts from equal ones.
    restarts = is_reactive & (state.uses_fallback == 0.0)
    best = select_kth_smallest(state.cumulative_loss, state.slate)
    for arm in range(state.arms):
        loss = state.cumulative_loss[arm]
        state.cumulative_loss[arm] = where(restarts, minimum(loss, best), loss)


@kernel
def update_guard(state: Any, runs: Any, age: float) -> None:
    """Recompute `slack`, `min_probability` and `uses_fallback` in the lanes where `runs` holds."""
    arm_count, slate = state.arms, state.slate
    loss_range, error_sum = get_loss_range(state), total(state.squared_errors)
    budget = (BUDGET_PER_ARM * arm_count + state.max_delay) * loss_range
    budget += BUDGET_PER_ROOT * sqrt((arm_count - 1) * error_sum)
    kth_loss = select_kth_smallest(state.cumulative_loss, slate)
    regret = state.learner_loss - slate * kth_loss
    if slate > 1:
        for arm in range(arm_count):
            regret += maximum(kth_loss - state.cumulative_loss[arm], 0.0)
    min_slack = maximum(budget - regret, loss_range)
    exploration = EXPLORATION * sqrt(state.min_loss / (arm_count * age))
    exploration = minimum(exploration, MAX_EXPLORATION / arm_count)
    for arm in range(arm_count):
        slack = min_slack + maximum(state.cumulative_loss[arm] - kth_loss, 0.0)
        inverse = 1.0 / slack
        max_gain = state.prediction[arm] - state.min_loss
        required = (MARGIN * max_gain + VARIANCE_MARGIN * error_sum * inverse) * inverse
        state.work[arm] = (1.0 - state.is_new[arm]) * maximum(required, exploration)
        state.slack[arm] = where(runs, slack, state.slack[arm])
    uses_fallback = (
        (min_slack == loss_range) | (total(state.work) >= 1.0) | (state.is_reactive > 0.0)
    )
    state.uses_fallback = where(runs, where(uses_fallback, 1.0, 0.0), state.uses_fallback)
    for arm in range(arm_count):
        required = where(uses_fallback, exploration, state.work[arm])
        state.min_probability[arm] = where(runs, required, state.min_probability[arm])


@kernel
def solve_fallback(state: Any, probabilities: PerArm) -> None:
    """Fill `probabilities` with c_i / (estimated loss_i + multiplier), normalised to 1.

    This is optimistic FTRL with the regulariser -sum_i c_i ln p_i. In a slate of k, the k best
    estimates count as equal. 1 / sum(p) is concave in the multiplier, so Newton's method converges.
    """
    objective, coefficient = state.objective, state.rate
    loss_range = get_loss_range(state)
    for arm in range(state.arms):
        objective[arm] = state.cumulative_loss[arm] + state.prediction[arm]
        growth = BARRIER_GROWTH * state.squared_errors[arm]
        coefficient[arm] = sqrt(4.0 * loss_range * loss_range + growth)
    kth_objective = select_kth_smallest(objective, state.slate)
    for arm in range(state.arms):
        objective[arm] = maximum(objective[arm] - kth_objective, 0.0)
        probabilities[arm] = objective[arm] - coefficient[arm]
    min_multiplier = -smallest(probabilities)  # below it, a probability exceeds 1
    multiplier = maximum(state.multiplier, min_multiplier)
    for _ in range(MAX_ITERATIONS):
        mass = slope = 0.0
        for arm in range(state.arms):
            inverse = 1.0 / (objective[arm] + multiplier)
            probabilities[arm] = coefficient[arm] * inverse
            mass += probabilities[arm]
            slope += probabilities[arm] * inverse
        is_active = (abs(mass - 1.0) > SOLVER_TOLERANCE) & (state.uses_fallback > 0.0)
        if not any_lane(is_active):
            break
        step = maximum(multiplier + (mass - 1.0) * mass / slope, min_multiplier)
        multiplier = where(is_active, step, multiplier)
    state.multiplier = where(state.uses_fallback > 0.0, multiplier, state.multiplier)


def bound_regret(arm_count: int, rounds: Any) -> Any:
    """Return the bound on expected regret that docs/theory/default-policy.md proves."""
    root = np.sqrt(arm_count * rounds)
    budget = BUDGET_PER_ARM * arm_count + BUDGET_PER_ROOT * root
    overshoot = BLOCK_SIZE + arm_count * (1 / BLOCK_SIZE + 1 / MAX_EXPLORATION)
    overshoot += 2 / EXPLORATION * root
    coefficient_sum = np.sqrt(arm_count * (4 * arm_count + BARRIER_GROWTH * rounds))
    fallback = coefficient_sum * np.log(np.maximum(root, 1)) + (3 + 2 * EXPLORATION) * root
    return budget + overshoot + fallback + 2 * np.sqrt(rounds) + 3
