"""One policy over points in one environment, for `simulate`."""

from typing import Any

import numpy as np

from bothworlds.continuous.base import PointPolicy, choose_point, learn_loss
from bothworlds.continuous.environments.parametric import (
    PointEnvironmentState,
    draw_noise,
)
from bothworlds.core.compilation import kernel
from bothworlds.core.random import RandomStream, derive_run_keys
from bothworlds.core.state import (
    WIDTH,
    Floats,
    IndexRows,
    Integers,
    Option,
    Rows,
    compile_for_python,
)
from bothworlds.simulation.jobs import ROUNDS_PLAYED, STOP, Plan, TaskResult

MIN_VECTORISED_RUNS = 3
COLUMNS_PER_BLOCK = 12


class PointBlock(PointEnvironmentState):
    """Runs that advance together, one in each lane."""

    checkpoints: Integers
    control_flags: Integers
    totals: Rows  # of the mean losses played, at each checkpoint

    # Play counts in a finite domain. `action_of_run` is a flat view of `actions`.
    action_count: Option
    run_count: Option
    actions: IndexRows
    action_of_run: Integers
    plays: Floats  # checkpoints x actions, since the previous checkpoint


@kernel
def play_points(block: PointBlock) -> None:
    learner, total = block.learner, 0.0
    for checkpoint in range(len(block.checkpoints)):
        while block.round < block.checkpoints[checkpoint]:
            if block.control_flags[STOP] | block.failed:
                return
            choose_point(learner)
            mean = block.mean_loss(block)
            learn_loss(learner, mean + draw_noise(block), 0)
            total += mean
            if block.action_count:
                block.actions[0] = learner.action
                for run in range(block.run_count):
                    block.plays[checkpoint * block.action_count + block.action_of_run[run]] += 1.0
            block.round += 1
            block.control_flags[ROUNDS_PLAYED] += 1
        block.totals[checkpoint] = total


class PointJob:
    def __init__(
        self, policy: PointPolicy, environment: Any, plan: Plan, best_totals: np.ndarray
    ) -> None:
        if plan.floor != 0 or plan.slate != 1:
            raise ValueError(f"{policy.name} supports neither a floor nor slates")
        self.policy, self.environment, self.plan = policy, environment, plan
        self.name = str(policy)
        self.arms: tuple[object, ...] = environment.domain.names if policy.finite else ()
        self.releases_gil = environment.compiled
        self.width = WIDTH if plan.runs >= MIN_VECTORISED_RUNS and environment.compiled else 1
        self.best_totals = best_totals

    def estimate_working_bytes(self) -> int:
        size, actions = self.environment.domain.coordinates, len(self.arms)
        words_per_run = COLUMNS_PER_BLOCK * size + (actions + size**2 if actions else 0)
        return 8 * (
            self.width * words_per_run + actions * (2 * len(self.plan.checkpoints) + size**2)
        )

    def play_runs(self, runs: range, control_flags: np.ndarray) -> TaskResult:
        plan, block = self.plan, self._create_block(control_flags)
        play, learner = compile_for_python(play_points, self.width, nogil=True), block.learner
        initial_state = block.take_snapshot()
        totals = np.zeros((len(runs), len(plan.checkpoints)))
        for first in range(0, len(runs), self.width):
            block.restore_snapshot(initial_state)
            run_indices = runs.start + first + np.arange(self.width)
            learner.key = derive_run_keys(plan.seed, run_indices, RandomStream.CHOICES)
            block.key = derive_run_keys(plan.seed, run_indices, RandomStream.ENVIRONMENT)
            block.run_count = run_count = min(self.width, len(runs) - first)
            play(block.address)
            if block.failure:
                raise block.failure
            if control_flags[STOP]:
                break
            totals[first : first + run_count] = block.totals.T[:run_count]
        # A round's noise is the same at every point, so realised regret equals pseudo-regret.
        best = self.best_totals[[0, 1] + [0] * plan.realised, None]
        return TaskResult((totals - best) * self.environment.scale.span, block.plays.cumsum(axis=0))

    def _create_block(self, control_flags: np.ndarray) -> PointBlock:
        environment, checkpoints = self.environment, self.plan.checkpoints
        block = PointBlock(environment.domain.coordinates, self.width)
        block.learner = self.policy.create_state(
            environment.domain, environment.scale.span, self.width
        )
        block.checkpoints, block.control_flags = checkpoints, control_flags
        block.totals = np.zeros((len(checkpoints), self.width))
        block.actions = block.action_of_run = np.zeros(self.width, np.int64)
        block.action_count = len(self.arms)
        block.plays = np.zeros((len(checkpoints), len(self.arms)))
        block.noise_width = environment.noise_width
        environment.start(block)
        return block
