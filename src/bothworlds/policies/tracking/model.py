"""The learner of tracking-v1: Bayesian model averaging over two models of the arms' losses.

In the shared-level model, loss = level + offset[arm] + noise, with constant offsets and a level
that may move freely. In the change-point model, each arm's mean is constant until it is redrawn.
Both are updated once per block of feedbacks. The variances of their estimates are stored in units
of the arm's noise variance, so the learner is invariant to the scale of the losses.
"""

import math
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import exp, smallest, total
from bothworlds.core.primitives import maximum, minimum, sqrt, where
from bothworlds.core.state import PerArm, Real, Scratch
from bothworlds.policies.solvers.ftrl import FtrlState
from bothworlds.policies.solvers.slates import select_kth_smallest

BLOCK_SIZE = 32  # feedbacks; the first blocks are shorter
PRIOR_COUNT = 10.0  # pseudo-count of the prior that an arm equals the others
ORIGIN_COUNT = 200.0  # the first feedbacks, whose mean loss is the prior mean
LEVEL_COUNT = 4.0  # pseudo-count of the previous block's level and play fractions
# Hazard rates are per unit of ln(feedback count + AGE_OFFSET).
AGE_OFFSET = 1000.0
BASE_HAZARD = 1.15  # divided by the square root of the number of arms
GAP_DAMPING = 16.0  # the base hazard is divided by 1 + this x (gap^2 / noise variance)
HAZARD_PER_CHANGE = 3.5  # added for each change detected in the same arm
MODEL_HAZARD = 0.4  # of a switch between the two models
# A redrawn mean has the variance SPREAD_FACTOR x (variance of the arms' means), within soft limits.
SPREAD_FACTOR, MIN_JUMP_VARIANCE, MAX_JUMP_VARIANCE = 5.0, 0.008, 0.4
MERGE_RATE = 0.025  # of the changed component into the unchanged one, per unit of information
SHARPNESS = 4.5
LEADER_VARIANCE_WEIGHT = 0.2
MIN_SCALE = 1e-9  # of the noise and the range of losses; rounding errors are smaller
TINY = 1e-30  # keeps decaying values from becoming subnormal, which is slow


class ModelState(FtrlState):
    block_count: PerArm  # feedbacks in the current block
    block_loss: PerArm  # their sum
    feedback_count: PerArm
    squared_errors: PerArm  # the sum over the arm's prediction errors
    noise_variance: PerArm
    # The shared-level model.
    level: Real
    offset: PerArm
    offset_variance: PerArm
    play_fraction: PerArm  # of the recent unmasked feedbacks
    # The change-point model: two Gaussian components per arm, with means relative to `origin`.
    origin: Real
    unchanged_mean: PerArm
    unchanged_variance: PerArm
    changed_mean: PerArm
    changed_variance: PerArm
    change_probability: PerArm  # the weight of the changed component
    mixture_mean: PerArm
    change_count: PerArm  # detected changes, weighted by their squared size
    change_model_probability: Real
    expected_fraction: Scratch  # of the block's plays; the reference of all contrasts


@kernel
def update_noise_variances(state: Any) -> Real:
    """Set each arm's noise variance to at least the pooled variance, and return the latter."""
    pooled = total(state.squared_errors) / total(state.feedback_count) + MIN_SCALE * MIN_SCALE
    for arm in range(state.arms):
        count = state.feedback_count[arm]
        excess = maximum(state.squared_errors[arm] - count * pooled, 0.0)
        state.noise_variance[arm] = pooled + excess / (count + PRIOR_COUNT)
    return pooled


