"""Intervals for a mean in [0, 1]: exact confidence sequences by betting, and an approximate one.

For y >= 0 with conditional means m_t, and a constant bet b >= 0, the product of
(1 + b y_t)/(1 + b m_t) is a martingale. Because ln is concave, replacing each m_t by their running
average can only lower it. So a mixture over constant bets, with Ville's inequality, bounds that
average from below at all times, however the means drift. Upper limits bet on 1 - x.
"""

from typing import Any

import numpy as np

from bothworlds.evaluation.inference.sums import divide_or_zero
from bothworlds.evaluation.off_policy.moments import (
    WW,
    WWX,
    WWXX,
    WX,
    W,
    compute_squared_error,
    stack_complement,
)

BETS = np.geomspace(2e-4, 200, 32)


def compute_log_prior(median_bet: float) -> np.ndarray:
    """Return a log-normal prior on `BETS`. The best bet is near 3 / (deviation x sqrt(rows))."""
    log_density = -0.5 * (np.log(BETS / median_bet) / 2.6) ** 2
    return log_density - np.logaddexp.reduce(log_density)


WEIGHTED_LOG_PRIOR = compute_log_prior(0.02)  # for 10² to 10⁸ rows and deviations of 0.03 to 10
UNWEIGHTED_LOG_PRIOR = compute_log_prior(0.3)


def bound_log_wealth(total: Any, squares: Any, bets: Any) -> np.ndarray:
    """Return a lower bound on the sum of ln(1 + bet y), for y >= 0 with these sums of y and y².

    It is exact when y takes one value besides 0. (Jensen's inequality: ln(1 + bet y)/y is convex.)
    """
    typical = divide_or_zero(squares, total)
    return divide_or_zero(total, typical) * np.log1p(bets * typical)


def compute_betting_interval(log_wealth: np.ndarray, row_count: Any, alpha: float) -> np.ndarray:
    """Return the means that the mixture does not reject.

    Args:
        log_wealth: For x and for 1 - x, each bet's log-wealth plus its log-prior.
        row_count: The number of rows.
        alpha: The two-sided error rate.
    """
    row_count = np.maximum(row_count, 1e-9)[..., None, None]
    surplus = log_wealth + np.log(alpha / 2)
    limit = (np.expm1(np.minimum(surplus / row_count, 100)) / BETS).max(-1).clip(0)
    # The mixture is convex and decreasing in the mean, so Newton's iterates stay conservative.
    for _ in range(5):
        stakes = BETS * limit[..., None]
        terms = surplus - row_count * np.log1p(stakes)
        excess = np.logaddexp.reduce(terms, axis=-1)
        slope = (np.exp(terms - excess[..., None]) * row_count * BETS / (1 + stakes)).sum(-1)
        limit = limit + np.maximum(excess, 0) / slope
    return _combine_limits(limit)


def compute_confidence_sequence(moments: np.ndarray, level: float) -> np.ndarray:
    """Return limits for the average mean of unweighted rows, on the last axis."""
    sides = stack_complement(moments)
    log_wealth = bound_log_wealth(sides[..., WX, None], sides[..., WWXX, None], BETS)
    return compute_betting_interval(log_wealth + UNWEIGHTED_LOG_PRIOR, moments[..., W], 1 - level)


def compute_approximate_interval(moments: np.ndarray, level: float) -> np.ndarray:
    """Return fixed-sample limits around the weighted mean, on the last axis.

    Each limit adds one worst-case row of typical weight, and takes a quantile of the beta
    distribution with the resulting mean and variance. Unweighted clicks give Clopper and Pearson's.
    """
    from scipy.special import betaincinv

    sides = stack_complement(moments)
    extra = divide_or_zero(sides[..., WW], sides[..., W])
    weight, squared_weight = sides[..., W] + extra, sides[..., WW] + extra**2
    mean = divide_or_zero(sides[..., WX], weight)
    observed = compute_squared_error(sides, mean) + (extra * mean) ** 2
    # Rows with large weights may lack clicks by chance, so take at least the squared error that
    # the clicks would give if they were independent of the weights.
    expected = mean * (divide_or_zero(sides[..., WWXX], sides[..., WWX]) - mean) * squared_weight
    variance = divide_or_zero(np.maximum(observed, expected), weight**2 + squared_weight)
    size = divide_or_zero(mean * (1 - mean), variance) - 1
    limits = betaincinv(mean * size, (1 - mean) * size, (1 - level) / 2)
    return _combine_limits(np.nan_to_num(limits))


def _combine_limits(lower: np.ndarray) -> np.ndarray:
    """Return an interval from the lower limits of x and of 1 - x, or [0, 1] if they cross."""
    limits = np.stack([lower[..., 0], 1 - lower[..., 1]], axis=-1)
    return np.where(limits[..., :1] < limits[..., 1:], limits, [0.0, 1.0])
