"""Regret bounds with explicit constants. Each function returns a callable `Bound`."""

from bothworlds.bounds.bound import Bound
from bothworlds.bounds.fixed_gaps import asymptotic, self_bounding, stochastic
from bothworlds.bounds.lower import lai_robbins, minimax_lower, variance_lower
from bothworlds.bounds.tails import high_probability
from bothworlds.bounds.worst_case import adversarial

__all__ = [
    "Bound",
    "adversarial",
    "asymptotic",
    "high_probability",
    "lai_robbins",
    "minimax_lower",
    "self_bounding",
    "stochastic",
    "variance_lower",
]
