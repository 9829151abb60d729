"""Arms whose outcomes follow finite Markov chains."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import derive, truncate, where
from bothworlds.core.random import uniform
from bothworlds.core.scale import Scale
from bothworlds.core.state import Floats, Index, Option, PerArm, Real
from bothworlds.core.validation import whole_number
from bothworlds.environments.base import (
    Dynamics,
    Environment,
    WorldState,
    align_to_arms,
    draw_number,
    resolve_arm_names,
)
from bothworlds.environments.empirical import (
    compute_cumulative,
    search_cumulative,
    validate_probabilities,
)


class MarkovState(WorldState):
    chain_state: PerArm
    counted_plays: PerArm  # the plays after which a rested chain has already moved
    state_count: Option
    rested: Option
    values: Floats  # arms x states
    cumulative: Floats  # arms x (states + 1) x states; the last row is the initial distribution


@kernel
def step_chains(state: Any) -> None:
    key, count = derive(state.key, -1), state.state_count
    for arm in range(state.arms):
        current = truncate(state.chain_state[arm])
        offset = (arm * (count + 1) + current) * count
        point = uniform(key, draw_number(state, arm))
        following = search_cumulative(state.cumulative, offset, count, point) - offset
        if not state.rested:
            state.mean[arm] = state.values[arm * count + following]
        elif state.round > 0:
            following = where(state.plays[arm] > state.counted_plays[arm], following, current)
        state.chain_state[arm], state.counted_plays[arm] = following, state.plays[arm]


@kernel
def get_state_value(state: Any, arm: Index) -> Real:
    return state.values[arm * state.state_count + truncate(state.chain_state[arm])]


class Markov(Environment):
    """Each arm is an independent finite Markov chain, and its outcome is its state's value.

    For restless chains, regret is measured on the current states' values, so `dynamic_regret` is
    against an oracle that observes them. For rested chains it is measured on the stationary means.

    Args:
        losses: The loss of each state, as one row for all arms, or a row for each arm in a list or
            a mapping.
        rewards: The reward of each state, instead of `losses`.
        transitions: For each arm, a states x states matrix whose row i is the distribution of the
            state after i. It is a list, or a mapping from the arms' names.
        rested: Whether a chain moves only when its arm is played, rather than in every round.
        initial: The index of every chain's first state. None draws it from the stationary
            distribution.
        bounds: The range of the outcomes.
        arms: The arms' names.

    Examples:
        >>> import bothworlds as bw
        >>> slow, fast = [[0.99, 0.01], [0.03, 0.97]], [[0.5, 0.5], [0.5, 0.5]]
        >>> bw.Markov(rewards=[0, 1], transitions={"slow": slow, "fast": fast}).stationary
        array([[0.75, 0.25],
               [0.5 , 0.5 ]])
    """

    def __init__(
        self,
        *,
        losses: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        transitions: Any,
        rested: bool = False,
        initial: int | None = None,
        bounds: tuple[float, float] = (0, 1),
        arms: Sequence[Any] | None = None,
    ) -> None:
        self.scale, self.in_rewards = Scale.from_bounds(bounds), losses is None
        self.transitions = validate_probabilities("transitions", transitions, 3)
        arm_count, row_count, state_count = self.transitions.shape
        self.arms, self.rested = resolve_arm_names(arms, transitions, arm_count), bool(rested)
        rewards, losses = (align_to_arms(self.arms, data) for data in (rewards, losses))
        values = self.scale.to_losses(rewards=rewards, losses=losses)
        if row_count != state_count or values.shape not in ((state_count,), (arm_count, row_count)):
            raise ValueError(
                f"transitions must be arms x states x states, with an outcome for each state; got "
                f"the shapes {self.transitions.shape} and {values.shape}"
            )
        self.values = np.broadcast_to(values, (arm_count, state_count)).copy()
        self.initial = (
            None if initial is None else whole_number("initial", initial, 0, row_count - 1)
        )
        self.stationary = self._solve_stationary() if rested or initial is None else None

    def _solve_stationary(self) -> np.ndarray:
        """Solve pi (I - P + 1) = 1, which is regular exactly if pi is unique."""
        systems = np.eye(self.values.shape[1]) - self.transitions + 1
        if (is_singular := np.linalg.matrix_rank(systems) < self.values.shape[1]).any():
            raise ValueError(
                f"the transitions of arm {self.arms[is_singular.argmax()]!r} have no unique "
                "stationary distribution; that requires initial= and rested=False"
            )
        return np.linalg.solve(systems.mT, np.ones(self.values.shape[1])).clip(0)

    def dynamics(self) -> Dynamics:
        return Dynamics(MarkovState, get_state_value, step_chains)

    def start(self, state: MarkovState, rounds: int) -> None:
        count = self.values.shape[1]
        initial: Any = self.stationary if self.initial is None else np.eye(count)[self.initial]
        rows = np.broadcast_to(initial, self.values.shape)[:, None]
        state.cumulative = compute_cumulative(np.concatenate([self.transitions, rows], axis=1))
        state.values, state.state_count, state.chain_state = self.values, count, count
        if self.rested:
            state.rested, state.mean = True, (self.stationary * self.values).sum(axis=1).clip(0, 1)
