"""EXP3.P."""

import math
from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.state import Index, Real, Setting
from bothworlds.core.validation import number_in, whole_number
from bothworlds.policies import exp3
from bothworlds.policies.base import Policy, Rule, declare_optional


class Exp3PState(exp3.ExponentialState):
    bonus_per_rate: Setting


@kernel
def estimate_optimistic_gains(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    """Add 1 minus the gain estimate to every cumulative loss."""
    bonus = state.bonus_per_rate * exp3.compute_tuned_rate(state)
    for other in range(state.arms):
        state.cumulative_loss[other] += 1.0 - bonus / state.drawn[other]
    state.cumulative_loss[arm] -= (1.0 - loss) / probability


@dataclass(frozen=True)
class Exp3P(Policy):
    """EXP3.P: EXP3 on optimistic gain estimates, which bounds regret with high probability.

    p = (1 - gamma) softmax(eta G) + gamma / K. In each round, every arm's G grows by
    (1[played] (1 - loss) + alpha / sqrt(K T)) / p. The defaults are those of Theorem 3.2 of Bubeck
    and Cesa-Bianchi 2012, whose beta is alpha / sqrt(K T). The parameters and the bound agree with
    restatements of that theorem; the update has not been compared with the text.

    Args:
        horizon: T. In later rounds t replaces it.
        delta: The failure probability that the default `alpha` is tuned for. With 1, the bound
            holds for every failure probability.
        eta: A fixed learning rate. None means 0.95 sqrt(ln K / (K T)).
        gamma: The weight of the uniform distribution, in (0, 1]. None means
            min(1, 1.05 sqrt(K ln K / T)).
        alpha: The scale of the confidence bonus. None means sqrt(ln(K / delta)).

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.Exp3P(10_000, gamma=0.1))
        exp3-p:horizon=10000,gamma=0.1
    """

    horizon: int
    delta: float = 0.05
    eta: float | None = declare_optional(None)
    gamma: float | None = declare_optional(None)
    alpha: float | None = declare_optional(None)

    name = "exp3-p"
    reference = (
        "Auer, Cesa-Bianchi, Freund and Schapire. The Nonstochastic Multiarmed Bandit Problem. "
        "SIAM Journal on Computing 32(1), 2002."
    )
    needs_distribution = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "horizon", whole_number("horizon", self.horizon))
        number_in("delta", self.delta, 0, 1, ends="(]")
        exp3.validate_rate(self.eta)
        if self.gamma is not None:
            number_in("gamma", self.gamma, 1e-12, 1)
        if self.alpha is not None:
            number_in("alpha", self.alpha, 0, 1e12)

    def rule(self) -> Rule:
        return Rule(Exp3PState, exp3.compute_mixed_weights, estimate_optimistic_gains)

    def start(self, state: Exp3PState) -> None:
        arms = max(state.arms, 2)
        state.horizon, state.eta = self.horizon, self.eta or 0
        state.rate_scale = 0.95 * math.sqrt(math.log(arms) / arms)
        bonus_scale = math.sqrt((math.log(arms) - math.log(self.delta)) / arms)
        bonus_scale = bonus_scale if self.alpha is None else self.alpha / math.sqrt(arms)
        state.bonus_per_rate = bonus_scale / state.rate_scale
        if self.gamma is None:
            state.gamma_per_rate = arms * 1.05 / 0.95
        else:
            state.gamma = self.gamma
