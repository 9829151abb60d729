"""Running a policy, in a simulation or live: floors, sampling and delayed feedback."""

from typing import Any

import numpy as np

from bothworlds.core.compilation import is_kernel, kernel
from bothworlds.core.maths import copy, sum_range
from bothworlds.core.primitives import any_lane, maximum, minimum, where
from bothworlds.core.random import RandomStream, derive_run_keys
from bothworlds.core.state import (
    Count,
    Index,
    Option,
    PerArm,
    Real,
    Scratch,
    Setting,
    State,
    compile_for_python,
)
from bothworlds.core.validation import number_in, whole_number
from bothworlds.policies.base import Policy, PolicyState

# Delayed feedback triggers a solve once its arm's probability is stale by this fraction.
MAX_STALENESS = 0.2
SUM_TOLERANCE = 1e-5
# Above this many arms, runs are not vectorised, and sampling first locates a block of arms.
MAX_SCANNED_ARMS, ARMS_PER_BLOCK = 512, 64


class PolicyRunner(State):
    policy: PolicyState
    key: Index
    decisions: Count
    feedbacks: Count
    solved: Count  # whether the distribution reflects all feedback
    floored: PerArm
    solved_loss: PerArm  # cumulative_loss when the policy was last solved
    sampling_distribution: Scratch  # the distribution, for Python to read
    kept_distribution: Scratch
    kept_sensitivity: Scratch
    floor: Setting
    guarded: Option  # whether `adjust_delayed_probability` applies
    moves_with_time: Option
    can_learn: Option  # whether `policy.learn` is compiled

    def load_policy(
        self,
        policy: Policy,
        floor: float,
        slate: int,
        *,
        late: bool,
        sampled: bool = False,
        defer_learn: bool = False,
    ) -> None:
        """Initialise and compile `policy`. `late` means that feedback can be delayed.

        With `defer_learn`, call `compile_learn` before any kernel that applies feedback.
        """
        check_options(policy, self.arms, floor, slate)
        rule, state = policy.rule(), policy.create_state(self.arms, self.width, int(slate))
        if sampled:
            state.sample = (self.arms > MAX_SCANNED_ARMS and rule.sample_many_arms) or rule.sample
        else:
            state.distribute = rule.distribute
        if rule.select is None:
            state.selects_until = 0
        elif state.selects_until:
            state.select = rule.select
        self.policy, self.floor = state, floor
        self.guarded, self.moves_with_time = late and policy.centred(), policy.moves_with_time
        if not defer_learn:
            self.compile_learn(policy)

    def compile_learn(self, policy: Policy) -> None:
        if not self.can_learn:
            self.policy.learn, self.can_learn = policy.rule().learn, True

    def set_seed(self, seed: int) -> None:
        """Use the random keys of a simulation's first run."""
        self.key = derive_run_keys(seed, 0, RandomStream.CHOICES)
        self.policy.key = derive_run_keys(seed, 0, RandomStream.POLICY)

    def compute_distribution(self) -> np.ndarray:
        """Return the next sampling distribution, as a view that the next call overwrites."""
        compile_for_python(copy_sampling_distribution)(self.address)
        return self.sampling_distribution

    def restore_run(self, runner_fields: Any, policy_fields: Any) -> None:
        """Restore a saved run, and check that it gives valid probabilities."""
        self.restore(runner_fields)
        self.policy.restore(policy_fields)
        self.policy.has_selector_cache = False
        if min(self.decisions, self.feedbacks, self.policy.decisions, self.policy.rounds) < 0:
            raise ValueError("it has a negative count")
        snapshot = self.take_snapshot()
        for solved in (self.solved, False):
            self.solved = solved
            self.compute_distribution()
            if not self.has_distribution():
                raise ValueError("its state is damaged, and gives no valid probabilities")
        self.restore_snapshot(snapshot)

    def has_distribution(self) -> bool:
        """Return whether the last sampling distribution was valid, in every run."""
        probabilities = self.floored if self.floor > 0 else self.policy.distribution
        excess = probabilities.sum(axis=0) / self.policy.slate - 1
        return bool(probabilities.min() >= 0 and abs(excess).max() <= SUM_TOLERANCE)


def require_kernels(policy: Policy) -> None:
    rule = policy.rule()
    if not (is_kernel(rule.distribute) and is_kernel(rule.learn)):
        raise ValueError(f"{policy} is plain Python; a live policy must be kernels")


def require_flexible(policy: Policy, feature: str) -> None:
    if not policy.flexible:
        raise ValueError(
            f"{policy} does not support {feature}; use the recommended policy, lb-inf-v, "
            "tsallis-inf, exp3, exp3-ix, thompson or uniform"
        )


def check_options(policy: Policy, arms: int, floor: float, slate: int) -> None:
    if whole_number("slate", slate) > arms:
        raise ValueError(f"a slate of {slate} needs at least {slate} arms, not {arms}")
    if slate > 1 and not policy.takes_slates:
        raise ValueError(
            f"{policy} does not support slates; use the recommended policy, lb-inf-v or uniform"
        )
    if number_in("floor", floor, 0, 1) > 0:
        require_flexible(policy, "a floor")
    if arms * floor > slate * (1 + 1e-12):
        raise ValueError(f"a floor of {floor:g} on {arms} arms adds up to more than {slate}")


@kernel
def refresh_distribution(runner: PolicyRunner) -> PerArm:
    """Return the sampling distribution, and recompute it first if it is stale."""
    policy = runner.policy
    if not runner.solved:
        if policy.arms > policy.slate:
            policy.distribute(policy)
        else:
            for arm in range(policy.arms):
                policy.distribution[arm], policy.sensitivity[arm] = 1.0, 0.0
        if runner.guarded:
            copy(policy.cumulative_loss, runner.solved_loss)
        if runner.floor > 0.0:
            apply_floor(policy.distribution, runner.floor, policy.slate, runner.floored)
        runner.solved = 1 - runner.moves_with_time
    return runner.floored if runner.floor > 0.0 else policy.distribution


