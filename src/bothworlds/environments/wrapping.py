"""The base of environments that wrap another and advance its state."""

from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import copy
from bothworlds.environments.base import Environment, WorldState, validate_environment


class WrapperState(WorldState):
    inner: WorldState


@kernel
def advance_inner(state: Any) -> None:
    """Copy the simulator's fields to the inner state, and advance it."""
    inner = state.inner
    inner.key, inner.round, inner.played = state.key, state.round, state.played
    copy(state.plays, inner.plays)
    if inner.time_varying:
        inner.advance(inner)
    state.failed |= inner.failed


class WrapperEnvironment(Environment):
    def __init__(self, environment: Environment) -> None:
        self.inner = validate_environment(environment)
        self.arms, self.rounds = environment.arms, environment.rounds
        self.scale, self.in_rewards = environment.scale, environment.in_rewards
        self.feedback = environment.feedback

    def is_compiled(self) -> bool:
        return self.inner.is_compiled() and super().is_compiled()

    def start(self, state: Any, rounds: int) -> None:
        state.inner = self.inner.create_state(state.width, rounds, all_outcomes=True)
        state.mean[:] = state.inner.mean
