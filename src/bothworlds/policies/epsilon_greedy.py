"""Epsilon-greedy."""

from dataclasses import dataclass

from bothworlds.core.compilation import kernel
from bothworlds.core.state import Real
from bothworlds.core.validation import number_in
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.solvers.index_rules import AveragesState, index_rule


@kernel
def get_mean(mean: Real, variance: Real, allowance: Real) -> Real:
    return mean


@dataclass(frozen=True)
class EpsilonGreedy(Policy):
    """Epsilon-greedy: play the best sample mean, except for uniform exploration at a fixed rate.

    Unplayed arms count as best, and ties are broken uniformly. Regret is linear.

    Args:
        epsilon: The probability of a uniformly random arm.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.EpsilonGreedy(0.05))
        epsilon-greedy:epsilon=0.05
    """

    epsilon: float = 0.1

    name = "epsilon-greedy"
    reference = "Sutton and Barto. Reinforcement Learning: An Introduction. MIT Press, 1998."
    flexible = True
    fields_kept_without_leader = None

    def __post_init__(self) -> None:
        super().__post_init__()
        number_in("epsilon", self.epsilon, 0, 1)

    def rule(self) -> Rule:
        return index_rule(get_mean)

    def start(self, state: AveragesState) -> None:
        state.epsilon = self.epsilon
