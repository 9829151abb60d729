"""Adaptive adversaries. They observe past plays, but not the current round's."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import any_lane, where
from bothworlds.core.state import Index, PerArm, Setting
from bothworlds.core.validation import number_in
from bothworlds.environments.base import Dynamics, find_min_index
from bothworlds.environments.noise import MeansEnvironment, MeansState

TINY = 1e-30  # keeps the moving average from becoming subnormal, which is slow


class ReactiveState(MeansState):
    frequency: PerArm  # the exponential moving average of each arm's plays
    counted_plays: PerArm  # the plays already included in `frequency`
    decay: Setting
    strength: Setting


@kernel
def update_frequencies(state: Any) -> None:
    decay = state.decay
    for arm in range(state.arms):
        played = state.plays[arm] - state.counted_plays[arm]
        state.frequency[arm] += decay * (played - state.frequency[arm]) + TINY
        state.counted_plays[arm] = state.plays[arm]


@kernel
def apply_fatigue(state: Any) -> None:
    update_frequencies(state)
    strength = state.strength
    for arm in range(state.arms):
        base_mean = state.rows[arm]
        state.mean[arm] = base_mean + strength * state.frequency[arm] * (1.0 - base_mean)


@kernel
def penalise_most_played(state: Any) -> None:
    update_frequencies(state)
    if state.round > 0:
        most_played, strength = find_min_index(state.frequency, -1.0), state.strength
        for arm in range(state.arms):
            base_mean = state.rows[arm]
            penalty = where(most_played == arm, strength * (1.0 - base_mean), 0.0)
            state.mean[arm] = base_mean + penalty


class ReactiveEnvironment(MeansEnvironment):
    def __init__(
        self,
        *,
        losses: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        strength: float = 0.5,
        memory: float = 100,
        concentration: ArrayLike = 0,
        bounds: tuple[float, float] = (0, 1),
        arms: Sequence[Any] | None = None,
    ) -> None:
        self.set_means(losses, rewards, bounds, arms, concentration, (1,))
        self.strength = number_in("strength", strength, 0, 1)
        self.memory = number_in("memory", memory, 1)

    def start(self, state: ReactiveState, rounds: int) -> None:
        super().start(state, rounds)
        state.strength, state.decay = self.strength, 1 / self.memory


class Fatigue(ReactiveEnvironment):
    """Each arm's mean worsens in proportion to its recent play frequency.

    Args:
        losses: The mean losses, one for each arm.
        rewards: The mean rewards, instead of `losses`.
        strength: A mean moves toward the worst outcome by the fraction `strength` x frequency.
        memory: The time constant, in rounds, of the moving average that gives play frequencies.
        concentration: The a + b of the Beta noise, for all arms or for each. 0 gives Bernoulli
            outcomes, and `math.inf` gives the means.
        bounds: The range of the outcomes.
        arms: The arms' names. By default they are the labels of a mapping or frame, or 0, 1, ...

    Examples:
        >>> import bothworlds as bw
        >>> bw.Fatigue(rewards=[0.6, 0.5], strength=0.3)
        <Fatigue: 2 arms>
    """

    def dynamics(self) -> Dynamics:
        return Dynamics(ReactiveState, self.select_noise_kernel(), apply_fatigue)


class Punishing(ReactiveEnvironment):
    """An adversary that worsens the mean of the arm with the highest recent play frequency.

    Args:
        losses: The mean losses, one for each arm.
        rewards: The mean rewards, instead of `losses`.
        strength: The fraction by which that mean moves toward the worst outcome.
        memory: The time constant, in rounds, of the moving average that gives play frequencies.
        concentration: The a + b of the Beta noise, for all arms or for each. 0 gives Bernoulli
            outcomes, and `math.inf` gives the means.
        bounds: The range of the outcomes.
        arms: The arms' names. By default they are the labels of a mapping or frame, or 0, 1, ...

    Examples:
        >>> import bothworlds as bw
        >>> bw.Punishing(rewards=[0.6, 0.5], memory=30)
        <Punishing: 2 arms>
    """

    def dynamics(self) -> Dynamics:
        return Dynamics(ReactiveState, self.select_noise_kernel(), penalise_most_played)


class BaitAndSwitchState(ReactiveState):
    trust: Setting
    best_arm: Index


@kernel
def swap_best_arm(state: Any) -> None:
    update_frequencies(state)
    best_arm = state.best_arm
    is_triggered = state.frequency[best_arm] >= state.trust
    if any_lane(is_triggered):
        other_arm = where(is_triggered, find_min_index(state.frequency, 1.0), best_arm)
        best_mean, other_mean = state.mean[best_arm], state.mean[other_arm]
        state.mean[best_arm], state.mean[other_arm] = other_mean, best_mean
        state.best_arm = other_arm


class BaitAndSwitch(MeansEnvironment):
    """An adversary that swaps the best and the least played arm's means once a policy converges.

    Args:
        losses: The mean losses, one for each arm.
        rewards: The mean rewards, instead of `losses`.
        trust: The play frequency of the best arm that triggers a swap.
        memory: The time constant, in rounds, of the moving average that gives play frequencies.
        concentration: The a + b of the Beta noise, for all arms or for each. 0 gives Bernoulli
            outcomes, and `math.inf` gives the means.
        bounds: The range of the outcomes.
        arms: The arms' names. By default they are the labels of a mapping or frame, or 0, 1, ...

    Examples:
        >>> import bothworlds as bw
        >>> bw.BaitAndSwitch(rewards=[0.6, 0.5], trust=0.9)
        <BaitAndSwitch: 2 arms>
    """

    def __init__(
        self,
        *,
        losses: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        trust: float = 0.8,
        memory: float = 100,
        concentration: ArrayLike = 0,
        bounds: tuple[float, float] = (0, 1),
        arms: Sequence[Any] | None = None,
    ) -> None:
        self.set_means(losses, rewards, bounds, arms, concentration, (1,))
        self.trust = number_in("trust", trust, 0, 1, ends="()")
        self.memory = number_in("memory", memory, 1)

    def dynamics(self) -> Dynamics:
        return Dynamics(BaitAndSwitchState, self.select_noise_kernel(), swap_best_arm)

    def start(self, state: BaitAndSwitchState, rounds: int) -> None:
        super().start(state, rounds)
        state.trust, state.decay = self.trust, 1 / self.memory
        state.best_arm = self.means.argmin()
