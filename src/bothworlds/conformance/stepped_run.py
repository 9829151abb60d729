"""One run of a policy, stepped from Python so that every distribution can be inspected."""

from typing import Any

import numpy as np

from bothworlds.bandit.decisions import Decision
from bothworlds.core.compilation import kernel
from bothworlds.core.state import compile_for_python
from bothworlds.policies.base import Policy
from bothworlds.policies.plain import SUM_TOLERANCE, PlainPolicy
from bothworlds.policies.runner import (
    PolicyRunner,
    adjust_delayed_probability,
    count_decisions,
    learn_feedback,
    refresh_distribution,
)


class ConformanceError(ValueError):
    """A policy violates an invariant that the simulator or the live bandit relies on."""


def assert_conforms(condition: object, message: str) -> None:
    if not condition:
        raise ConformanceError(message)


@kernel
def _solve_distribution(runner: PolicyRunner) -> None:
    runner.solved = 0
    refresh_distribution(runner)


@kernel
def _sample_arm(runner: PolicyRunner) -> int:
    return runner.policy.sample(runner.policy)


@kernel
def _count_decisions(runner: PolicyRunner, count: int) -> None:
    count_decisions(runner, count)


@kernel
def _apply_feedback(runner: PolicyRunner, arm: int, loss: float, p: float, count: int) -> None:
    learn_feedback(runner, arm, loss, adjust_delayed_probability(runner, arm, p, count))


class SteppedRun:
    def __init__(self, policy: Policy, arms: int, slate: int = 1) -> None:
        self.policy, self.runner = policy, PolicyRunner(arms)
        self.random = np.random.default_rng(arms)
        self.only_chooses = isinstance(policy, PlainPolicy) and policy.only_chooses
        self.runner.load_policy(policy, 0.0, slate, late=True, sampled=self.only_chooses)
        self.runner.set_seed(0)
        self.state = self.runner.policy

    def _call_kernel(self, function: object, *arguments: float) -> int:
        result = compile_for_python(function)(self.runner.address, *arguments)
        if self.state.failure:
            raise self.state.failure
        return result

    def sample_arm(self) -> int:
        arm = self._call_kernel(_sample_arm)
        assert_conforms(0 <= arm < self.state.arms, f"it drew arm {arm} of {self.state.arms}")
        return arm

    def count_decisions(self, count: int) -> None:
        self._call_kernel(_count_decisions, count)

    def compute_distribution(self) -> np.ndarray:
        """Solve for the distribution, and validate it."""
        if self.only_chooses:
            return 1.0 * (np.arange(self.state.arms) == self.sample_arm())
        self._call_kernel(_solve_distribution)
        p, slate = self.state.distribution.copy(), self.state.slate
        in_range = p.min() >= 0 and p.max() <= 1 + SUM_TOLERANCE
        if not (in_range and abs(p.sum() - slate) <= SUM_TOLERANCE * slate):
            raise ConformanceError(
                f"after {self.state.rounds} feedbacks on {len(p)} arms, the probabilities are "
                f"{np.array2string(p, threshold=8)} (sum {p.sum():.9g}); they must lie in [0, 1] "
                f"and sum to {slate}"
            )
        return p

    def record_decision(self, arm: int, distribution: Any) -> Decision:
        """Count a decision for `arm`, as if it had been drawn from the array `distribution`."""
        serial, feedback_count = self.runner.decisions, self.runner.feedbacks
        self.count_decisions(1)
        return Decision(arm, distribution[arm], serial, feedback_count, None, distribution)

    def choose(self) -> list[Decision]:
        p, slate = self.compute_distribution(), self.state.slate
        cumulative = np.cumsum(p)
        points = (self.random.random() + np.arange(slate)) * cumulative[-1] / slate
        return [self.record_decision(int(arm), p) for arm in cumulative.searchsorted(points)]

    def update(self, decision: Decision, losses: np.ndarray) -> None:
        if self.policy.needs_distribution:
            self.state.drawn = decision.distribution
        if self.policy.full_information:
            self.state.losses = losses
        arm, probability, _, feedback_count = decision[:4]
        self._call_kernel(_apply_feedback, arm, losses[arm], probability, feedback_count)

    def play_rounds(self, table: np.ndarray) -> np.ndarray:
        """Play a round for each row of losses, and return the distributions."""
        distributions = []
        for losses in table:
            for decision in self.choose():
                self.update(decision, losses)
            distributions.append(decision.distribution)
        return np.array(distributions)
