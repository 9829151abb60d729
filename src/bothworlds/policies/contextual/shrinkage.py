"""The hierarchical prior, fitted by empirical Bayes (automatic relevance determination).

An arm's weight in a column is Normal(w, tau), with w shared by the arms and tau by the column's
group. A feature that does not affect the choice gets a tau near 0, and so costs no exploration.
"""

from typing import Any

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import exp, log
from bothworlds.core.primitives import maximum, minimum, sqrt, sum_lanes
from bothworlds.core.state import Floats, compile_for_python
from bothworlds.policies.contextual.features import (
    FIRST_FEATURE_GROUP,
    INTERCEPT_GROUP,
    NO_COLUMN,
    FeatureState,
)
from bothworlds.policies.contextual.posterior import (
    LANES,
    scale_covariance,
    update_weight,
    view_as_vectors,
)
from bothworlds.policies.contextual.validation import MAX_FEATURES

INITIAL_VARIANCE, INITIAL_INTERCEPT_VARIANCE = 0.15, 1.0
MIN_VARIANCE, MAX_VARIANCE = 1e-4, 10.0  # the ends of the grid of tau, for clicks
SHARED_VARIANCE_RATIO = 0.1  # the prior variance of w, over tau
POOLING_WEIGHT = 0.4  # of each other feature's posterior in a feature's prior for tau
FEATURE_COUNT_PENALTY = 0.1  # the more features, the less likely is a large tau
MAX_STEP = 4.0  # the factor by which one refit can change tau
# Smaller changes of tau (a factor) and of w (in deviations) are not worth updating every arm.
MIN_STEP, MIN_MEAN_STEP = 1.5, 0.05


class ShrinkageState(FeatureState):
    grid_positions: Floats  # evenly spaced in [0, 1]
    grid_posteriors: Floats  # for each group, the probability of each tau on a logarithmic grid

    def allocate_shrinkage(self) -> None:
        self.allocate_features(is_nonlinear=True, variance=INITIAL_VARIANCE)
        self.grid_positions = np.linspace(0, 1, LANES)
        self.grid_posteriors = np.zeros((FIRST_FEATURE_GROUP + MAX_FEATURES) * LANES)
        compile_for_python(widen_intercepts)(self.address, INITIAL_INTERCEPT_VARIANCE)

    def initialize_weights(self, arm: int) -> None:
        """Give an added arm the prior, and let it differ from the other arms."""
        super().initialize_weights(arm)
        compile_for_python(widen_intercepts)(self.address, INITIAL_VARIANCE)

    def get_arrays(self) -> dict[str, np.ndarray]:
        length = (FIRST_FEATURE_GROUP + self.feature_count) * LANES
        return super().get_arrays() | {"grid_posteriors": self.grid_posteriors[:length]}


@kernel
def evaluate_column(state: ShrinkageState, group: int, column: int, tau: Any) -> tuple[Any, Any]:
    """Return the log marginal likelihood of `tau`, up to a constant, and the posterior mean of w.

    Each arm's data give a Gaussian factor for its weight: its marginal posterior over its prior.
    """
    shared_variance = SHARED_VARIANCE_RATIO * tau
    if group == INTERCEPT_GROUP:
        shared_variance = 0.0 * tau + MAX_VARIANCE
    prior_precision = 1.0 / state.prior_variances[group]
    log_likelihood = total_precision = total_shift = 0.0 * tau
    for arm in range(state.arms):
        index = arm * state.column_capacity + column
        precision = maximum(1.0 / state.variances[index] - prior_precision, 0.0)
        shift = state.weights[index] / state.variances[index]
        shift -= state.prior_means[column] * prior_precision
        factor = 1.0 / (1.0 + tau * precision)
        log_likelihood += log(factor) + tau * factor * shift * shift
        total_precision += factor * precision
        total_shift += factor * shift
    factor = 1.0 / (1.0 + shared_variance * total_precision)
    mean = shared_variance * factor * total_shift
    return 0.5 * (log_likelihood + log(factor) + mean * total_shift), mean


