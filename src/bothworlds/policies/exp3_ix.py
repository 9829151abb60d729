"""EXP3-IX."""

from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.state import Index, Real
from bothworlds.core.validation import number_in
from bothworlds.policies import exp3
from bothworlds.policies.base import Policy, Rule, declare_optional
from bothworlds.policies.solvers.estimators import importance_weighted


@kernel
def estimate_loss(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    importance_weighted(state, arm, loss, probability + exp3.compute_gamma(state))


@dataclass(frozen=True)
class Exp3IX(Policy):
    """EXP3-IX: EXP3 with implicit exploration, which bounds regret with high probability.

    The loss estimate of the played arm is loss / (p + gamma) (Neu 2015).

    Args:
        horizon: T, which sets the learning rate as in `Exp3`.
        eta: A fixed learning rate, which overrides the rate from `horizon`.
        gamma: A fixed implicit exploration term. None means eta / 2.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.Exp3IX(eta=0.02, gamma=0.01))
        exp3-ix:eta=0.02,gamma=0.01
    """

    horizon: int | None = None
    eta: float | None = declare_optional(None)
    gamma: float | None = declare_optional(None)

    name = "exp3-ix"
    reference = (
        "Neu. Explore No More: Improved High-Probability Regret Bounds for Non-Stochastic "
        "Bandits. NeurIPS 2015."
    )
    flexible = True

    def __post_init__(self) -> None:
        super().__post_init__()
        exp3.validate_rate(self.eta)
        if self.gamma is not None:
            number_in("gamma", self.gamma, 0)

    def rule(self) -> Rule:
        return Rule(exp3.ExponentialState, exp3.compute_exponential_weights, estimate_loss)

    def start(self, state: exp3.ExponentialState) -> None:
        exp3.set_rate(state, self.horizon, self.eta, variance=state.arms)
        if self.gamma is not None:
            state.gamma = self.gamma
        elif self.eta is not None:
            state.gamma = self.eta / 2
        else:
            state.gamma_per_rate = 0.5
