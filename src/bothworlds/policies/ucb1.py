"""UCB1."""

from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import sqrt
from bothworlds.core.state import Real, Setting
from bothworlds.core.validation import number_in
from bothworlds.policies.base import Policy, Rule, declare_optional
from bothworlds.policies.solvers.index_rules import AveragesState, compute_log_round, index_rule

MAX_C = 1e12


class UCBState(AveragesState):
    c: Setting


@kernel
def compute_exploration(state: Any) -> float:
    return state.c * compute_log_round(state)


@kernel
def compute_hoeffding_index(mean: Real, variance: Real, allowance: Real) -> Real:
    return mean - sqrt(allowance)


@dataclass(frozen=True)
class UCB1(Policy):
    """UCB1: play the largest upper confidence bound, mean reward + sqrt(c ln t / plays).

    Unplayed arms come first, and ties are broken uniformly (Auer et al. 2002).

    Args:
        c: The exploration constant. A logarithmic bound on i.i.d. losses is available for c > 1.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.UCB1(c=0.5))
        ucb1:c=0.5
    """

    c: float = declare_optional(2)

    name = "ucb1"
    reference = (
        "Auer, Cesa-Bianchi and Fischer. Finite-Time Analysis of the Multiarmed Bandit Problem. "
        "Machine Learning 47, 2002."
    )
    flexible = True
    fields_kept_without_leader = None

    def __post_init__(self) -> None:
        super().__post_init__()
        number_in("c", self.c, 0, MAX_C)

    def rule(self) -> Rule:
        return index_rule(compute_hoeffding_index, compute_exploration, state=UCBState)

    def start(self, state: UCBState) -> None:
        state.c = self.c
