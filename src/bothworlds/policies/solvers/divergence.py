"""Inverting the Kullback-Leibler divergence between Bernoulli distributions."""

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import exp, log
from bothworlds.core.primitives import maximum, sqrt
from bothworlds.core.state import Real

TINY = 1e-30


@kernel
def invert_kl_divergence(mean: Real, divergence: Real) -> Real:
    """Return the smallest q with kl(mean, q) <= divergence, which must be positive.

    kl is convex in ln(mean / q). The initial value is exact in the limits of small and large
    divergence, so three Newton steps suffice, and a fixed count vectorises.
    """
    positive_mean = maximum(mean, TINY)
    ratio = divergence / positive_mean
    log_ratio = ratio + sqrt(2.0 * ratio * (1.0 - positive_mean))
    log_ratio = _take_newton_step(positive_mean, divergence, log_ratio)
    log_ratio = _take_newton_step(positive_mean, divergence, log_ratio)
    return mean * exp(-_take_newton_step(positive_mean, divergence, log_ratio))


@kernel
def _take_newton_step(mean: Real, divergence: Real, log_ratio: Real) -> Real:
    q = mean * maximum(exp(-log_ratio), TINY)
    excess = (
        mean * log_ratio + (1.0 - mean) * log((1.0 - mean) / maximum(1.0 - q, TINY)) - divergence
    )
    return log_ratio - excess * (1.0 - q) / maximum(mean - q, TINY * TINY)
