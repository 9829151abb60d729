"""Adversarial corruption of any environment."""

from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import copy
from bothworlds.core.primitives import any_lane, minimum, where
from bothworlds.core.state import Index, Option, Real, Setting
from bothworlds.core.validation import number_in, whole_number
from bothworlds.environments.base import Dynamics, Environment, find_arm_index, find_min_index
from bothworlds.environments.wrapping import WrapperEnvironment, WrapperState, advance_inner

EVERY_OTHER_ARM = -1


class CorruptedState(WrapperState):
    budget: Real  # not yet spent
    fraction: Real  # the fraction by which this round's losses are corrupted
    best_arm: Index
    strength: Setting
    after: Option
    decoy: Option
    adaptive: Option
    scores_corrupted: Option


@kernel
def advance_attack(state: Any) -> None:
    inner = state.inner
    fraction = minimum(state.budget, state.strength if state.round >= state.after else 0.0)
    if state.adaptive and any_lane(fraction > 0.0):
        # `inner.plays` does not yet include the previous round.
        fraction = where(state.plays[state.best_arm] > inner.plays[state.best_arm], fraction, 0.0)
    advance_inner(state)
    if state.round == 0 or (inner.time_varying and any_lane(state.budget > 0.0)):
        state.best_arm = find_min_index(inner.mean, 1.0)
    state.fraction = fraction
    state.budget -= fraction
    if state.scores_corrupted:
        for arm in range(state.arms):
            state.mean[arm] = corrupt_loss(state, arm, inner.mean[arm])
    elif inner.time_varying:
        copy(inner.mean, state.mean)


@kernel
def corrupt_loss(state: Any, arm: Index, loss: Real) -> Real:
    is_decoy = (state.decoy == EVERY_OTHER_ARM) | (arm == state.decoy)
    target = where(arm == state.best_arm, 1.0, where(is_decoy, 0.0, loss))
    return loss + state.fraction * (target - loss)


@kernel
def get_outcome(state: Any, arm: Index) -> Real:
    return corrupt_loss(state, arm, state.inner.outcome(state.inner, arm))


@kernel
def get_shared_outcome(state: Any, arm: int) -> Real:
    return corrupt_loss(state, arm, state.inner.outcome_in_all_runs(state.inner, arm))


class Corrupted(WrapperEnvironment):
    """Corrupt an environment's outcomes against its best arm, up to a budget.

    An attacked round moves the best arm's outcome toward the worst bound, and the other arms'
    toward the best bound. Realised regret is always on the corrupted outcomes.

    Args:
        environment: The uncorrupted environment.
        budget: An upper bound on the corruption level C, in widths of the bounds. An attacked round
            costs `strength`.
        adaptive: Whether to attack only the rounds that follow a play of the best arm, rather than
            every round.
        strength: The fraction by which outcomes move.
        after: The number of rounds before the attack starts.
        decoy: The only arm whose outcome is improved. None means every arm but the best.
        regret_on: "true" measures regret on the uncorrupted means, and "corrupted" on the corrupted
            ones, as the papers' bounds do. They differ by at most 2 C.

    Examples:
        >>> import bothworlds as bw
        >>> bw.Corrupted(bw.Bernoulli(losses=[0.3, 0.5]), budget=100, adaptive=True)
        <Corrupted: 2 arms>
    """

    def __init__(
        self,
        environment: Environment,
        budget: float,
        *,
        adaptive: bool = False,
        strength: float = 1.0,
        after: int = 0,
        decoy: Any = None,
        regret_on: str = "true",
    ) -> None:
        super().__init__(environment)
        if regret_on not in ("true", "corrupted"):
            raise ValueError(f"regret_on must be 'true' or 'corrupted', not {regret_on!r}")
        self.budget, self.adaptive = number_in("budget", budget, 0), bool(adaptive)
        self.strength = number_in("strength", strength, 0, 1, ends="(]")
        self.after, self.regret_on = whole_number("after", after, 0), regret_on
        self.decoy = EVERY_OTHER_ARM if decoy is None else find_arm_index("decoy", decoy, self.arms)

    def dynamics(self) -> Dynamics:
        return Dynamics(CorruptedState, get_outcome, advance_attack, get_shared_outcome)

    def start(self, state: CorruptedState, rounds: int) -> None:
        super().start(state, rounds)
        state.budget, state.strength, state.after = self.budget, self.strength, self.after
        state.decoy, state.adaptive = self.decoy, self.adaptive
        state.scores_corrupted = self.regret_on == "corrupted"
