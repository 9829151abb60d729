"""Sliding-window UCB."""

from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import log
from bothworlds.core.primitives import where
from bothworlds.core.rings import push_ring
from bothworlds.core.state import ArmRing, Index, Option, Real, Ring
from bothworlds.core.validation import number_in, whole_number
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.solvers.index_rules import index_rule
from bothworlds.policies.ucb1 import MAX_C, UCBState, compute_hoeffding_index

MAX_WINDOW = 10**6


class SlidingWindowState(UCBState):
    window: Option
    recent_arms: ArmRing
    recent_losses: Ring


@kernel
def compute_exploration(state: Any) -> float:
    return state.c * log(float(min(state.rounds + 1, state.window)))


@kernel
def slide_window(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    evicted_arm = push_ring(state.recent_arms, state.rounds, arm)
    evicted_loss = push_ring(state.recent_losses, state.rounds, loss)
    is_present = evicted_arm >= 0
    evicted_arm = where(is_present, evicted_arm, 0)
    state.plays[evicted_arm] -= where(is_present, 1.0, 0.0)
    state.total_loss[evicted_arm] -= where(is_present, evicted_loss, 0.0)
    state.plays[arm] += 1.0
    state.total_loss[arm] += loss


@dataclass(frozen=True)
class SlidingWindowUCB(Policy):
    """Sliding-window UCB, for piecewise-stationary losses (Garivier and Moulines 2011).

    It plays the largest mean reward + sqrt(c ln min(t, window) / plays), where the mean and the
    plays cover the last `window` feedbacks. Arms without a play in the window come first, and ties
    are broken uniformly.

    Args:
        window: The number of feedbacks retained (the paper's tau), at most 10^6.
        c: The exploration constant (the paper's xi). The paper's bound requires c > 1/2.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.SlidingWindowUCB(window=5_000))
        sliding-window-ucb:window=5000
    """

    window: int = 1000
    c: float = 0.6

    name = "sliding-window-ucb"
    reference = (
        "Garivier and Moulines. On Upper-Confidence Bound Policies for Switching Bandit Problems. "
        "ALT 2011."
    )
    flexible = True
    fields_kept_without_leader = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "window", whole_number("window", self.window, 1, MAX_WINDOW))
        number_in("c", self.c, 0, MAX_C)

    def rule(self) -> Rule:
        return index_rule(
            compute_hoeffding_index,
            compute_exploration,
            state=SlidingWindowState,
            learn=slide_window,
        )

    def start(self, state: SlidingWindowState) -> None:
        state.c, state.window = self.c, self.window
        state.allocate_rings(recent_arms=self.window, recent_losses=self.window)
