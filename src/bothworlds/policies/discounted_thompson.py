"""Discounted Thompson sampling."""

from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import where
from bothworlds.core.state import Index, Real, Setting
from bothworlds.core.validation import number_in
from bothworlds.policies import thompson
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.solvers import fractional_beta
from bothworlds.policies.solvers.beta_posterior import BetaState

MIN_COUNT = 1e-100  # smaller counts become 0, because subnormal arithmetic is slow


class DiscountedBetaState(BetaState):
    gamma: Setting


@kernel
def discount_and_learn(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    for other in range(state.arms):
        successes, failures = state.successes[other], state.failures[other]
        state.successes[other] = where(successes > MIN_COUNT, state.gamma * successes, 0.0)
        state.failures[other] = where(failures > MIN_COUNT, state.gamma * failures, 0.0)
    thompson.count_outcome(state, arm, loss, probability)


@dataclass(frozen=True)
class DiscountedThompson(Policy):
    """Discounted Thompson sampling, for non-stationary losses (Raj and Kalyani 2017).

    Each feedback first multiplies every arm's successes and failures by gamma. The rest is
    `Thompson` with the uniform prior.

    Args:
        gamma: The discount factor, in (0, 1]. The effective window is 1 / (1 - gamma) feedbacks.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.DiscountedThompson(gamma=0.9999))
        discounted-thompson:gamma=0.9999
    """

    gamma: float = 0.999

    name = "discounted-thompson"
    reference = (
        "Raj and Kalyani. Taming Non-Stationary Bandits: A Bayesian Approach. "
        "arXiv:1707.09727, 2017."
    )
    flexible = True
    fields_kept_without_leader = None

    def __post_init__(self) -> None:
        super().__post_init__()
        number_in("gamma", self.gamma, 0, 1, ends="(]")

    def rule(self) -> Rule:
        return Rule(
            DiscountedBetaState,
            fractional_beta.compute_distribution,
            discount_and_learn,
            thompson.sample_arm,
        )

    def start(self, state: DiscountedBetaState) -> None:
        state.allocate()
        state.gamma = self.gamma
