"""IMED."""

from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import log, smallest
from bothworlds.core.primitives import maximum, where
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.solvers.index_rules import (
    UNPLAYED_INDEX,
    AveragesState,
    record_moments,
    select_min_index,
)


@kernel
def compute_distribution(state: Any) -> None:
    indices = state.distribution
    for arm in range(state.arms):
        plays = state.plays[arm]
        indices[arm] = where(plays > 0.0, state.total_loss[arm] / maximum(plays, 1.0), 1.0)
    best_mean = smallest(indices)
    log_best, log_best_reward = log(best_mean), log(1.0 - best_mean)
    for arm in range(state.arms):
        plays, mean = state.plays[arm], indices[arm]
        divergence = mean * (log(mean) - log_best)
        divergence += (1.0 - mean) * (log(1.0 - mean) - log_best_reward)
        indices[arm] = where(plays > 0.0, plays * divergence + log(plays), UNPLAYED_INDEX)
    select_min_index(state)


@dataclass(frozen=True)
class IMED(Policy):
    """IMED: play the smallest plays kl(mean, best mean) + ln plays.

    This is the rule of Honda and Takemura 2015 for Bernoulli arms, on which it attains the
    Lai-Robbins bound. Other outcomes use the same Bernoulli divergence of their means. Unplayed
    arms come first, and ties are broken uniformly.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.IMED())
        imed
    """

    name = "imed"
    reference = (
        "Honda and Takemura. Non-Asymptotic Analysis of a New Bandit Algorithm for Semi-Bounded "
        "Rewards. JMLR 16, 2015."
    )
    flexible = True
    fields_kept_without_leader = None

    def rule(self) -> Rule:
        return Rule(AveragesState, compute_distribution, record_moments)
