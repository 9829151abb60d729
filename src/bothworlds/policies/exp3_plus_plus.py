"""EXP3++."""

import math
from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import log, smallest, total
from bothworlds.core.primitives import maximum, minimum, sqrt
from bothworlds.core.state import Index, PerArm, Real, Scratch, Setting
from bothworlds.core.validation import number_in
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.exp3 import (
    ExponentialState,
    compute_exponential_weights,
    compute_tuned_rate,
)
from bothworlds.policies.solvers.estimators import importance_weighted


class Exp3PlusPlusState(ExponentialState):
    beta: Setting
    log_arms: Setting
    plays: PerArm
    observed_loss: PerArm
    lower: Scratch
    upper: Scratch
    exploration: Scratch


@kernel
def reduce_exploration(state: Any, log_round: float, exploration_scale: float) -> None:
    """Cap each arm's exploration at exploration_scale / gap^2, for a lower bound on its gap."""
    width = 0.5 * (3.0 * log_round + state.log_arms)
    for arm in range(state.arms):
        inverse_plays = 1.0 / maximum(state.plays[arm], 1e-9)
        mean, radius = state.observed_loss[arm] * inverse_plays, sqrt(width * inverse_plays)
        state.lower[arm], state.upper[arm] = mean - radius, mean + radius
    min_upper = minimum(smallest(state.upper), 1.0)
    for arm in range(state.arms):
        gap = maximum(state.lower[arm] - min_upper, 1e-100)
        state.exploration[arm] = minimum(state.exploration[arm], exploration_scale / (gap * gap))


@kernel
def compute_distribution(state: Any) -> None:
    compute_exponential_weights(state)
    max_exploration = min(0.5 / state.arms, compute_tuned_rate(state))
    for arm in range(state.arms):
        state.exploration[arm] = max_exploration
    round_number = state.rounds + 1.0
    log_round = log(round_number)
    exploration_scale = state.beta * log_round / round_number
    if 0.0 < exploration_scale < max_exploration:  # otherwise no gap in [0, 1] lowers it
        reduce_exploration(state, log_round, exploration_scale)
    remaining_mass = 1.0 - total(state.exploration)
    for arm in range(state.arms):
        state.distribution[arm] = remaining_mass * state.distribution[arm] + state.exploration[arm]


@kernel
def record_loss(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    importance_weighted(state, arm, loss, probability)
    state.plays[arm] += 1.0
    state.observed_loss[arm] += loss


@dataclass(frozen=True)
class Exp3PlusPlus(Policy):
    """EXP3++: EXP3 whose exploration of each arm decreases with its estimated gap.

    p = (1 - sum e) softmax(-eta_t cumulative_loss) + e, with eta_t = sqrt(ln K / (t K)) / 2 and
    e_i = min(1 / (2 K), eta_t, beta ln t / (t gap_i^2)). gap_i is arm i's lower confidence bound
    minus the smallest upper one, with radius sqrt(3 ln(t K^(1/3)) / (2 plays)). This is the tuning
    of Seldin and Lugosi, COLT 2017. The paper first plays each arm once; here an unplayed arm has
    the confidence interval [0, 1] instead, so that no probability is zero.

    Args:
        beta: The exploration constant. The logarithmic bound on i.i.d. losses requires 256.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.Exp3PlusPlus(beta=4))
        exp3-plus-plus:beta=4
    """

    beta: float = 256

    name = "exp3-plus-plus"
    reference = (
        "Seldin and Slivkins. One Practical Algorithm for Both Stochastic and Adversarial "
        "Bandits. ICML 2014."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        number_in("beta", self.beta, 0, ends="()")

    def rule(self) -> Rule:
        return Rule(Exp3PlusPlusState, compute_distribution, record_loss)

    def start(self, state: Exp3PlusPlusState) -> None:
        state.beta, state.log_arms = self.beta, math.log(state.arms)
        state.rate_scale = 0.5 * math.sqrt(state.log_arms / state.arms)