@kernel
def update_shared_level(state: Any, count: Real, rate: Real, log_time: Real) -> None:
    """Update the shared-level model, and the posterior probability of the change-point model.

    Both use only contrasts between the arms within the block, in which the level cancels.
    """
    residual_sum = mean_difference = log_likelihood_ratio = 0.0
    for arm in range(state.arms):
        offset = state.offset[arm]
        residual_sum += state.block_loss[arm] - state.block_count[arm] * (state.level + offset)
        mean_difference += state.expected_fraction[arm] * (state.mixture_mean[arm] - offset)
    level = state.level = state.level + rate * residual_sum / count
    residual_sum *= 1.0 - rate
    for arm in range(state.arms):
        plays, offset = state.block_count[arm], state.offset[arm]
        residual = state.block_loss[arm] - plays * (level + offset)
        difference = state.mixture_mean[arm] - offset - mean_difference
        improvement = difference * (residual - 0.5 * plays * difference)
        log_likelihood_ratio += improvement / state.noise_variance[arm]
        fraction, variance = state.expected_fraction[arm], state.offset_variance[arm]
        variance /= 1.0 + variance * (plays * (1.0 - 2.0 * fraction) + count * fraction * fraction)
        state.offset[arm] = offset + variance * (residual - fraction * residual_sum)
        state.offset_variance[arm] = variance
    posterior = apply_bayes_rule(state.change_model_probability, exp(log_likelihood_ratio))
    switch_probability = minimum(MODEL_HAZARD * log_time, 0.5)
    state.change_model_probability = posterior + switch_probability * (1.0 - 2.0 * posterior)


@kernel
def apply_bayes_rule(prior: Real, likelihood_ratio: Real) -> Real:
    return prior * likelihood_ratio / (prior * likelihood_ratio + (1.0 - prior))


@kernel
def merge_gaussians(
    mean: Real, variance: Real, other_mean: Real, other_variance: Real, weight: Real, noise: Real
) -> tuple[Real, Real]:
    """Return the moments of a mixture in which the other component has the given `weight`."""
    difference = other_mean - mean
    between = (1.0 - weight) * difference * difference / noise
    return mean + weight * difference, variance + weight * (other_variance - variance + between)


@kernel
def update_change_points(state: Any, pooled_variance: Real, log_time: Real) -> None:
    """Take one step of a two-component Gaussian sum filter for each arm."""
    population_mean, spread = total(state.mixture_mean) / state.arms, 0.0
    for arm in range(state.arms):
        deviation = state.mixture_mean[arm] - population_mean
        spread += deviation * deviation
    jump = SPREAD_FACTOR * spread / (max(state.arms - 1, 1) * pooled_variance) + MIN_JUMP_VARIANCE
    jump /= 1.0 + jump / MAX_JUMP_VARIANCE
    base_hazard = BASE_HAZARD / math.sqrt(state.arms)
    leader = select_kth_smallest(state.mixture_mean, state.slate)
    for arm in range(state.arms):
        plays, noise = state.block_count[arm], state.noise_variance[arm]
        old_mean, old_variance = state.unchanged_mean[arm], state.unchanged_variance[arm]
        new_mean, new_variance = state.changed_mean[arm], state.changed_variance[arm]
        probability = state.change_probability[arm]

        # As it gains evidence, the changed component merges into the unchanged one.
        merged = probability * minimum(MERGE_RATE * plays * jump, 0.5)
        size = new_mean - old_mean
        state.change_count[arm] += merged * probability * size * size / (noise * jump)
        probability -= merged
        old_mean, old_variance = merge_gaussians(
            old_mean, old_variance, new_mean, new_variance, merged / (1.0 - probability), noise
        )

        # A change redraws the mean around its reflection in the population mean.
        gap = maximum(state.mixture_mean[arm] - leader, 0.0)
        hazard = base_hazard / (1.0 + GAP_DAMPING * gap * gap / noise)
        hazard = minimum((hazard + HAZARD_PER_CHANGE * state.change_count[arm]) * log_time, 0.5)
        probability += hazard * (1.0 - probability)
        reflection = 2.0 * population_mean - state.mixture_mean[arm]
        new_mean, new_variance = merge_gaussians(
            new_mean, new_variance, reflection, jump, hazard / probability, noise
        )

        # The Kalman update of each component, and Bayes' rule between them.
        loss = state.block_loss[arm] - plays * state.origin
        old_residual, new_residual = loss - plays * old_mean, loss - plays * new_mean
        old_factor = 1.0 / (1.0 + plays * old_variance)
        new_factor = 1.0 / (1.0 + plays * new_variance)
        fit = old_residual * old_residual * old_factor - new_residual * new_residual * new_factor
        ratio = sqrt(new_factor / old_factor) * exp(0.5 * fit / (noise * maximum(plays, 1.0)))
        probability = minimum(apply_bayes_rule(probability, ratio), 0.9999)
        old_variance, new_variance = old_variance * old_factor, new_variance * new_factor
        old_mean += old_variance * old_residual
        new_mean += new_variance * new_residual

        state.unchanged_mean[arm], state.unchanged_variance[arm] = old_mean, old_variance
        state.changed_mean[arm], state.changed_variance[arm] = new_mean, new_variance
        state.change_probability[arm] = probability
        state.mixture_mean[arm] = old_mean + probability * (new_mean - old_mean)


