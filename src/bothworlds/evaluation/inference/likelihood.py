"""Quasi-binomial likelihood ratios for weighted means.

An arm's mean, scaled to [0, 1], is treated as a proportion of a number of trials that is chosen to
match the estimated variance. For unweighted conversions this is the binomial likelihood, and for
symmetric outcomes it tends to the normal one. Unlike a Wald interval, it follows the skew of rare
events and revenue, and it is defined when an arm has no events.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bothworlds.evaluation.inference.boundary import compute_information
from bothworlds.evaluation.inference.sums import (
    ELIGIBLE_ROWS,
    EXPECTED_WW,
    EXPECTED_WWW,
    PLAYS,
    WW,
    Moments,
    Sums,
    W,
    detect_varying_propensity,
    divide_or_zero,
)

# Below either count the sample variance is unreliable, and only the bounds of the outcome are used.
MIN_EFFECTIVE_SIZE = 20
MIN_EFFECTIVE_EVENTS = 10
# These were chosen by simulation; benchmarks/evaluate_validity.py has cases that need them.
MISSING_EVENTS = 1.5
TAIL_FACTOR = 6
MAX_DISPERSION_EXCESS = 10
MIN_DISPERSION = 1e-12
TINY = 1e-300


@dataclass(frozen=True)
class Likelihood:
    """Arrays whose first axis has the arms of one comparison, and whose second has comparisons.

    Attributes:
        moments: The moments that were fitted, in the outcome's units.
        low: The outcome that is scaled to 0.
        span: The range of outcomes that is scaled to 1.
        proportion: The scaled mean.
        lower_size: The equivalent number of trials; 0 where the data do not limit the mean.
        upper_size: The same for means above the estimate, which differs for a skewed arm.
        degrees_of_freedom: Those of the variance estimate; infinite where none was needed.
        information: The position on the sequential boundary, per comparison.
        is_bounded: Whether `low` and `span` limit the mean even where the size is 0.
    """

    moments: Moments
    low: np.ndarray
    span: np.ndarray
    proportion: np.ndarray
    lower_size: np.ndarray
    upper_size: np.ndarray
    degrees_of_freedom: np.ndarray
    information: np.ndarray
    is_bounded: bool

    def compute_limits(self, critical_value: Any, directions: np.ndarray) -> np.ndarray:
        """Return the means at which each arm's signed root deviance reaches a value.

        Args:
            critical_value: A z-score per comparison.
            directions: Fractions of `critical_value` in [-1, 1], which form the last axis of the
                result. They broadcast against arms x comparisons x directions.
        """
        # Student's correction for the estimated variance, which `compute_z_score` inverts.
        ratio = np.clip(critical_value**2 / self.degrees_of_freedom, 1e-12, 100)
        deviance = critical_value**2 * np.expm1(ratio) / ratio
        proportion, is_upper = self.proportion[..., None], directions > 0
        size = np.where(is_upper, self.upper_size[..., None], self.lower_size[..., None])
        divergence = deviance[..., None] * directions**2 / np.maximum(2 * size, 1e-30)
        limit = _invert_divergence(np.where(is_upper, proportion, 1 - proportion), divergence)
        limit = self.low[:, None] + self.span[:, None] * np.where(is_upper, limit, 1 - limit)
        if self.is_bounded:
            return limit
        return np.where(size > 0, limit, np.where(is_upper, np.inf, -np.inf))

    def compute_z_score(self) -> np.ndarray:
        """Return the signed root deviance of "both arms have one mean", for each pair."""
        size = np.where(self.proportion < self.proportion[::-1], self.upper_size, self.lower_size)
        pooled = divide_or_zero((size * self.proportion).sum(0), size.sum(0))
        divergence = _compute_divergence(self.proportion, pooled)
        deviance = np.maximum(2 * (size * divergence).sum(0), 0) * size.all(0)
        ratio = np.maximum(deviance / self.degrees_of_freedom, 1e-12)
        sign = np.sign(self.proportion[0] - self.proportion[1])
        return sign * np.sqrt(deviance * np.log1p(ratio) / ratio)


def fit_likelihood(sums: Sums, arm_sums: np.ndarray) -> Likelihood:
    """Fit arms x comparisons x `SUM_COUNT` sums, where a comparison has one arm or two."""
    moments = sums.compute_moments(arm_sums)
    effective_size = moments.effective_size * _compute_support(sums, arm_sums)
    mean, variance = _pool_arms(moments, moments.observed_mean), moments.observed_variance
    event_rate = _estimate_event_rate(
        sums, mean, _pool_arms(moments, variance + (moments.observed_mean - mean) ** 2)
    )
    smallest_size = effective_size.min(axis=0)
    has_variance = smallest_size >= MIN_EFFECTIVE_SIZE
    has_variance &= (smallest_size * event_rate >= MIN_EFFECTIVE_EVENTS) & (not sums.is_proportion)
    bounds = sums.outcome_range or (sums.minimum, sums.minimum + abs(sums.minimum) + 1)
    low = np.where(has_variance, sums.minimum, bounds[0])
    span = np.where(has_variance, sums.maximum, bounds[1]) - low
    proportion = ((moments.mean - low) / span).clip(0, 1)
    unit_variance = proportion * (1 - proportion)

    dispersion = _estimate_dispersion(moments, low, span, has_variance)
    size = effective_size / dispersion
    # Events on rows with large weights may be missing by chance, so add their variance.
    missing = MISSING_EVENTS * _compute_excess_weight(arm_sums) * np.minimum(dispersion, 1)
    size /= 1 + size * divide_or_zero(missing**2, unit_variance + divide_or_zero(1, size))
    is_bounded = sums.outcome_range is not None
    size *= has_variance | is_bounded
    # The arm with the higher dispersion has a longer tail than this likelihood assumes. Skew that
    # both arms share cancels in their difference.
    skewness = divide_or_zero(1 - 2 * proportion, np.sqrt(size * unit_variance))
    excess = np.clip(dispersion / dispersion[::-1] - 1, 0, MAX_DISPERSION_EXCESS)
    skewness *= TAIL_FACTOR * has_variance * excess
    return Likelihood(
        moments,
        low,
        span,
        proportion,
        size / (1 + np.maximum(-skewness, 0)),
        size / (1 + np.maximum(skewness, 0)),
        np.where(has_variance, smallest_size * event_rate, np.inf),
        compute_information(_count_rows(sums, arm_sums), event_rate),
        is_bounded,
    )


def _pool_arms(moments: Moments, values: np.ndarray) -> np.ndarray:
    """Average `values` by plays over each pair, or over all arms if they are fitted alone."""
    axis = 0 if len(moments.plays) == 2 else None
    return divide_or_zero((moments.plays * values).sum(axis), moments.plays.sum(axis))


def _estimate_dispersion(
    moments: Moments, low: np.ndarray, span: np.ndarray, has_variance: np.ndarray
) -> np.ndarray:
    """Return each arm's variance as a fraction of the largest that its mean and the range allow."""
    largest, observed_largest = (
        np.maximum((mean - low) * (low + span - mean), 0)
        for mean in (moments.mean, moments.observed_mean)
    )
    own = divide_or_zero(moments.variance * moments.effective_size, largest)
    pooled_largest = _pool_arms(moments, observed_largest)
    pooled = divide_or_zero(_pool_arms(moments, moments.observed_variance), pooled_largest)
    pooled = np.where(pooled_largest > 0, np.maximum(pooled, MIN_DISPERSION), 1.0)
    if len(own) == 2:
        # A small arm misses the tail of the outcome, so the pooled variance is a lower bound.
        unit = divide_or_zero(largest, moments.effective_size)
        estimate = np.where(own > MIN_DISPERSION, own, pooled)
        estimate *= np.maximum(divide_or_zero(pooled * unit.sum(0), (estimate * unit).sum(0)), 1)
    else:
        # Nothing cancels the skew of one arm, so it also gets one more extreme outcome.
        extreme = np.maximum(moments.mean - low, low + span - moments.mean)
        estimate = np.maximum(own, pooled) + divide_or_zero(extreme**2, moments.plays * largest)
        estimate = np.minimum(estimate, np.maximum(own, 1))
    return np.where(has_variance, estimate, np.maximum(own, 1))


