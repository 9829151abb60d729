"""Hedge."""

from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.state import Index, Real
from bothworlds.policies import exp3
from bothworlds.policies.base import Policy, Rule, declare_optional


@kernel
def add_all_losses(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    for other in range(state.arms):
        state.cumulative_loss[other] += state.losses[other]


@dataclass(frozen=True)
class Hedge(Policy):
    """Hedge: exponential weights with full information.

    p = softmax(-eta cumulative_loss). With a fixed eta, regret on any losses is at most
    ln K / eta + eta T / 8.

    Args:
        horizon: T. It sets eta = sqrt(8 ln K / T); in later rounds t replaces T. None gives the
            anytime rate 2 sqrt(ln K / t).
        eta: A fixed learning rate, which overrides the rate from `horizon`.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.Hedge(eta=0.1))
        hedge:eta=0.1
    """

    horizon: int | None = None
    eta: float | None = declare_optional(None)

    name = "hedge"
    reference = (
        "Freund and Schapire. A Decision-Theoretic Generalization of On-Line Learning and an "
        "Application to Boosting. Journal of Computer and System Sciences 55(1), 1997."
    )
    full_information = True

    def __post_init__(self) -> None:
        super().__post_init__()
        exp3.validate_rate(self.eta)

    def rule(self) -> Rule:
        return Rule(exp3.ExponentialState, exp3.compute_exponential_weights, add_all_losses)

    def start(self, state: exp3.ExponentialState) -> None:
        exp3.set_rate(state, self.horizon, self.eta, variance=1 / 4)
