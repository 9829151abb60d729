"""Upper bounds on expected regret when each arm has a fixed gap to the best."""

from typing import Any

from numpy.typing import ArrayLike

from bothworlds.bounds.arguments import SuboptimalArms, get_formula, get_suboptimal_arms
from bothworlds.bounds.bound import Bound, make_logarithmic_bound
from bothworlds.bounds.gap_formulas import GAP_ONLY, IID_FORMULAS, RATES, ROBUST_FORMULAS
from bothworlds.core.validation import number_in
from bothworlds.environments.hard import SelfBounding, validate_gaps
from bothworlds.environments.noise import broadcast_to_arms
from bothworlds.policies import resolve_policy
from bothworlds.simulation.measures import Measures


def stochastic(
    policy: Any,
    instance: Measures | None = None,
    *,
    losses: ArrayLike | None = None,
    rewards: ArrayLike | None = None,
    variances: ArrayLike | None = None,
    corruption: float = 0,
) -> Bound:
    """Bound a policy's expected regret on i.i.d. arms, at every round.

    The bounds of Tsallis-INF, LB-INF and BROAD-OMD require only that the gaps are constant.

    Args:
        policy: A policy or its name.
        instance: The result of `measure`, which also sets the units.
        losses: Instead of `instance`, the mean losses in [0, 1].
        rewards: Instead of `instance`, the mean rewards in [0, 1].
        variances: The variance of all arms or of each. None means the Bernoulli variances.
        corruption: The corruption level C. The means are then the uncorrupted ones, and regret is
            on the corrupted losses.

    Returns:
        The bound.

    Examples:
        >>> import bothworlds as bw
        >>> round(bw.bounds.stochastic(bw.LBInfV(10_000), losses=[0.5] + [0.9] * 4)(10_000))
        323
    """
    policy = resolve_policy(policy)
    arms = get_suboptimal_arms(instance, losses, rewards, variances, type(policy) in GAP_ONLY)
    corruption = number_in("corruption", corruption, 0)
    table = ROBUST_FORMULAS if corruption else ROBUST_FORMULAS | IID_FORMULAS
    formula = get_formula(table, policy, "corrupted-regime" if corruption else "stochastic")
    if type(policy) in ROBUST_FORMULAS:
        arms.require_one_best(policy)
    regime = f"corruption {corruption:g}" if corruption else "stochastic"
    status, curve = formula(policy, arms, 2 * corruption)
    return Bound(f"{policy}, {regime}", status, curve, arms.span)


def self_bounding(
    policy: Any, gaps: Any, corruption: float | None = None, *, variances: ArrayLike = 0.25
) -> Bound:
    """Bound expected regret in the adversarial regime with a (gaps, C) self-bounding constraint.

    The constraint (Zimmert and Seldin 2021) is that regret is at least the expected sum of the
    played arms' gaps minus C. I.i.d. and stochastically constrained losses satisfy it with C = 0,
    and corruption of level c satisfies it with C = 2 c. The bound is of order R + sqrt(C R), where
    R is the bound at C = 0.

    Args:
        policy: `LBInfV`, `LBInfVMod`, `LBInf`, `BroadOMD` or `TsallisInf`, or its name.
        gaps: Each arm's gap in [0, 1], of which exactly one is 0; or a `SelfBounding` environment.
        corruption: C. None means the environment's, or else 0.
        variances: For `LBInfV` and `LBInfVMod`, sigma^2 of all arms or of each: the expected
            squared deviation of an arm's played losses from some constant must total at most
            sigma^2 plays + C. The default holds for any losses.

    Returns:
        The bound.

    Raises:
        ValueError: If the policy has no such bound, or the gaps or variances are invalid.

    Examples:
        >>> import bothworlds as bw
        >>> bound = bw.bounds.self_bounding("lb-inf-v", [0, 0.2, 0.4], corruption=100)
        >>> bound.label
        'lb-inf-v, self-bounding with C = 100 (derived here)'
    """
    policy, default_slack = resolve_policy(policy), 0.0
    if isinstance(gaps, SelfBounding):
        gaps, default_slack = gaps.gaps, gaps.corruption
    slack = number_in("corruption", default_slack if corruption is None else corruption, 0)
    formula, gaps = get_formula(ROBUST_FORMULAS, policy, "self-bounding"), validate_gaps(gaps)
    variances = broadcast_to_arms("variances", variances, tuple(range(len(gaps))))
    if variances.max() > 0.25:
        raise ValueError(f"variances must be at most 0.25, not {variances.max():g}")
    arms = SuboptimalArms(gaps[gaps > 0], variances[gaps > 0], 0.0, len(gaps), 1.0)
    arms.require_one_best(policy)
    return Bound(f"{policy}, self-bounding with C = {slack:g}", *formula(policy, arms, slack))


def asymptotic(
    policy: Any,
    instance: Measures | None = None,
    *,
    losses: ArrayLike | None = None,
    rewards: ArrayLike | None = None,
    variances: ArrayLike | None = None,
) -> Bound:
    """Return the leading ln T term of a policy's regret on i.i.d. arms: not a finite-time bound.

    Args:
        policy: A policy or its name.
        instance: The result of `measure`, which also sets the units.
        losses: Instead of `instance`, the mean losses in [0, 1].
        rewards: Instead of `instance`, the mean rewards in [0, 1].
        variances: The variance of all arms or of each. None means the Bernoulli variances.

    Returns:
        The bound.

    Examples:
        >>> import bothworlds as bw
        >>> round(bw.bounds.asymptotic("tsallis-inf", losses=[0.5, 0.6])(10_000))
        92
    """
    policy = resolve_policy(policy)
    arms = get_suboptimal_arms(instance, losses, rewards, variances, type(policy) in GAP_ONLY)
    rate = get_formula(RATES, policy, "asymptotic")(policy, arms)
    if type(policy) in ROBUST_FORMULAS:
        arms.require_one_best(policy)
    return make_logarithmic_bound(f"{policy}, leading term", rate, arms.span)