def _estimate_event_rate(sums: Sums, mean: Any, variance: Any) -> np.ndarray:
    """Return the fraction of rows that carry the variance: p (1 - p) for a conversion rate p."""
    distances = (mean - sums.minimum) ** 2, (sums.maximum - mean) ** 2
    lower, upper = (divide_or_zero(distance, distance + variance) for distance in distances)
    return np.minimum(lower * upper, sums.nonzero_count / max(sums.row_count, 1))


def _compute_support(sums: Sums, arm_sums: np.ndarray) -> np.ndarray:
    """Return the factor by which unsampled rows reduce each arm's effective sample size.

    An arm's weights should add up to its eligible rows. A deficit beyond 3 standard deviations
    is traffic in which its propensity was too small for it to be played at all.
    """
    squared_weight = arm_sums[..., WW]
    deficit = np.maximum(arm_sums[..., ELIGIBLE_ROWS] - arm_sums[..., W], 0)
    excess = np.maximum(deficit**2 - 9 * squared_weight, 0)
    is_adaptive = sums.has_distribution or detect_varying_propensity(sums.totals).any()
    return divide_or_zero(squared_weight, squared_weight + excess * is_adaptive)


def _compute_excess_weight(arm_sums: np.ndarray) -> np.ndarray:
    """Return how far the weights that dominate an arm's variance exceed its mean weight.

    The result is a fraction of its total weight, and 0 for a constant propensity.
    """
    squares, cubes, weight = (arm_sums[..., column] for column in (EXPECTED_WW, EXPECTED_WWW, W))
    # However large their weights, rows cannot add more to the true total than their number.
    heavy_weight = np.minimum(divide_or_zero(cubes, squares), divide_or_zero(squares**2, cubes))
    return np.maximum(
        divide_or_zero(heavy_weight, weight) - divide_or_zero(1, arm_sums[..., PLAYS]), 0
    )


