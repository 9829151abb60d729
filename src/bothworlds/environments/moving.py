"""Oblivious non-stationary environments, whose memory is independent of the number of rounds."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import derive, minimum
from bothworlds.core.random import uniform
from bothworlds.core.state import Count, Integers, Setting
from bothworlds.core.validation import MAX_ROUNDS, number_in, whole_number
from bothworlds.environments.base import Dynamics, draw_number
from bothworlds.environments.noise import MeansEnvironment, MeansState


class PhaseState(MeansState):
    """The rows and the lengths are each used cyclically."""

    lengths: Integers
    phase_count: Count
    start_round: Count
    end_round: Count
    row: Count  # the offset of this phase's means in `rows`
    next_row: Count


@kernel
def begin_phase(state: Any) -> None:
    state.start_round = state.round
    state.end_round = state.round + state.lengths[state.phase_count % len(state.lengths)]
    state.row = state.next_row
    state.next_row = (state.row + state.arms) % len(state.rows)
    state.phase_count += 1


@kernel
def switch_means(state: Any) -> None:
    if state.round == state.end_round:
        begin_phase(state)
        for arm in range(state.arms):
            state.mean[arm] = state.rows[state.row + arm]


@kernel
def interpolate_means(state: Any) -> None:
    if state.round == state.end_round:
        begin_phase(state)
    progress = (state.round - state.start_round) / (state.end_round - state.start_round)
    row, next_row = state.row, state.next_row
    for arm in range(state.arms):
        origin = state.rows[row + arm]
        state.mean[arm] = origin + progress * (state.rows[next_row + arm] - origin)


class PhasedEnvironment(MeansEnvironment):
    def __init__(
        self,
        *,
        losses: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        every: ArrayLike | None = None,
        at: ArrayLike | None = None,
        concentration: ArrayLike = 0,
        bounds: tuple[float, float] = (0, 1),
        arms: Sequence[Any] | None = None,
    ) -> None:
        self.set_means(losses, rewards, bounds, arms, concentration, (2,))
        if (every is None) == (at is None):
            raise ValueError("give exactly one of every (cyclic phases) and at (change points)")
        name, timing = ("every", every) if at is None else ("at", at)
        round_counts = [whole_number(name, value) for value in np.ravel(timing).tolist()]  # type: ignore[arg-type]
        if not round_counts:
            raise ValueError(f"{name} is an empty list")
        self.lengths = np.array(round_counts if at is None else self._compute_lengths(round_counts))
        if at is not None:
            self.means = self.means[[*range(len(self.means)), -1]]  # the last phase is constant

    def _compute_lengths(self, rounds: list[int]) -> list[int]:
        if len(rounds) != len(self.means) - 1:
            raise ValueError(
                f"at requires a round for each row but the first: {len(self.means) - 1:,}, "
                f"not {len(rounds):,}"
            )
        lengths = [end - begin for begin, end in itertools.pairwise([0, *rounds])]
        if min(lengths) < 1:
            raise ValueError(f"the rounds in at must be strictly increasing, not {rounds!r:.60}")
        return [*lengths, MAX_ROUNDS]

    def start(self, state: PhaseState, rounds: int) -> None:
        super().start(state, rounds)
        state.lengths = self.lengths


class Switching(PhasedEnvironment):
    """Piecewise-stationary means, which jump from each row to the next.

    Args:
        losses: The mean losses, as phases x arms.
        rewards: The mean rewards, instead of `losses`.
        every: The length of a phase in rounds, or a list of lengths. Rows and lengths repeat
            cyclically.
        at: Instead of `every`, the round at which each row after the first applies. The last
            row then persists.
        concentration: The a + b of the Beta noise, for all arms or for each. 0 gives Bernoulli
            outcomes, and `math.inf` gives the means.
        bounds: The range of the outcomes.
        arms: The arms' names. By default they are the labels of a mapping or frame, or 0, 1, ...

    Examples:
        >>> import bothworlds as bw
        >>> bw.Switching(rewards={"old": [0.6, 0.3], "new": [0.4, 0.7]}, at=[2_000])
        <Switching: 2 arms>
    """

    def dynamics(self) -> Dynamics:
        return Dynamics(PhaseState, self.select_noise_kernel(), switch_means)


class Drifting(PhasedEnvironment):
    """Means that are interpolated linearly from each row to the next.

    Args:
        losses: The mean losses, as phases x arms.
        rewards: The mean rewards, instead of `losses`.
        every: The length of a phase in rounds, or a list of lengths. Rows and lengths repeat
            cyclically.
        at: Instead of `every`, the round at which each row after the first is reached. The last
            row then persists.
        concentration: The a + b of the Beta noise, for all arms or for each. 0 gives Bernoulli
            outcomes, and `math.inf` gives the means.
        bounds: The range of the outcomes.
        arms: The arms' names. By default they are the labels of a mapping or frame, or 0, 1, ...

    Examples:
        >>> import bothworlds as bw
        >>> bw.Drifting(rewards=[[0.6, 0.4], [0.3, 0.7]], every=1_000)
        <Drifting: 2 arms>
    """

    def dynamics(self) -> Dynamics:
        return Dynamics(PhaseState, self.select_noise_kernel(), interpolate_means)


class RandomWalkState(MeansState):
    max_step: Setting


@kernel
def step_random_walk(state: Any) -> None:
    if state.round > 0:
        key, max_step = derive(state.key, -1), state.max_step
        for arm in range(state.arms):
            step = max_step * (2.0 * uniform(key, draw_number(state, arm)) - 1.0)
            reflected = abs(state.mean[arm] + step)
            state.mean[arm] = minimum(reflected, 2.0 - reflected)


class RandomWalk(MeansEnvironment):
    """Means that follow random walks, reflected at the bounds and independent between runs.

    Args:
        losses: The initial mean losses, one for each arm.
        rewards: The initial mean rewards, instead of `losses`.
        step: The standard deviation of each round's uniform step, in the outcomes' units.
        concentration: The a + b of the Beta noise, for all arms or for each. 0 gives Bernoulli
            outcomes, and `math.inf` gives the means.
        bounds: The range of the outcomes.
        arms: The arms' names. By default they are the labels of a mapping or frame, or 0, 1, ...

    Examples:
        >>> import bothworlds as bw
        >>> bw.RandomWalk(rewards=[0.5, 0.5], step=0.01)
        <RandomWalk: 2 arms>
    """

    def __init__(
        self,
        *,
        losses: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        step: float,
        concentration: ArrayLike = 0,
        bounds: tuple[float, float] = (0, 1),
        arms: Sequence[Any] | None = None,
    ) -> None:
        self.set_means(losses, rewards, bounds, arms, concentration, (1,))
        self.step = number_in("step", step, 0, self.scale.span / 2)

    def dynamics(self) -> Dynamics:
        return Dynamics(RandomWalkState, self.select_noise_kernel(), step_random_walk)

    def start(self, state: RandomWalkState, rounds: int) -> None:
        super().start(state, rounds)
        state.max_step = 3**0.5 * self.step / self.scale.span
