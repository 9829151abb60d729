"""MOSS."""

from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import log
from bothworlds.core.primitives import maximum, sqrt
from bothworlds.core.state import Option, Real
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.solvers.index_rules import AveragesState, index_rule


class MossState(AveragesState):
    horizon: Option


@kernel
def compute_exploration(state: Any) -> float:
    return log(max(state.horizon, state.rounds + 1) / state.arms)


@kernel
def compute_index(mean: Real, variance: Real, allowance: Real, plays: Real) -> Real:
    return mean - sqrt(maximum(allowance - log(plays) / plays, 0.0))


@dataclass(frozen=True)
class MOSS(Policy):
    """MOSS: play the largest mean reward + sqrt(max(0, ln(T / (K plays))) / plays).

    On i.i.d. losses, regret at the horizon is at most 49 sqrt(K T) (Audibert and Bubeck 2009).
    Unplayed arms come first, and ties are broken uniformly.

    Args:
        horizon: T. In later rounds t replaces it. None gives the anytime form, with t throughout.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.MOSS(10_000))
        moss:horizon=10000
    """

    horizon: int | None = None

    name = "moss"
    reference = (
        "Audibert and Bubeck. Minimax Policies for Adversarial and Stochastic Bandits. COLT 2009."
    )
    flexible = True
    fields_kept_without_leader = None

    def rule(self) -> Rule:
        return index_rule(compute_index, compute_exploration, state=MossState)

    def start(self, state: MossState) -> None:
        state.horizon = self.horizon or 0
