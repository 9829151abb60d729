"""Upper bounds on expected regret against any adversary."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bothworlds.bounds import optimistic as terms
from bothworlds.bounds.arguments import get_arms_and_span, get_formula
from bothworlds.bounds.bound import DERIVED, PUBLISHED, Bound, Evaluation, make_bound, mask_after
from bothworlds.bounds.tails import TAILS
from bothworlds.core.validation import number_in
from bothworlds.policies import resolve_policy
from bothworlds.policies.ada_hedge import AdaHedge
from bothworlds.policies.broad_omd import BroadOMD
from bothworlds.policies.delayed_tsallis_inf import DelayedTsallisInf
from bothworlds.policies.exp3 import Exp3
from bothworlds.policies.exp3_ix import Exp3IX
from bothworlds.policies.exp3_p import Exp3P
from bothworlds.policies.exp3_plus_plus import Exp3PlusPlus
from bothworlds.policies.exp3_s import Exp3S
from bothworlds.policies.guarded import policy as guarded
from bothworlds.policies.hedge import Hedge
from bothworlds.policies.lb_inf import LBInf
from bothworlds.policies.lb_inf_v import ANYTIME_HORIZON, LBInfV, compute_log_horizon
from bothworlds.policies.lb_inf_v_mod import LBInfVMod
from bothworlds.policies.log_barrier import LogBarrier
from bothworlds.policies.runner import check_options
from bothworlds.policies.tracking import TrackingV1, guard
from bothworlds.policies.tsallis_inf import TsallisInf, compute_diameter
from bothworlds.simulation.measures import Measures

# Some bounds depend on the regret itself. Each iterate from infinity is a valid bound.
FIXED_POINT_ITERATIONS = 40


class Instance(NamedTuple):
    """The options and the known totals of the losses. An unknown total is infinite."""

    k: int  # the number of arms
    slate: int
    delay: float
    best_loss: float = math.inf
    best_reward: float = math.inf
    variation: float = math.inf
    path_length: float = math.inf


def adversarial(
    policy: Any,
    instance: int | Measures,
    *,
    best_loss: float | None = None,
    best_reward: float | None = None,
    variation: float | None = None,
    path_length: float | None = None,
    delay: float = 0,
    slate: int = 1,
) -> Bound:
    """Bound a policy's expected regret against any adversary.

    The totals are over the whole run, for losses in [0, 1]. A bound uses those that reduce it.

    Args:
        policy: A policy or its name. For `Exp3S`, the comparator may switch arms.
        instance: The number of arms, or the result of `measure`, which also supplies the totals
            and the units.
        best_loss: L*, the best arm's total loss.
        best_reward: T - L*.
        variation: Q_inf.
        path_length: V_1.
        delay: The mean delay of feedback.
        slate: The number of arms played in each round.

    Returns:
        The bound.

    Raises:
        ValueError: If no explicit bound is known for the policy with these parameters.

    Examples:
        >>> import bothworlds as bw
        >>> round(bw.bounds.adversarial(bw.Exp3(horizon=10_000), 5)(10_000))
        401
    """
    policy, (arms, span) = resolve_policy(policy), get_arms_and_span(instance)
    check_options(policy, arms, 0, slate)
    if number_in("delay", delay, 0) > 0 and not isinstance(policy, DelayedTsallisInf):
        raise ValueError(f"{policy} has no bound under delay; delayed-tsallis-inf has one")
    values = best_loss, best_reward, variation, path_length
    totals = dict(zip(Instance._fields[3:], values, strict=True))
    known = {name: number_in(name, value, 0) for name, value in totals.items() if value is not None}
    last_round = None
    if isinstance(instance, Measures):
        known, last_round = _get_measured_totals(instance, slate) | known, instance.rounds
    formula = get_formula(FORMULAS, policy, "adversarial")

    def evaluate_bound(t: Any) -> Evaluation:
        status, values = formula(policy, Instance(arms, int(slate), delay, **known), t)
        return status, mask_after(values, t, last_round)

    return make_bound(f"{policy}, any adversary", evaluate_bound, span)


def _get_measured_totals(measures: Measures, slate: int) -> dict[str, float]:
    totals = {"variation": measures.variation, "path_length": measures.path_length}
    if slate == 1:  # the measured L* is that of a single arm
        totals["best_loss"] = measures.best_loss + measures.corruption
        totals["best_reward"] = measures.rounds - measures.best_loss + measures.corruption
    return totals


def _bound_exponential_weights(policy: Exp3 | Hedge, instance: Instance, t: Any) -> Evaluation:
    """Return (1 - gamma) ln K / eta_t + variance / 2 times the sum of the rates + gamma t."""
    horizon, log_k, gamma = policy.horizon or 0, math.log(instance.k), getattr(policy, "gamma", 0)
    variance = 1 / 4 if policy.full_information else instance.k
    scale, root = math.sqrt((2 if horizon else 1) * log_k / variance), np.maximum(t, horizon) ** 0.5
    rate, rate_sum = scale / root, scale * np.where(t < horizon, t / root, 2 * root - horizon**0.5)
    if policy.eta is not None:
        rate, rate_sum = policy.eta, policy.eta * t
    regret = (1 - gamma) * log_k / rate + variance / 2 * rate_sum + gamma * t
    return DERIVED if gamma else PUBLISHED, regret


def _bound_ada_hedge(policy: AdaHedge, instance: Instance, t: Any) -> Evaluation:
    log_k = math.log(instance.k)
    min_total = np.minimum(min(instance.best_loss, instance.best_reward), t / 2)
    first_order = 2 * np.sqrt(min_total * (t - min_total) * log_k / t) + 16 / 3 * log_k
    return PUBLISHED, np.minimum(np.sqrt(t * log_k) + 4 / 3 * log_k, first_order) + 2


def _bound_tail_mean(policy: Exp3P | Exp3IX, instance: Instance, t: Any) -> Evaluation:
    """Integrate the high-probability bound over delta."""
    base, slope, tuned_delta = TAILS[type(policy)](policy, instance.k, t)
    return DERIVED, base + slope * tuned_delta


def _bound_exp3_plus_plus(policy: Exp3PlusPlus, instance: Instance, t: Any) -> Evaluation:
    return PUBLISHED, 4 * np.sqrt(instance.k * t * math.log(instance.k))


def _bound_exp3_s(policy: Exp3S, instance: Instance, t: Any) -> Evaluation:
    half = math.sqrt(instance.k * policy.horizon * policy.compute_complexity(instance.k) / 2)
    return DERIVED, mask_after(half * (1 + t / policy.horizon), t, policy.horizon)


def _bound_tsallis_inf(policy: TsallisInf, instance: Instance, t: Any) -> Evaluation:
    k, alpha = instance.k, policy.alpha
    if policy.estimator == "rv":
        if alpha != 0.5:
            raise ValueError(f"{policy} has no explicit bound; use alpha=0.5 or estimator='iw'")
        return PUBLISHED, 2 * np.sqrt(k * t) + 14 * k * np.log(t) + 16
    if alpha == 0.5:
        return DERIVED, 4 * np.sqrt(k * t) + 1
    # The penalty is diameter / eta_t, and each round's stability is at most eta_t K^alpha / 2.
    scale = policy.compute_rate_scale(k)
    return DERIVED, (compute_diameter(alpha, k) / scale + scale * k**alpha) * np.sqrt(t)


def _bound_delayed_tsallis_inf(policy: Any, instance: Instance, t: Any) -> Evaluation:
    delay_term = np.sqrt(8 * instance.delay * t * math.log(instance.k))
    return PUBLISHED, 4 * np.sqrt(instance.k * t) + delay_term


def _bound_log_barrier(policy: LogBarrier, instance: Instance, t: Any) -> Evaluation:
    k, best_loss, horizon = instance.k, instance.best_loss, policy.horizon or ANYTIME_HORIZON
    penalty = k * compute_log_horizon(policy.horizon, k)
    if (eta := policy.eta) is not None:
        if eta >= 1:
            raise ValueError(f"{policy} has no explicit bound; that requires eta < 1")
        return PUBLISHED, (eta * np.minimum(best_loss, t) + k * np.log(k * t) / eta + 1) / (1 - eta)
    if policy.best_loss is None:
        regret = 2 * np.sqrt(penalty * (np.minimum(best_loss, t) + 2)) + 4 * penalty + 1
        return DERIVED, mask_after(regret, t, horizon)
    eta = policy.compute_initial_rate(k)
    best_loss = np.minimum(policy.best_loss if best_loss == math.inf else best_loss, t)
    regret = (eta * best_loss + (penalty + k * math.log(k)) / eta + 1) / (1 - eta)
    return PUBLISHED, mask_after(regret, t, horizon)


def _bound_optimistic(policy: Any, instance: Instance, t: Any) -> Evaluation:
    k, plays, regret = instance.k, instance.slate * t, np.inf
    gamma = compute_log_horizon(policy.horizon, k)
    max_error = np.minimum(
        plays / 4, min(instance.best_reward, instance.slate * instance.variation)
    )
    path_errors = terms.bound_squared_errors(policy, 0, plays, k, instance.path_length)
    for _ in range(FIXED_POINT_ITERATIONS):
        error = np.minimum(max_error, instance.best_loss + regret)
        errors = np.minimum(terms.bound_squared_errors(policy, error, plays, k), path_errors) / k
        if isinstance(policy, LBInf):
            cost = terms.bound_barrier_arm(2 * errors, gamma)
        else:
            cost = terms.bound_hybrid_arm(errors, gamma, policy.epsilon)
        regret = k * cost + instance.slate * terms.bound_comparator_loss(policy, k, t)
    return DERIVED, regret


def _bound_broad_omd(policy: BroadOMD, instance: Instance, t: Any) -> Evaluation:
    k, regret = instance.k, np.inf
    for _ in range(FIXED_POINT_ITERATIONS):
        cost = terms.bound_restarts(policy, k, np.minimum(t, 2 * (instance.best_loss + regret)))
        regret = cost + terms.bound_comparator_loss(policy, k, t)
    return DERIVED, regret


def _require_no_half_life_or_slate(policy: Any, instance: Instance) -> None:
    if policy.half_life is not None or instance.slate > 1:
        raise ValueError(f"{policy.name} has no explicit bound with a half-life or slates")


def _bound_tracking(policy: TrackingV1, instance: Instance, t: Any) -> Evaluation:
    _require_no_half_life_or_slate(policy, instance)
    return DERIVED, guard.bound_regret(instance.k, t)


def _bound_guarded(policy: guarded.GuardedV1, instance: Instance, t: Any) -> Evaluation:
    _require_no_half_life_or_slate(policy, instance)
    k, gamma = instance.k, compute_log_horizon(None, instance.k)
    budget = guarded.BUDGET_PER_ARM * k + guarded.BUDGET_PER_ROOT * np.sqrt(k * t)
    fallback = k * terms.bound_hybrid_arm(t / k, gamma, guarded.FIRST_BETA - 1)
    return DERIVED, budget + fallback + terms.bound_comparator_loss(LBInfV(), k, t) + np.sqrt(t) + 2


FORMULAS: dict[type, Callable[[Any, Instance, Any], Evaluation]] = {
    **dict.fromkeys([Hedge, Exp3], _bound_exponential_weights),
    **dict.fromkeys([Exp3P, Exp3IX], _bound_tail_mean),
    **dict.fromkeys([LBInf, LBInfV, LBInfVMod], _bound_optimistic),
    AdaHedge: _bound_ada_hedge,
    Exp3PlusPlus: _bound_exp3_plus_plus,
    Exp3S: _bound_exp3_s,
    TsallisInf: _bound_tsallis_inf,
    DelayedTsallisInf: _bound_delayed_tsallis_inf,
    LogBarrier: _bound_log_barrier,
    BroadOMD: _bound_broad_omd,
    guarded.GuardedV1: _bound_guarded,
    TrackingV1: _bound_tracking,
}
