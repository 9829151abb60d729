"""The formulas of the gap-dependent bounds.

Each takes the slack C of the self-bounding constraint, and returns a status and a curve.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bothworlds.bounds import optimistic as terms
from bothworlds.bounds.arguments import SuboptimalArms
from bothworlds.bounds.bound import (
    DERIVED,
    PUBLISHED,
    Curve,
    mask_after,
)
from bothworlds.bounds.lower import compute_bernoulli_kl, compute_lai_robbins_rate
from bothworlds.policies.broad_omd import BroadOMD
from bothworlds.policies.imed import IMED
from bothworlds.policies.kl_ucb import KLUCB
from bothworlds.policies.lb_inf import LBInf
from bothworlds.policies.lb_inf_v import LBInfV, compute_log_horizon
from bothworlds.policies.lb_inf_v_mod import LBInfVMod
from bothworlds.policies.moss import MOSS
from bothworlds.policies.thompson import Thompson
from bothworlds.policies.tsallis_inf import TsallisInf
from bothworlds.policies.ucb1 import UCB1
from bothworlds.policies.ucb_v import UCBV

GAP_ONLY = TsallisInf, LBInf, BroadOMD  # their bounds require constant gaps, not i.i.d. losses
COMPLEX_STEP = 1e-30  # f(x + i h) = f(x) + i h f'(x), to rounding


def _bound_ucb1(policy: UCB1, arms: SuboptimalArms, slack: float) -> tuple[str, Curve]:
    """Use Auer et al. 2002 at c = 2, and Theorem 2.1 of Bubeck and Cesa-Bianchi 2012 otherwise."""
    rate, c = _compute_ucb1_rate(policy, arms), policy.c
    constant = (1 + math.pi**2 / 3) * arms.gaps.sum() if c == 2 else len(arms.gaps) * c / (c - 1)
    return PUBLISHED, lambda t: rate * np.log(t) + constant


def _bound_ucb_v(policy: UCBV, arms: SuboptimalArms, slack: float) -> tuple[str, Curve]:
    return PUBLISHED, lambda t: _compute_ucb_v_rate(policy, arms) * np.log(np.maximum(t, 2))


def _bound_moss(policy: MOSS, arms: SuboptimalArms, slack: float) -> tuple[str, Curve]:
    if policy.horizon is None:
        raise ValueError(f"{policy} has no explicit stochastic bound; that requires horizon")
    regret = 49 * math.sqrt(arms.arm_count * policy.horizon)
    return PUBLISHED, lambda t: mask_after(regret, t, policy.horizon)


def _bound_kl_ucb(policy: KLUCB, arms: SuboptimalArms, slack: float) -> tuple[str, Curve]:
    """Minimise over two margins that fit in the gap, in the ratio that minimises the constant."""
    ratio = 4 ** (1 / 3)
    margin = arms.gaps * np.geomspace(1e-3, 0.99, 100)[:, None] / (1 + ratio)
    rates = arms.gaps / compute_bernoulli_kl(arms.means - margin, arms.best_mean + ratio * margin)
    constants = arms.gaps * (1 / 2 + 2 / ratio**2) / margin**2

    def compute_bound(t: float) -> float:
        return (rates * math.log1p(t * math.log(t) ** 2) + constants).min(axis=0).sum()

    return PUBLISHED, np.vectorize(compute_bound, otypes=[float])


def _bound_tsallis_inf(policy: TsallisInf, arms: SuboptimalArms, slack: float) -> tuple[str, Curve]:
    _require_half_alpha(policy)
    k, inverse_gaps = arms.arm_count, 1 / arms.gaps

    def compute_bound(t: np.ndarray) -> Any:
        gap_sum, constant = (np.log(t) + 3) * inverse_gaps.sum(), 1.5 * math.sqrt(k)
        if policy.estimator == "iw":
            return 4 * gap_sum + 2 * inverse_gaps.max() + 4 * np.log(t) + constant + 8 + slack
        x = gap_sum + 2 * inverse_gaps.max()
        lower_order = 28 * k * np.log(t) + constant + 32
        return np.where(slack > x, 2 * np.sqrt(x * slack), x + slack) + lower_order

    return PUBLISHED, compute_bound


def _bound_by_plays(policy: Any, arms: SuboptimalArms, slack: float, plays: Any) -> tuple[Any, Any]:
    """Bound regret by a concave term for each suboptimal arm's plays, and one for their sum."""
    gamma = compute_log_horizon(policy.horizon, arms.arm_count)
    if isinstance(policy, BroadOMD):
        return 0 * plays, terms.bound_restarts(policy, arms.arm_count, 2 * plays.sum())
    if isinstance(policy, LBInf):
        return terms.bound_barrier_arm(plays, gamma), terms.bound_barrier_arm(plays.sum(), gamma)
    alphas = terms.bound_squared_errors(policy, arms.variances * plays + slack, plays, 1)
    best_arm_term = terms.bound_hybrid_arm(2 * plays.sum() / gamma**0.5, gamma, policy.epsilon)
    return terms.bound_hybrid_arm(alphas, gamma, policy.epsilon), best_arm_term


