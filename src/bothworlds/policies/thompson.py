"""Thompson sampling with Beta posteriors."""

from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import derive, where
from bothworlds.core.random import gamma, try_gamma, uniform
from bothworlds.core.state import Index, Real
from bothworlds.core.validation import number_in
from bothworlds.policies.base import Policy, Rule, declare_optional
from bothworlds.policies.solvers import fractional_beta
from bothworlds.policies.solvers.beta_maximum import BetaMaximumState, sample_largest
from bothworlds.policies.solvers.beta_posterior import (
    BetaState,
    choose_origin,
    compute_densities,
    compute_ranges,
)
from bothworlds.policies.solvers.quadrature import make_argmax_integrator

MAX_PRIOR_COUNT = 1e9

compute_distribution = make_argmax_integrator(
    bound=compute_ranges, centre=choose_origin, densities=compute_densities
)


@kernel
def sample_arm(state: Any) -> Index:
    key = derive(state.key, 2 * state.decisions)
    for arm in range(state.arms):  # first attempts are rarely rejected, and vectorise
        state.wins[arm] = try_gamma(key, 2 * arm, 1.0 + state.successes[arm], 0)
        state.misses[arm] = try_gamma(key, 2 * arm + 1, 1.0 + state.failures[arm], 0)
    best_arm, best_odds = 0, -1.0
    for arm in range(state.arms):
        wins = gamma(key, 2 * arm, 1.0 + state.successes[arm], state.wins[arm], 1)
        odds = wins / gamma(key, 2 * arm + 1, 1.0 + state.failures[arm], state.misses[arm], 1)
        is_better = odds > best_odds
        best_arm, best_odds = where(is_better, arm, best_arm), where(is_better, odds, best_odds)
    return best_arm


@kernel
def count_outcome(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    failed = where(uniform(state.key, 2 * state.rounds + 1) < loss, 1.0, 0.0)
    state.failures[arm] += failed
    state.successes[arm] += 1.0 - failed


@kernel
def learn_loss(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    count_outcome(state, arm, loss, probability)
    state.changed_arms[state.rounds % state.arms] = arm


@dataclass(frozen=True)
class Thompson(Policy):
    """Thompson sampling with Beta posteriors.

    It draws from each arm's Beta(alpha + successes, beta + failures) and plays the largest draw. A
    fractional reward r counts as a success with probability r (Agrawal and Goyal 2012). On
    Bernoulli arms it attains the Lai-Robbins bound. Its propensities are computed by quadrature.

    Args:
        alpha: The prior's successes, at least 0.05. Jeffreys' prior is alpha = beta = 0.5.
        beta: The prior's failures, at least 0.05.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.Thompson(alpha=2, beta=98))
        thompson:alpha=2,beta=98
    """

    alpha: float = declare_optional(1)
    beta: float = declare_optional(1)

    name = "thompson"
    reference = (
        "Thompson. On the Likelihood That One Unknown Probability Exceeds Another in View of the "
        "Evidence of Two Samples. Biometrika 25, 1933."
    )
    flexible = True
    fields_kept_without_leader = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("alpha", "beta"):
            number_in(name, getattr(self, name), fractional_beta.MIN_SHAPE, MAX_PRIOR_COUNT)

    def rule(self) -> Rule:
        is_integer = self.alpha % 1 == self.beta % 1 == 0
        distribute = compute_distribution if is_integer else fractional_beta.compute_distribution
        rule = Rule(BetaMaximumState, distribute, learn_loss, fractional_beta.sample_arm)
        if min(self.alpha, self.beta) < 1:
            return rule
        return rule._replace(sample=sample_arm, sample_many_arms=sample_largest)

    def start(self, state: BetaState) -> None:
        state.allocate()
        state.successes, state.failures = self.alpha - 1, self.beta - 1
