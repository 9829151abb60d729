"""Solving a policy on a subset of its arms."""

import functools
from typing import Any

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.state import Floats, Integers, compile_for_python
from bothworlds.policies.runner import PolicyRunner, copy_sampling_distribution

MAX_CACHED_SIZES = 16


class MaskedSolver:
    """Solves a policy on eligible arms, in a smaller runner that is cached for each mask size."""

    def __init__(self) -> None:
        self._cache: dict[int, tuple[Any, ...]] = {}

    def solve_policy(self, runner: PolicyRunner, eligible: list[int]) -> np.ndarray:
        """Fill `runner.sampling_distribution`, and return a view of the eligible arms' values."""
        size = len(eligible)
        if size not in self._cache:
            if len(self._cache) == MAX_CACHED_SIZES:
                self._cache.clear()
            subset = PolicyRunner(size)
            subset.policy = type(runner.policy)(size)
            memory = runner.policy.memory, subset.policy.memory, runner.policy.slot_count
            solve = compile_for_python(_solve_subset)
            solve = functools.partial(solve, runner.address, subset.address, *memory)
            self._cache[size] = (
                solve,
                np.empty(size, np.int64),
                subset.sampling_distribution,
                subset,
            )
        solve, indices, probabilities, _ = self._cache[size]
        indices[:] = eligible
        solve(indices)
        return probabilities

    def load_subset(self, runner: PolicyRunner, eligible: list[int]) -> PolicyRunner:
        """Return a runner whose policy is a copy of that of `runner` on the eligible arms."""
        self.solve_policy(runner, eligible)
        return self._cache[len(eligible)][-1]


@kernel
def _solve_subset(
    runner: PolicyRunner,
    subset: PolicyRunner,
    memory: Floats,
    subset_memory: Floats,
    slot_count: int,
    eligible: Integers,
) -> None:
    """Copy the policy's memory for the eligible arms to `subset`, and solve there."""
    for slot in range(slot_count - 1):  # the last slot holds the number of arms
        subset_memory[slot] = memory[slot]
    for column in range((len(memory) - slot_count) // runner.arms):
        for arm in range(subset.arms):
            value = memory[slot_count + column * runner.arms + eligible[arm]]
            subset_memory[slot_count + column * subset.arms + arm] = value
    subset.solved, subset.floor = 0, runner.floor
    copy_sampling_distribution(subset)
    for arm in range(runner.arms):
        runner.sampling_distribution[arm] = 0.0
    for arm in range(subset.arms):
        runner.sampling_distribution[eligible[arm]] = subset.sampling_distribution[arm]