def _solve_self_bound(policy: Any, arms: SuboptimalArms, slack: float) -> tuple[str, Curve]:
    """Find the largest R with sum(gap P) - slack <= R <= `_bound_by_plays` at the plays P.

    The right side is concave, so its tangent at any P gives a valid bound. The loop moves P to
    where the slopes are proportional to the gaps.
    """
    k, gaps = arms.arm_count, arms.gaps  # k is the comparator's loss up to the horizon
    plays, best = 1e6 / gaps**2, (math.inf, 0.0, 0.0)
    for _ in range(300):
        per_arm, joint = _bound_by_plays(policy, arms, slack, plays + COMPLEX_STEP * 1j)
        cost = per_arm.real.sum() + joint.real
        slopes = (per_arm.imag + joint.imag / len(gaps)) / COMPLEX_STEP
        if (ratio := (slopes / gaps).max()) < 1:
            intercept = cost - slopes @ plays + slack * ratio
            best = min(best, ((intercept + k) / (1 - ratio), intercept, ratio))
        plays = np.maximum(plays * slopes / gaps, 1e-100)
        plays *= (cost + k + slack) / (gaps @ plays)
    _, intercept, ratio = best
    return DERIVED, lambda t: (intercept + terms.bound_comparator_loss(policy, k, t)) / (1 - ratio)


def _compute_variance_rate(policy: LBInfV | LBInfVMod, arms: SuboptimalArms) -> float:
    return np.maximum(4 * arms.variances / arms.gaps, 2).sum() / (1 - 2 * getattr(policy, "eta", 0))


def _compute_ucb1_rate(policy: UCB1, arms: SuboptimalArms) -> float:
    if policy.c <= 1:
        raise ValueError(f"{policy} has no explicit bound; that requires c > 1")
    return np.sum(4 * policy.c / arms.gaps)


def _compute_ucb_v_rate(policy: UCBV, arms: SuboptimalArms) -> float:
    return 10 * np.sum(arms.variances / arms.gaps + 2)


def _compute_tsallis_rate(policy: TsallisInf, arms: SuboptimalArms) -> float:
    _require_half_alpha(policy)
    return np.sum((1 if policy.estimator == "rv" else 4) / arms.gaps)


def _require_half_alpha(policy: TsallisInf) -> None:
    if policy.alpha != 0.5:
        raise ValueError(f"{policy} has no bound with fixed gaps; that requires alpha=0.5")


IID_FORMULAS: dict[type, Any] = {
    UCB1: _bound_ucb1,
    UCBV: _bound_ucb_v,
    KLUCB: _bound_kl_ucb,
    MOSS: _bound_moss,
}
ROBUST_FORMULAS: dict[type, Any] = {TsallisInf: _bound_tsallis_inf}
ROBUST_FORMULAS |= dict.fromkeys([LBInfV, LBInfVMod, LBInf, BroadOMD], _solve_self_bound)
RATES: dict[type, Callable[[Any, SuboptimalArms], float]] = {
    **dict.fromkeys([LBInfV, LBInfVMod], _compute_variance_rate),
    **dict.fromkeys([Thompson, KLUCB, IMED], lambda policy, arms: compute_lai_robbins_rate(arms)),
    LBInf: lambda policy, arms: np.sum(36 / arms.gaps),
    TsallisInf: _compute_tsallis_rate,
    UCB1: _compute_ucb1_rate,
    UCBV: _compute_ucb_v_rate,
}
