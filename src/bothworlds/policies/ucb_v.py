"""UCB-V."""

from dataclasses import dataclass

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import sqrt
from bothworlds.core.state import Real
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.solvers.index_rules import index_rule

ZETA = 1.2


@kernel
def compute_bernstein_index(mean: Real, variance: Real, allowance: Real) -> Real:
    return mean - sqrt(2.0 * ZETA * variance * allowance) - 3.0 * ZETA * allowance


@dataclass(frozen=True)
class UCBV(Policy):
    """UCB-V: upper confidence bounds from each arm's sample variance V.

    It plays the largest mean reward + sqrt(2 V E / plays) + 3 E / plays, with E = 1.2 ln t
    (Audibert et al. 2009). Unplayed arms come first, and ties are broken uniformly.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.UCBV())
        ucb-v
    """

    name = "ucb-v"
    reference = (
        "Audibert, Munos and Szepesvári. Exploration-Exploitation Tradeoff Using Variance "
        "Estimates in Multi-Armed Bandits. Theoretical Computer Science 410(19), 2009."
    )
    flexible = True
    fields_kept_without_leader = None

    def rule(self) -> Rule:
        return index_rule(compute_bernstein_index)