@kernel
def copy_sampling_distribution(runner: PolicyRunner) -> None:
    copy(refresh_distribution(runner), runner.sampling_distribution)


@kernel
def apply_floor(distribution: PerArm, floor: float, mass: int, floored: PerArm) -> None:
    """Set floored = max(floor, scale * distribution), with the scale that preserves the sum."""
    scale = 1.0
    while True:
        remaining, free = float(mass), 1e-300
        for arm in range(len(distribution)):
            low = scale * distribution[arm] < floor
            remaining -= where(low, floor, 0.0)
            free += where(low, 0.0, distribution[arm])
        last, scale = scale, minimum(scale, remaining / free)
        if not any_lane(scale < last):
            break
    for arm in range(len(distribution)):
        floored[arm] = maximum(scale * distribution[arm], floor)


@kernel
def select_arm(distribution: PerArm, point: Real) -> tuple[Index, Real]:
    """Return the arm whose interval of the CDF contains `point`, and its probability.

    The points u, u + 1, ... of one uniform u give a slate with exactly these inclusion
    probabilities. An arm of probability 0 is never selected, despite rounding errors.
    """
    first, stop, start = 0, len(distribution), 0.0
    if stop > MAX_SCANNED_ARMS:
        first, start = _find_block(distribution, point)
        stop = min(first + ARMS_PER_BLOCK, stop)
    chosen, probability = 0, 0.0
    for arm in range(first, stop):
        mass = distribution[arm]
        reached = (start <= point) & (mass > 0.0)
        chosen, probability = where(reached, arm, chosen), where(reached, mass, probability)
        start += mass
    return chosen, probability


@kernel
def _find_block(distribution: PerArm, point: Real) -> tuple[int, Real]:
    """Return the first arm of a single run's block that contains `point`, and the CDF there."""
    block, start, cumulative = 0, 0.0, 0.0
    for first in range(0, len(distribution), ARMS_PER_BLOCK):
        mass = sum_range(distribution, first, min(first + ARMS_PER_BLOCK, len(distribution)))
        if any_lane(mass > 0.0):
            block, start = first, cumulative
        cumulative += mass
        if any_lane(cumulative > point):
            break
    return block, start


@kernel
def can_select(runner: PolicyRunner) -> bool:
    """Return whether `select_by_policy` can replace `refresh_distribution` and `select_arm`."""
    return runner.policy.rounds < runner.policy.selects_until and runner.floor == 0.0


@kernel
def select_by_policy(runner: PolicyRunner, point: Real) -> tuple[Index, Real]:
    policy = runner.policy
    return policy.select(policy, point), policy.selected_probability


@kernel
def count_decisions(runner: PolicyRunner, count: int) -> None:
    policy = runner.policy
    policy.waiting += count * (policy.decisions - policy.rounds) + count * (count - 1) // 2
    policy.decisions += count
    runner.decisions += count


@kernel
def learn_feedback(runner: PolicyRunner, arm: Index, loss: Real, probability: Real) -> None:
    policy = runner.policy
    policy.probability_floor = runner.floor
    policy.learn(policy, arm, loss, probability)
    policy.rounds += 1
    runner.feedbacks += 1
    runner.solved = 0


@kernel
def adjust_delayed_probability(
    runner: PolicyRunner, arm: Index, probability: Real, feedback_count: int
) -> Real:
    """Return the propensity for a feedback whose decision followed `feedback_count` feedbacks.

    Many decisions can share one small, stale probability. A centred estimator would credit each of
    their rewards in full, and move almost all probability to that arm. So delayed feedback is
    weighted by the arm's current probability if that is larger. Other feedback is unchanged.
    """
    policy = runner.policy
    late = runner.feedbacks - feedback_count >= policy.slate
    if not (runner.guarded and late and policy.arms > policy.slate):
        return probability
    shift, weight = 0.0, 1e-300
    for other in range(policy.arms):
        moved = policy.cumulative_loss[other] - runner.solved_loss[other]
        shift += policy.sensitivity[other] * moved
        weight += policy.sensitivity[other]
    lead = shift / weight - (policy.cumulative_loss[arm] - runner.solved_loss[arm])
    rise, current = policy.sensitivity[arm] * lead, policy.distribution[arm]
    stale = (abs(rise) > MAX_STALENESS * current) & ((rise > 0.0) | (current > probability))
    stale |= weight == 1e-300  # never solved, as when every decision has had a mask
    if any_lane(stale):
        _solve_selected_runs(runner, stale)
        current = policy.distribution[arm]
    return maximum(probability, current * (1.0 - policy.arms * runner.floor / policy.slate))


@kernel
def _solve_selected_runs(runner: PolicyRunner, runs: Any) -> None:
    policy = runner.policy
    copy(policy.distribution, runner.kept_distribution)
    copy(policy.sensitivity, runner.kept_sensitivity)
    multiplier = policy.multiplier
    policy.distribute(policy)
    policy.multiplier = where(runs, policy.multiplier, multiplier)
    for arm in range(policy.arms):
        policy.distribution[arm] = where(
            runs, policy.distribution[arm], runner.kept_distribution[arm]
        )
        policy.sensitivity[arm] = where(runs, policy.sensitivity[arm], runner.kept_sensitivity[arm])
        runner.solved_loss[arm] = where(runs, policy.cumulative_loss[arm], runner.solved_loss[arm])
