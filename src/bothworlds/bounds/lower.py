"""Regret lower bounds."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr

from bothworlds.bounds.arguments import SuboptimalArms, get_arms_and_span, get_suboptimal_arms
from bothworlds.bounds.bound import PUBLISHED, Bound, make_logarithmic_bound
from bothworlds.core.validation import number_in
from bothworlds.simulation.measures import Measures


def compute_bernoulli_kl(p: Any, q: Any) -> Any:
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)


def compute_lai_robbins_rate(arms: SuboptimalArms) -> float:
    """Return the sum of gap / kl(mean, best mean)."""
    return float(np.sum(arms.gaps / compute_bernoulli_kl(arms.means, arms.best_mean)))


def minimax_lower(instance: int | Measures, gap: float | None = None) -> Bound:
    """Return sqrt(K T) / 20, the regret that every bandit policy has on some instance, for T >= K.

    Args:
        instance: The number of arms, or the result of `measure`, which also sets the units.
        gap: If given, the bound is on `LowerBound` with this gap, averaged over its best arm.

    Returns:
        The bound.

    Examples:
        >>> import bothworlds as bw
        >>> bw.bounds.minimax_lower(4)(10_000)
        10.0
    """
    k, span = get_arms_and_span(instance)
    if gap is None:
        name = "minimax lower bound"
        return Bound(name, PUBLISHED, lambda t: np.where(t >= k, np.sqrt(k * t) / 20, np.nan), span)
    gap = number_in("gap", gap, 0, 1, ends="()")
    divergence = gap * math.log((1 + gap) / (1 - gap))

    def compute_bound(t: np.ndarray) -> Any:
        return np.maximum(t * gap * (1 - 1 / k - np.sqrt(divergence * t / (2 * k))), 0)

    return Bound(f"lower bound at gap {gap:g}", PUBLISHED, compute_bound, span)


def lai_robbins(
    instance: Measures | None = None,
    *,
    losses: ArrayLike | None = None,
    rewards: ArrayLike | None = None,
) -> Bound:
    """Return ln T times the sum of gap / kl(mean, best mean), for Bernoulli arms.

    It bounds the regret of consistent policies from below in the limit, but not at a finite T.

    Args:
        instance: The result of `measure`, which also sets the units.
        losses: Instead of `instance`, the mean losses in [0, 1].
        rewards: Instead of `instance`, the mean rewards in [0, 1].

    Returns:
        The bound.

    Examples:
        >>> import bothworlds as bw
        >>> round(bw.bounds.lai_robbins(losses=[0.5] + [0.9] * 4)(10_000))
        40
    """
    arms = get_suboptimal_arms(instance, losses, rewards, None)
    rate = compute_lai_robbins_rate(arms)
    return make_logarithmic_bound("Lai-Robbins lower bound", rate, arms.span)


def variance_lower(
    instance: Measures | None = None,
    *,
    losses: ArrayLike | None = None,
    rewards: ArrayLike | None = None,
    variances: ArrayLike | None = None,
) -> Bound:
    """Return the asymptotic lower bound for the hardest arms with given means and variances.

    The hardest loss takes the values 0 and mean + variance / mean. For a small gap, its term is
    about 2 variance / gap times ln T. This form is derived here.

    Args:
        instance: The result of `measure`, which also sets the units.
        losses: Instead of `instance`, the mean losses in [0, 1].
        rewards: Instead of `instance`, the mean rewards in [0, 1].
        variances: The variance of all arms or of each. None means the Bernoulli variances.

    Returns:
        The bound.

    Examples:
        >>> import bothworlds as bw
        >>> round(bw.bounds.variance_lower(losses=[0.5, 0.6], variances=0.01)(10_000))
        7
    """
    arms = get_suboptimal_arms(instance, losses, rewards, variances)
    high = arms.means + arms.variances / arms.means
    rate = np.sum(arms.gaps / compute_bernoulli_kl(arms.means / high, arms.best_mean / high))
    return make_logarithmic_bound("variance lower bound", rate, arms.span)
