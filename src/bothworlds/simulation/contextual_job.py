"""One policy in one environment, when either is contextual."""

from typing import Any, cast

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import copy
from bothworlds.core.state import Floats, Index, Option, Real
from bothworlds.environments.base import Environment
from bothworlds.environments.contextual import ContextRowState, ContextualEnvironment
from bothworlds.policies.base import Policy, PolicyState
from bothworlds.policies.contextual.base import ContextualState, load_row
from bothworlds.policies.contextual.encoding import ContextEncoder
from bothworlds.policies.contextual.posterior import (
    MAX_COLUMNS,
    MAX_COVARIANCE_ENTRIES,
    count_entries,
)
from bothworlds.simulation.arm_job import ArmJob
from bothworlds.simulation.jobs import STOP, Plan, TaskResult
from bothworlds.simulation.loop import Block


class ContextAdapter(PolicyState):
    """A policy that loads the round's context into a contextual policy, and delegates to it."""

    model: ContextualState
    source: ContextRowState
    rows: Floats
    is_delayed: Option


@kernel
def load_round(state: ContextAdapter, round_index: int) -> None:
    row = state.source.select_row(state.source, round_index)
    load_row(state.model, state.rows, row, state.model.feature_count)
    state.model.rounds = state.rounds


@kernel
def distribute(state: ContextAdapter) -> None:
    load_round(state, state.source.round)
    state.model.distribute(state.model)
    copy(state.model.distribution, state.distribution)


@kernel
def learn(state: ContextAdapter, arm: Index, loss: Real, probability: Real) -> None:
    load_round(state, state.serial if state.is_delayed else state.source.round)
    state.model.learn(state.model, arm, loss, probability)


def find_contextual_environment(environment: Any) -> ContextualEnvironment | None:
    """Return `environment` or the one that it wraps, if that has contexts."""
    while environment is not None and not isinstance(environment, ContextualEnvironment):
        environment = getattr(environment, "inner", None)
    return environment


class ContextualJob(ArmJob):
    def __init__(self, policy: Policy, environment: Environment, plan: Plan) -> None:
        super().__init__(policy, environment, plan)
        self.source = find_contextual_environment(environment)
        if self.source is not None and policy.contextual:
            self.encoder = ContextEncoder().extend_features(self.source.contexts)
            self.rows = self.encoder.encode_table(self.source.contexts)
            model = policy.create_state(len(self.arms))
            model.set_features(self.encoder.types, self.arms)
            model.check_rows(self.rows, self.encoder)

    def estimate_working_bytes(self) -> int:
        entries = min(len(self.arms) * count_entries(MAX_COLUMNS), MAX_COVARIANCE_ENTRIES)
        return super().estimate_working_bytes() + 8 * entries * self.policy.contextual

    def play_runs(self, runs: range, control_flags: np.ndarray) -> TaskResult:
        if self.policy.contextual and len(runs) > 1:  # each run needs a new model
            results = []
            for run in runs:
                results.append(super().play_runs(range(run, run + 1), control_flags))
                if control_flags[STOP]:
                    break
            regrets = np.concatenate([result.regrets for result in results], axis=1)
            result = TaskResult(regrets, np.sum([result.plays for result in results], axis=0))
        else:
            result = super().play_runs(runs, control_flags)
        if self.source is not None:
            result.regrets[0] = result.regrets[1]  # the comparator is each context's best arm
        return result

    def _create_block(self, control_flags: np.ndarray) -> Block:
        block = super()._create_block(control_flags)
        if self.source is not None and self.policy.contextual:
            adapter, states = ContextAdapter(len(self.arms)), block.environment.list_linked_states()
            adapter.source = next(state for state in states if isinstance(state, ContextRowState))
            adapter.model, adapter.rows = (
                cast(ContextualState, block.runner.policy),
                self.rows.ravel(),
            )
            adapter.model.set_features(self.encoder.types, self.arms)
            adapter.slate, adapter.is_delayed = 1, block.delayed
            adapter.distribute, adapter.learn = distribute, learn
            block.runner.policy = adapter
        return block