@kernel
def estimate_variance(state: ShrinkageState, group: int, grid: Any, prior: Any) -> float:
    """Update the group's posterior on the grid, and return its mean."""
    posteriors = view_as_vectors(state.grid_posteriors)
    log_likelihood, column = 0.0 * grid, state.first_columns[group]
    while column != NO_COLUMN:
        log_likelihood += evaluate_column(state, group, column, grid)[0]
        column = state.next_columns[column]
    posteriors[group], peak = log_likelihood, -np.inf
    for lane in range(LANES):
        peak = maximum(peak, state.grid_posteriors[group * LANES + lane])
    density = prior * exp(log_likelihood - peak)
    posteriors[group] = density / sum_lanes(density)
    return sum_lanes(posteriors[group] * grid)


@kernel
def replace_prior(state: ShrinkageState, group: int, tau: float) -> None:
    """Move the posteriors to the prior with this `tau` and re-estimated shared weights."""
    column, old_tau = state.first_columns[group], state.prior_variances[group]
    while column != NO_COLUMN:
        mean = evaluate_column(state, group, column, tau)[1]
        old_mean = state.prior_means[column]
        if tau != old_tau or abs(mean - old_mean) > MIN_MEAN_STEP * sqrt(tau):
            shift, precision = mean / tau - old_mean / old_tau, 1.0 / tau - 1.0 / old_tau
            for arm in range(state.arms):
                update_weight(state, arm, column, shift, precision)
            state.prior_means[column] = mean
        column = state.next_columns[column]
    state.prior_variances[group] = tau


@kernel
def refit_prior(state: ShrinkageState, dispersion: float) -> None:
    """Re-estimate each group's tau and each column's w."""
    exponent = view_as_vectors(state.grid_positions)[0] - 1.0
    grid = MAX_VARIANCE * exp(exponent * log(MAX_VARIANCE / (MIN_VARIANCE * dispersion)))
    posteriors, group_count = (
        view_as_vectors(state.grid_posteriors),
        FIRST_FEATURE_GROUP + state.feature_count,
    )
    feature_prior = 1.0 / (1.0 + FEATURE_COUNT_PENALTY * state.feature_count * grid)
    feature_prior /= sum_lanes(feature_prior)
    for group in range(FIRST_FEATURE_GROUP, group_count):
        feature_prior += POOLING_WEIGHT * posteriors[group]
    for group in range(group_count):
        if state.first_columns[group] != NO_COLUMN:
            prior = (
                feature_prior + posteriors[group]
                if group >= FIRST_FEATURE_GROUP
                else 0.0 * grid + 1.0
            )
            old_tau = state.prior_variances[group]
            tau = estimate_variance(state, group, grid, prior)
            tau = minimum(maximum(tau, old_tau / MAX_STEP), old_tau * MAX_STEP)
            replace_prior(state, group, old_tau if 1 / MIN_STEP < tau / old_tau < MIN_STEP else tau)


@kernel
def widen_intercepts(state: ShrinkageState, min_tau: float) -> None:
    replace_prior(state, INTERCEPT_GROUP, maximum(state.prior_variances[INTERCEPT_GROUP], min_tau))


@kernel
def discount_evidence(state: ShrinkageState, arm: int, retention: float) -> None:
    """Raise the arm's likelihood to the power `retention`, and keep its prior."""
    scale_covariance(state, arm, 1.0 / retention)
    for group in range(FIRST_FEATURE_GROUP + state.feature_count):
        column, precision = (
            state.first_columns[group],
            (1.0 - retention) / state.prior_variances[group],
        )
        while column != NO_COLUMN:
            update_weight(state, arm, column, precision * state.prior_means[column], precision)
            column = state.next_columns[column]
