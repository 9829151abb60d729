"""GLR-klUCB."""

import math
from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import log
from bothworlds.core.primitives import any_lane, maximum, minimum, sqrt, where
from bothworlds.core.state import (
    Index,
    PerArm,
    PerArmRing,
    Real,
    Setting,
)
from bothworlds.core.validation import number_in
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.kl_ucb import compute_chernoff_index
from bothworlds.policies.lb_inf_v import compute_log_horizon
from bothworlds.policies.solvers.change_detection import HULL_CAPACITY, extend_hull
from bothworlds.policies.solvers.index_rules import (
    AveragesState,
    index_rule,
)


class GLRState(AveragesState):
    threshold_offset: Setting  # ln(3 / delta)
    alpha_squared: Setting  # in the first episode
    alpha_squared_step: Setting  # added by each restart
    restart_count: Real
    episode_rounds: Real
    # The upper convex hulls of the cumulative losses and of the cumulative rewards.
    loss_counts: PerArmRing
    loss_sums: PerArmRing
    loss_ends: PerArm
    loss_sizes: PerArm
    reward_counts: PerArmRing
    reward_sums: PerArmRing
    reward_ends: PerArm
    reward_sizes: PerArm


@kernel
def compute_exploration(state: Any) -> Real:
    log_round = log(maximum(state.episode_rounds + 1.0, 2.0))
    return log_round + 3.0 * log(maximum(log_round, 1.0))


select_by_index = index_rule(compute_chernoff_index, compute_exploration).distribute


@kernel
def compute_distribution(state: Any) -> None:
    select_by_index(state)
    alpha = minimum(sqrt(state.alpha_squared + state.restart_count * state.alpha_squared_step), 1.0)
    for arm in range(state.arms):
        state.distribution[arm] = (1.0 - alpha) * state.distribution[arm] + alpha / state.arms


@kernel
def record_and_detect(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    plays, total_loss = state.plays[arm] + 1.0, state.total_loss[arm] + loss
    state.plays[arm], state.total_loss[arm] = plays, total_loss
    state.episode_rounds += 1.0
    threshold = state.threshold_offset + 1.5 * log(plays)
    hull = state.loss_counts, state.loss_sums, state.loss_ends, state.loss_sizes
    restart = extend_hull(state, hull, arm, plays, total_loss, threshold)
    hull = state.reward_counts, state.reward_sums, state.reward_ends, state.reward_sizes
    restart |= extend_hull(state, hull, arm, plays, plays - total_loss, threshold)
    if any_lane(restart):
        retained = where(restart, 0.0, 1.0)
        state.restart_count += 1.0 - retained
        state.episode_rounds *= retained
        for column in (state.plays, state.total_loss, state.loss_sizes, state.reward_sizes):
            for other in range(state.arms):
                column[other] *= retained


@dataclass(frozen=True)
class GLRKLUCB(Policy):
    """GLR-klUCB: KL-UCB that restarts when a likelihood ratio test detects a change of mean.

    After each feedback, the Bernoulli GLR statistic of the played arm's n outcomes since the last
    restart is compared with ln(3 n^1.5 / delta). If it reaches that, all arms restart (Besson et
    al. 2022, with global restarts). The index is that of `KLUCB` with the threshold
    ln t + 3 ln ln t, for t counted from the restart.

    The test covers every split point in every round, in O(ln n) time. The paper's forced
    exploration is round-robin; here it is uniformly random, so that propensities are positive.

    Args:
        horizon: T, which sets the defaults below. None means 10^6.
        delta: The false alarm probability of the test. None means 1 / sqrt(T).
        alpha: The probability of forced exploration. None means sqrt(k K ln T / T) in episode k.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.GLRKLUCB(10_000, alpha=0.01))
        glr-kl-ucb:horizon=10000,alpha=0.01
    """

    horizon: int | None = None
    delta: float | None = None
    alpha: float | None = None

    name = "glr-kl-ucb"
    reference = (
        "Besson, Kaufmann, Maillard and Seznec. Efficient Change-Point Detection for Tackling "
        "Piecewise-Stationary Bandits. JMLR 23, 2022."
    )
    flexible = True
    fields_kept_without_leader = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.delta is not None:
            number_in("delta", self.delta, 0, 1, ends="(]")
        if self.alpha is not None:
            number_in("alpha", self.alpha, 0, 1)

    def rule(self) -> Rule:
        return Rule(GLRState, compute_distribution, record_and_detect)

    def start(self, state: GLRState) -> None:
        log_horizon = compute_log_horizon(self.horizon, state.arms)
        log_delta = -log_horizon / 2 if self.delta is None else math.log(self.delta)
        state.threshold_offset = math.log(3) - log_delta
        if self.alpha is None:
            step = state.arms * log_horizon / math.exp(log_horizon)
            state.alpha_squared = state.alpha_squared_step = step
        else:
            state.alpha_squared = self.alpha**2
        rings = "loss_counts", "loss_sums", "reward_counts", "reward_sums"
        state.allocate_rings(**dict.fromkeys(rings, HULL_CAPACITY))