def _count_rows(sums: Sums, arm_sums: np.ndarray) -> np.ndarray:
    """Return the plays, or the martingale's intrinsic time if adaptive weights make it larger."""
    plays = arm_sums[..., PLAYS].sum(axis=0)
    intrinsic_time = arm_sums[..., WW].sum(axis=0) / len(sums.arms) ** 2
    is_adaptive = detect_varying_propensity(arm_sums).any(axis=0)
    return np.maximum(plays, intrinsic_time * is_adaptive) / sums.slate


def _compute_divergence(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Return the Kullback-Leibler divergence of Bernoulli(p) from Bernoulli(q)."""
    return p * np.log((p + TINY) / (q + TINY)) + (1 - p) * np.log((1 - p + TINY) / (1 - q + TINY))


def _invert_divergence(p: np.ndarray, divergence: np.ndarray) -> np.ndarray:
    """Return the q >= p whose divergence from p is `divergence`."""
    # Newton's method in -ln(1 - q), in which the divergence is convex, from an upper bound.
    divergence = np.minimum(divergence, 50)
    distance = divergence + np.sqrt(divergence * (divergence + 2 * p))
    q = np.minimum(p + np.minimum(distance, np.sqrt(2 * (1 - p) * divergence)), 1 - 1e-15)
    for _ in range(4):
        excess = np.maximum(_compute_divergence(p, q) - divergence, 0)
        step = divide_or_zero(excess * q, q - p)
        q = np.maximum(q - (1 - q) * np.expm1(step), p)
    return np.where(q < 1 - 1e-12, q, 1.0)
