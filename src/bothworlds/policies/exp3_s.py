"""EXP3.S."""

import math
from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import copy, exp, total
from bothworlds.core.state import Index, PerArm, Real, Setting
from bothworlds.core.validation import whole_number
from bothworlds.policies.base import Policy, PolicyState, Rule


class Exp3SState(PolicyState):
    eta: Setting
    mixing_rate: Setting
    weight: PerArm  # sums to 1


@kernel
def copy_weights(state: Any) -> None:
    copy(state.weight, state.distribution)


@kernel
def apply_fixed_share(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    state.weight[arm] *= exp(-state.eta * loss / probability)
    scale = (1.0 - state.mixing_rate) / total(state.weight)
    uniform_weight = state.mixing_rate / state.arms
    for other in range(state.arms):
        state.weight[other] = scale * state.weight[other] + uniform_weight


@dataclass(frozen=True)
class Exp3S(Policy):
    """EXP3.S: exponential weights that track a sequence of best arms.

    The paper uses gains and uniform mixing. This is the loss form, which is the fixed-share update
    of Herbster and Warmuth 1998 on importance-weighted losses: v is proportional to
    p exp(-eta estimate), and the next p is (1 - a) v + a / K. Here a = min(S / (T - 1), 1/2),
    A = (S + 1) ln K + (T - 1) entropy(a) and eta = sqrt(2 A / (K T)).

    Args:
        horizon: T. Later rounds keep the same rates, so exploration continues.
        switches: S, the largest number of switches in the comparator sequence.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.Exp3S(10_000, switches=3))
        exp3-s:horizon=10000,switches=3
    """

    horizon: int
    switches: int = 1

    name = "exp3-s"
    reference = (
        "Auer, Cesa-Bianchi, Freund and Schapire. The Nonstochastic Multiarmed Bandit Problem. "
        "SIAM Journal on Computing 32(1), 2002."
    )

    def __post_init__(self) -> None:
        for name in ("horizon", "switches"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name)))

    def compute_mixing_rate(self) -> float:
        """Return a, the weight of the uniform distribution after each round."""
        return self.switches / max(self.horizon - 1, 2 * self.switches)

    def compute_complexity(self, arms: int) -> float:
        """Return A, the code length in nats of a comparator sequence."""
        a, steps = self.compute_mixing_rate(), self.horizon - 1
        entropy = -a * math.log(a) - (1 - a) * math.log1p(-a)
        return (min(self.switches, steps) + 1) * math.log(arms) + steps * entropy

    def rule(self) -> Rule:
        return Rule(Exp3SState, copy_weights, apply_fixed_share)

    def start(self, state: Exp3SState) -> None:
        state.mixing_rate, state.weight = self.compute_mixing_rate(), 1 / state.arms
        state.eta = math.sqrt(2 * self.compute_complexity(state.arms) / (state.arms * self.horizon))
