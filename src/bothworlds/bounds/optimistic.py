"""Regret terms of the optimistic policies, as functions of their squared prediction errors S."""

import math
from typing import Any

import numpy as np

from bothworlds.policies.lb_inf import PREDICTION_STEP, LBInf
from bothworlds.policies.lb_inf_v import LBInfV, compute_log_horizon


def compute_stability_constant(epsilon: float) -> float:
    """Return delta: a round's stability is at most alpha / (2 beta) + delta alpha / beta^2."""
    initial_beta = 1 + epsilon
    return initial_beta**3 * math.log(initial_beta / epsilon) - initial_beta**2 - initial_beta / 2


def bound_hybrid_arm(alphas: Any, gamma: float, epsilon: float) -> Any:
    """Return one arm's term in LB-INF-V's regret, F(beta) + 1/2 + delta, from its sum of alpha."""
    initial_beta, delta = 1 + epsilon, compute_stability_constant(epsilon)
    beta = np.sqrt(initial_beta**2 + alphas / gamma)
    return gamma * (2 * beta - initial_beta + 2 * delta * np.log(beta / initial_beta)) + 0.5 + delta


def bound_barrier_arm(deviations: Any, gamma: float) -> Any:
    """Return one arm's term in LB-INF's regret, from its sum of d^2 (1[played] - p)^2."""
    return gamma * (3 * np.sqrt(4 + deviations / gamma) - 4) + 0.5


def bound_comparator_loss(policy: Any, arms: int, t: Any) -> Any:
    """Bound the regret of the proofs' comparator, which has probability 1 / T on every arm."""
    return arms * np.maximum(t / math.exp(compute_log_horizon(policy.horizon, arms)), 1)


def bound_squared_errors(
    policy: Any, comparator_error: Any, plays: Any, arms: int, path_length: float = 0.0
) -> Any:
    """Bound S over `arms` arms, given a comparator prediction's squared error and path length.

    Only the moving-average predictions can compete with a comparator of positive path length.
    """
    if isinstance(policy, LBInfV):
        return (
            comparator_error + arms * (0.25 + np.log(1 + plays / arms))
            if path_length == 0
            else np.inf
        )
    step = PREDICTION_STEP if isinstance(policy, LBInf) else policy.eta
    return (comparator_error + (arms / 4 + 2 * path_length) / step) / (1 - 2 * step)


def bound_restarts(policy: Any, arms: int, local_norms: Any) -> Any:
    """Bound BROAD-OMD's regret against its comparator, for penalty = K ln T.

    An epoch at rate r costs at most penalty / r + r Z, with Z <= penalty / (3 r^2) + 2. The rates
    halve, and an epoch starts only if the previous one reached its threshold on Z.
    """
    penalty, eta = arms * compute_log_horizon(policy.horizon, arms), policy.eta
    return 4 / 3 * penalty / eta + 16 / 3 * np.sqrt(3 * penalty * local_norms) + 4 * eta
