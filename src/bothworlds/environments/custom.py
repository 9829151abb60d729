"""An environment from a plain Python function."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bothworlds.core.scale import Scale
from bothworlds.core.validation import whole_number
from bothworlds.environments.base import Dynamics, align_to_arms, resolve_arms
from bothworlds.environments.noise import MeansEnvironment, MeansState, broadcast_to_arms


@dataclass
class Past:
    """The history of one run, passed to a `Custom` environment's function before each round.

    Attributes:
        random: A generator seeded by the run, identically for every policy.
        plays: Each arm's number of plays.
        round: The current round, from 0.
        played: The index of the arm played last, or None.
        notes: Storage for the function's own state, empty at the start of each run.
    """

    random: np.random.Generator
    plays: np.ndarray
    round: int = 0
    played: int | None = None
    notes: dict[Any, Any] = field(default_factory=dict)


class Custom(MeansEnvironment):
    """An environment whose outcomes come from a Python function of the history.

    Args:
        arms: The number of arms, or their names.
        losses: A function from a `Past` to every arm's loss in the coming round.
        rewards: The same for rewards, instead of `losses`.
        concentration: If finite, the function returns means, and this is the a + b of the Beta
            noise around them. 0 gives Bernoulli outcomes.
        bounds: The range of the outcomes.
        rounds: The maximum number of rounds.

    Examples:
        >>> import bothworlds as bw
        >>> bw.Custom(2, losses=lambda past: [past.round % 2, 0.4], rounds=100)
        <Custom: 2 arms, 100 rounds>
    """

    def __init__(
        self,
        arms: int | Sequence[Any],
        *,
        losses: Callable[[Past], ArrayLike] | None = None,
        rewards: Callable[[Past], ArrayLike] | None = None,
        concentration: ArrayLike = math.inf,
        bounds: tuple[float, float] = (0, 1),
        rounds: int | None = None,
    ) -> None:
        function = rewards if losses is None else losses
        if (losses is None) == (rewards is None) or not callable(function):
            raise ValueError("give exactly one of losses and rewards, as a function of a Past")
        self.function, self.in_rewards = function, losses is None
        self.arms, self.scale = resolve_arms(arms), Scale.from_bounds(bounds)
        self.concentration = broadcast_to_arms("concentration", concentration, self.arms)
        self.rounds = None if rounds is None else whole_number("rounds", rounds)

    def dynamics(self) -> Dynamics:
        return Dynamics(MeansState, self.select_noise_kernel(), self._advance_round)

    def start(self, state: MeansState, rounds: int) -> None:
        state.concentration = self.concentration

    def _advance_round(self, state: Any) -> None:
        if state.round == 0:
            state.past = Past(np.random.default_rng(state.key % 2**64), state.plays)
        past = state.past
        past.round, past.played = state.round, state.played if state.round else None
        past.plays = state.plays.astype(np.int64)
        outcomes = align_to_arms(self.arms, self.function(past))
        try:
            state.mean = self._convert_round(outcomes)
        except ValueError as error:
            raise ValueError(f"in round {past.round:,} (counting from 0): {error}") from None

    def _convert_round(self, outcomes: Any) -> np.ndarray:
        if outcomes is None or np.shape(outcomes) != (len(self.arms),):
            raise ValueError(
                f"expected an outcome for each of {len(self.arms)} arms: {outcomes!r:.60}"
            )
        return self.convert_outcomes(outcomes)