@kernel
def update_predictions(state: Any, min_loss: Real, max_loss: Real) -> None:
    """Average the two models' contrasts, and add the current level."""
    level = state.level
    for arm in range(state.arms):
        shift = state.change_model_probability * (state.mixture_mean[arm] - state.offset[arm])
        state.prediction[arm] = state.offset[arm] + shift
        level -= state.expected_fraction[arm] * shift
    for arm in range(state.arms):
        state.prediction[arm] = minimum(maximum(state.prediction[arm] + level, min_loss), max_loss)


@kernel
def compute_odds(state: Any, is_change_model: bool, odds: PerArm) -> None:
    """Fill `odds` with one model's mean of exp(-SHARPNESS z |z|) over each arm's components.

    z is the gap to the leader in standard errors. In a slate of k, the leader is the k-th best arm.
    """
    mean = old_mean = new_mean = state.offset
    old_variance = new_variance = state.offset_variance
    if is_change_model:
        mean, old_mean, new_mean = state.mixture_mean, state.unchanged_mean, state.changed_mean
        old_variance, new_variance = state.unchanged_variance, state.changed_variance
    leader = select_kth_smallest(mean, state.slate)
    for arm in range(state.arms):
        noise, probability = state.noise_variance[arm], state.change_probability[arm]
        _, variance = merge_gaussians(
            old_mean[arm], old_variance[arm], new_mean[arm], new_variance[arm], probability, noise
        )
        odds[arm] = where(mean[arm] == leader, variance * noise, math.inf)
    leader_variance = LEADER_VARIANCE_WEIGHT * smallest(odds)
    for arm in range(state.arms):
        noise, probability = state.noise_variance[arm], state.change_probability[arm]
        # A component is never credited with more than its arm's mean.
        min_gap = minimum(mean[arm] - leader, 0.0)
        old_gap = maximum(old_mean[arm] - leader, min_gap)
        new_gap = maximum(new_mean[arm] - leader, min_gap)
        old_score = old_gap * abs(old_gap) / (old_variance[arm] * noise + leader_variance)
        new_score = new_gap * abs(new_gap) / (new_variance[arm] * noise + leader_variance)
        old_odds, new_odds = exp(-SHARPNESS * old_score), exp(-SHARPNESS * new_score)
        odds[arm] = (1.0 - probability) * old_odds + probability * new_odds


@kernel
def discount_estimates(mean: PerArm, variance: PerArm, retention: Real, slate: int) -> None:
    """Discount the evidence, and replace it with a prior centred on the leader."""
    leader, prior_precision = select_kth_smallest(mean, slate), (1.0 - retention) * PRIOR_COUNT
    for arm in range(len(mean)):
        variance[arm] /= retention + prior_precision * variance[arm]
        mean[arm] += prior_precision * variance[arm] * (leader - mean[arm])
