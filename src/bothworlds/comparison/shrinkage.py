"""Empirical Bayes estimates of the arms' means.

Noise spreads observed means further apart than the true ones, so a simulation of the observed means
would credit a policy with finding differences that do not exist.
"""

import math

import numpy as np

SIGNIFICANCE = 0.05
MIN_EXPECTED_COUNT = 5  # of successes and failures in every arm, for the chi-squared approximation
SIMULATION_COUNT = 999


def compute_p_value(
    counts: np.ndarray, sums: np.ndarray, variances: np.ndarray | None = None
) -> float:
    """Test that all arms have one mean. Without `variances`, outcomes are 0 or 1.

    This is Pearson's test, by simulation where expected counts are small.
    """
    pooled, statistic = (
        _compute_pooled_mean(counts, sums),
        _compute_statistic(counts, sums, variances),
    )
    if variances is not None or counts.min() * min(pooled, 1 - pooled) >= MIN_EXPECTED_COUNT:
        return compute_chi_squared_tail(float(statistic), len(counts) - 1)
    generator, exceedance_count = np.random.default_rng(0), 0
    counts = np.ceil(counts - 1e-9).astype(np.int64)
    batch_count = min(1 + len(counts) // 1000, SIMULATION_COUNT)
    for batch in np.array_split(np.arange(SIMULATION_COUNT), batch_count):
        samples = generator.binomial(counts, pooled.clip(0, 1), (len(batch), len(counts)))
        exceedance_count += int(
            (_compute_statistic(counts, samples) >= statistic * (1 - 1e-9)).sum()
        )
    return (1 + exceedance_count) / (1 + SIMULATION_COUNT)


def compute_chi_squared_tail(value: float, degrees_of_freedom: int) -> float:
    """Sum the finite series, since importing SciPy takes longer than a small comparison."""
    half = max(value / 2, 1e-300)
    orders = np.arange(degrees_of_freedom / 2 - 1, -0.25, -1).tolist()
    terms = (math.exp(k * math.log(half) - half - math.lgamma(k + 1)) for k in orders)
    return min(sum(terms) + degrees_of_freedom % 2 * math.erfc(math.sqrt(half)), 1.0)


def shrink_means(
    counts: np.ndarray, sums: np.ndarray, p_value: float, variances: np.ndarray | None = None
) -> np.ndarray:
    """Return posterior means under a prior that is fitted by the method of moments.

    If `p_value` is not significant, all arms get the pooled mean: the moment estimate alone would
    find a spread in a third or more of all A/A tests.
    """
    counts = counts.astype(float)
    degrees_of_freedom, total = len(counts) - 1, counts.sum()
    # If a fraction rho of the variance lies between arms, the statistic's mean exceeds the degrees
    # of freedom by rho * leverage.
    excess = _compute_statistic(counts, sums, variances) - degrees_of_freedom
    leverage = total - (counts**2).sum() / total - degrees_of_freedom
    if p_value > SIGNIFICANCE or excess <= 0 or leverage <= 0:
        return np.full(len(counts), _compute_pooled_mean(counts, sums))
    rho = min(excess / leverage, 0.5)  # the prior weighs at least one observation
    weights, observed = counts / (counts + 1 / rho - 1), sums / counts
    return weights * observed + (1 - weights) * np.average(observed, weights=weights)


def _compute_pooled_mean(counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
    return sums.sum(axis=-1, dtype=float) / counts.sum(dtype=float)


def _compute_statistic(
    counts: np.ndarray, sums: np.ndarray, variances: np.ndarray | None = None
) -> np.ndarray:
    """Return the between-arm sum of squares over the total variance, for each row of `sums`."""
    pooled = _compute_pooled_mean(counts, sums)
    squares = ((sums - counts * pooled[..., None]) ** 2 / counts).sum(axis=-1)
    if variances is None:
        return squares / np.maximum(pooled * (1 - pooled), 1e-300)
    return squares / max((counts @ variances + squares) / counts.sum(), 1e-300)
