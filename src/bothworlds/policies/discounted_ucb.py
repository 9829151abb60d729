"""Discounted UCB."""

from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import log
from bothworlds.core.primitives import maximum, where
from bothworlds.core.state import Index, Real, Setting
from bothworlds.core.validation import number_in
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.sliding_window_ucb import SlidingWindowUCB
from bothworlds.policies.solvers.index_rules import MIN_PLAYS, index_rule
from bothworlds.policies.ucb1 import MAX_C, UCBState, compute_hoeffding_index


class DiscountedUCBState(UCBState):
    gamma: Setting
    total_plays: Real  # n_t, discounted


@kernel
def compute_exploration(state: Any) -> Real:
    return state.c * log(maximum(state.total_plays, 1.0))


@kernel
def discount_and_record(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    gamma = state.gamma
    for other in range(state.arms):
        # Negligible counts become 0, because subnormal arithmetic is slow.
        plays, total_loss = gamma * state.plays[other], gamma * state.total_loss[other]
        state.plays[other] = where(plays > MIN_PLAYS, plays, 0.0)
        state.total_loss[other] = where(total_loss > MIN_PLAYS, total_loss, 0.0)
    state.total_plays = gamma * state.total_plays + 1.0
    state.plays[arm] += 1.0
    state.total_loss[arm] += loss


@dataclass(frozen=True)
class DiscountedUCB(Policy):
    """Discounted UCB, for non-stationary losses (Garivier and Moulines 2011).

    It plays the largest mean reward + sqrt(c ln n / plays), where each feedback first multiplies
    all earlier plays and rewards by gamma, and n is the total of the discounted plays. Unplayed
    arms come first, and ties are broken uniformly.

    Args:
        gamma: The discount factor, in (0, 1]. The effective window is 1 / (1 - gamma) feedbacks.
        c: The exploration constant (4 times the paper's xi). The paper's bound requires c > 2. The
            default is that of `SlidingWindowUCB`.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.DiscountedUCB(gamma=0.9999))
        discounted-ucb:gamma=0.9999
    """

    gamma: float = 0.999
    c: float = 0.6

    name = "discounted-ucb"
    reference = SlidingWindowUCB.reference
    flexible = True
    fields_kept_without_leader = None

    def __post_init__(self) -> None:
        super().__post_init__()
        number_in("gamma", self.gamma, 0, 1, ends="(]")
        number_in("c", self.c, 0, MAX_C)

    def rule(self) -> Rule:
        return index_rule(
            compute_hoeffding_index,
            compute_exploration,
            state=DiscountedUCBState,
            learn=discount_and_record,
        )

    def start(self, state: DiscountedUCBState) -> None:
        state.gamma, state.c = self.gamma, self.c
