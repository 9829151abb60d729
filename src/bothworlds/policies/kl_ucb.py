"""KL-UCB."""

from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import log
from bothworlds.core.state import Real
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.solvers.divergence import invert_kl_divergence
from bothworlds.policies.solvers.index_rules import index_rule


@kernel
def compute_exploration(state: Any) -> float:
    t = max(state.rounds + 1.0, 2.0)
    return log(1.0 + t * log(t) * log(t))


@kernel
def compute_chernoff_index(mean: Real, variance: Real, allowance: Real) -> Real:
    return invert_kl_divergence(mean, allowance)


@dataclass(frozen=True)
class KLUCB(Policy):
    """KL-UCB: upper confidence bounds from the Bernoulli Kullback-Leibler divergence.

    It plays the largest q with plays kl(mean reward, q) <= ln(1 + t ln^2 t), which is the form in
    Lattimore and Szepesvári's Bandit Algorithms. Unplayed arms come first, and ties are broken
    uniformly. On Bernoulli arms it attains the Lai-Robbins bound.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.KLUCB())
        kl-ucb
    """

    name = "kl-ucb"
    reference = (
        "Garivier and Cappé. The KL-UCB Algorithm for Bounded Stochastic Bandits and Beyond. COLT "
        "2011."
    )
    flexible = True
    fields_kept_without_leader = None

    def rule(self) -> Rule:
        return index_rule(compute_chernoff_index, compute_exploration)
