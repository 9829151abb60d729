"""A wrapper that accumulates the statistics of an environment's losses over one run."""

from typing import Any

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import derive
from bothworlds.core.random import uniform
from bothworlds.core.state import Floats, Index, Option, PerArm, Real
from bothworlds.environments.base import Dynamics, Environment, WorldState
from bothworlds.environments.corruption import CorruptedState
from bothworlds.environments.wrapping import WrapperEnvironment, WrapperState, advance_inner

VARIATION, PATH_LENGTH, CORRUPTION, MEAN_DRIFT, GAP_DRIFT = TOTALS = range(5)
MIN_SAMPLE_ROUNDS = 16


class RecordingState(WrapperState):
    clean: WorldState  # the environment without corruption
    is_corrupted: Option
    loss: PerArm
    previous_mean: PerArm
    mean_totals: Floats
    squared_errors: Floats
    centre: Floats
    totals: Floats
    sample: Floats


@kernel
def record_round(state: Any) -> None:
    advance_inner(state)
    inner, clean, totals = state.inner, state.clean, state.totals
    # Reservoir sampling of rounds.
    capacity = len(state.sample) // state.arms
    row = int(uniform(derive(0, 0), state.round) * (state.round + 1))
    row = state.round if state.round < capacity else row
    path_length, corruption, variation, min_step, max_step = 0.0, 0.0, 0.0, 1.0, -1.0
    for arm in range(state.arms):
        loss = inner.outcome_in_all_runs(inner, arm)
        clean_loss = clean.outcome_in_all_runs(clean, arm) if state.is_corrupted else loss
        path_length += abs(loss - state.loss[arm])
        corruption = max(corruption, abs(loss - clean_loss))
        variation = max(variation, (loss - state.centre[arm]) ** 2)
        step = clean.mean[arm] - state.previous_mean[arm]
        min_step, max_step = min(min_step, step), max(max_step, step)
        state.squared_errors[arm] += (clean_loss - clean.mean[arm]) ** 2
        state.mean_totals[arm] += inner.mean[arm]
        state.loss[arm], state.previous_mean[arm] = loss, clean.mean[arm]
        if row < capacity:
            state.sample[row * state.arms + arm] = loss
    totals[CORRUPTION] += corruption
    totals[VARIATION] += variation
    if state.round > 0:
        totals[PATH_LENGTH] += path_length
        totals[MEAN_DRIFT] += max(max_step, -min_step)
        totals[GAP_DRIFT] += max_step - min_step


@kernel
def get_recorded_loss(state: Any, arm: Index) -> Real:
    return state.loss[arm]


class Recording(WrapperEnvironment):
    """Records one run into its own arrays, with a uniform sample of about `sample_size` losses."""

    def __init__(self, environment: Environment, sample_size: int) -> None:
        super().__init__(environment)
        arm_count = len(self.arms)
        self.mean_totals, self.squared_errors, self.centre = np.zeros((3, arm_count))
        self.totals = np.zeros(len(TOTALS))
        self.sample = np.zeros((max(sample_size // arm_count, MIN_SAMPLE_ROUNDS), arm_count))

    def dynamics(self) -> Dynamics:
        return Dynamics(RecordingState, get_recorded_loss, record_round)

    def start(self, state: RecordingState, rounds: int) -> None:
        super().start(state, rounds)
        clean = state.inner
        while isinstance(clean, CorruptedState):
            clean, state.is_corrupted = clean.inner, True
        self.mean_totals[:] = self.squared_errors[:] = self.totals[:] = 0
        state.clean, state.centre, state.sample = clean, self.centre, self.sample
        state.mean_totals, state.squared_errors = self.mean_totals, self.squared_errors
        state.totals = self.totals
