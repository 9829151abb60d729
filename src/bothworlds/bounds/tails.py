"""Upper bounds on realised regret that hold with high probability, against any adversary."""

import math
from typing import Any

import numpy as np

from bothworlds.bounds.arguments import get_arms_and_span, get_formula
from bothworlds.bounds.bound import DERIVED, PUBLISHED, Bound, Evaluation, make_bound, mask_after
from bothworlds.core.validation import number_in
from bothworlds.policies import resolve_policy
from bothworlds.policies.exp3 import compute_gamma, compute_tuned_rate
from bothworlds.policies.exp3_ix import Exp3IX
from bothworlds.policies.exp3_p import Exp3P
from bothworlds.simulation.measures import Measures

# (base, slope, tuned_delta): regret exceeds base + slope max(0, ln(tuned_delta / delta)) with
# probability at most delta.
Tail = tuple[Any, Any, float]


def _compute_exp3_p_tail(policy: Exp3P, k: int, t: Any) -> Tail:
    size, confidence = k * policy.horizon, math.log(k) - math.log(policy.delta)
    if policy.eta is None and policy.gamma is None and policy.alpha is None:
        base = mask_after(5.15 * math.sqrt(size * confidence), t, policy.horizon)
        return base, math.sqrt(size / confidence), policy.delta
    # The bound from the proof of Theorem 3.2 of Bubeck and Cesa-Bianchi 2012, before tuning.
    state = policy.create_state(k)
    eta, gamma = policy.eta or compute_tuned_rate(state), compute_gamma(state)
    beta = state.bonus_per_rate * compute_tuned_rate(state)
    if not (0 < beta <= 1 and (1 + beta) * k * eta <= gamma <= 0.5):
        raise ValueError(
            f"{policy} has no explicit bound on {k} arms; that requires 0 < beta <= 1 and "
            f"(1 + beta) K eta <= gamma <= 1/2, where beta = alpha / sqrt(K T) = {beta:.3g}"
        )
    base = (beta * k + gamma + (1 + beta) * eta * k) * t + math.log(k) * (1 / beta + 1 / eta)
    return mask_after(base, t, policy.horizon), 1 / beta, 1.0


def _compute_exp3_ix_tail(policy: Exp3IX, k: int, t: Any) -> Tail:
    if policy.eta is None and policy.gamma is None:
        root = np.sqrt(2.0 * k * policy.horizon if policy.horizon else 4 * k * t)
        slope = root / math.sqrt(math.log(k)) + 1
        base = 2 * root * math.sqrt(math.log(k)) + slope * math.log(2)
        return mask_after(base, t, policy.horizon), slope, 1.0
    # The bound from the proof of Theorem 1 of Neu 2015, before tuning.
    state = policy.create_state(k)
    eta, gamma = policy.eta or compute_tuned_rate(state), state.gamma
    if gamma == 0 or (policy.eta is None and policy.horizon is None):
        raise ValueError(
            f"{policy} has no explicit bound; that requires gamma > 0 and eta or horizon"
        )
    slope = (1 + eta / 2 + gamma) / (2 * gamma)
    base = math.log(k) * (1 / eta + 1 / (2 * gamma)) + (eta / 2 + gamma) * k * t
    last_round = policy.horizon if policy.eta is None else None
    return mask_after(base + slope * math.log(2), t, last_round), slope, 1.0


TAILS: dict[type, Any] = {Exp3P: _compute_exp3_p_tail, Exp3IX: _compute_exp3_ix_tail}


def high_probability(policy: Any, instance: int | Measures, delta: float | None = None) -> Bound:
    """Bound a policy's realised regret at any one round with probability 1 - `delta`.

    Args:
        policy: `Exp3P` or `Exp3IX`, or its name.
        instance: The number of arms, or the result of `measure`, which also sets the units.
        delta: The failure probability. None means the one the policy is tuned for, or else 0.05.

    Returns:
        The bound.

    Examples:
        >>> import bothworlds as bw
        >>> round(bw.bounds.high_probability(bw.Exp3IX(10_000), 5, 0.01)(10_000))
        2128
    """
    policy, (arms, span) = resolve_policy(policy), get_arms_and_span(instance)
    compute_tail = get_formula(TAILS, policy, "high-probability")
    policy_delta = getattr(policy, "delta", 1)
    default = policy_delta if policy_delta < 1 else 0.05
    delta = number_in("delta", default if delta is None else delta, 0, 1, ends="()")

    def evaluate_bound(t: Any) -> Evaluation:
        base, slope, tuned_delta = compute_tail(policy, arms, t)
        is_tuned = all(getattr(policy, name, None) is None for name in ("eta", "gamma", "alpha"))
        status = PUBLISHED if is_tuned and tuned_delta in (delta, 1) else DERIVED
        return status, base + slope * max(math.log(tuned_delta) - math.log(delta), 0)

    return make_bound(f"{policy}, with probability 1 - {delta:g}", evaluate_bound, span)
