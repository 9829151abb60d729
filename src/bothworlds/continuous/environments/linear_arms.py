"""A linear environment on finitely many actions, adapted for K-armed policies."""

from typing import Any

from bothworlds.continuous.environments.parametric import draw_noise
from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import fma, maximum, minimum
from bothworlds.core.state import Floats, Index, Option, Real, Setting
from bothworlds.environments.base import Dynamics, Environment, WorldState


class LinearArmsState(WorldState):
    standard: Floats  # arms x coordinates
    table: Floats  # for each round, the slope and then the constant
    coordinates: Option
    noise_width: Setting


@kernel
def apply_slope(state: LinearArmsState) -> None:
    size = state.coordinates
    row = state.round * (size + 1)
    for arm in range(state.arms):
        mean = state.table[row + size]
        for axis in range(size):
            mean = fma(state.table[row + axis], state.standard[arm * size + axis], mean)
        state.mean[arm] = mean


@kernel
def draw_loss(state: LinearArmsState, arm: Index) -> Real:
    return minimum(maximum(state.mean[arm] + draw_noise(state), 0.0), 1.0)  # clip rounding error


class LinearArms(Environment):
    def __init__(self, linear: Any) -> None:
        self.linear, self.arms = linear, linear.domain.names
        self.scale, self.in_rewards, self.rounds = linear.scale, linear.in_rewards, linear.rounds

    def dynamics(self) -> Dynamics:
        return Dynamics(LinearArmsState, draw_loss, apply_slope if self.rounds else None)

    def start(self, state: Any, rounds: int) -> None:
        table, standard = self.linear.table, self.linear.domain.standard
        state.table, state.standard, state.coordinates = table, standard, standard.shape[1]
        state.noise_width = self.linear.noise_width
        state.mean = standard @ table[0, :-1] + table[0, -1]
