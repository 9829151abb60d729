"""A live bandit's state and kernels, which work on arm indices and losses in [0, 1]."""

import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from bothworlds.bandit.arms import Arm, Arms
from bothworlds.bandit.base import split_into_chunks
from bothworlds.bandit.decisions import Decision, DecisionColumns, Distribution, PackedDistribution
from bothworlds.bandit.feedback_bitmap import ACCEPTED, FeedbackBitmap, check_serial, write_bit
from bothworlds.bandit.masks import MaskedSolver
from bothworlds.core.compilation import kernel
from bothworlds.core.maths import copy
from bothworlds.core.random import uniform
from bothworlds.core.scale import NUMBER_TYPES
from bothworlds.core.state import (
    Count,
    Floats,
    Integers,
    Option,
    PerArm,
    Real,
    Setting,
    compile_for_python,
)
from bothworlds.policies.base import Policy
from bothworlds.policies.runner import (
    PolicyRunner,
    adjust_delayed_probability,
    can_select,
    count_decisions,
    learn_feedback,
    refresh_distribution,
    select_arm,
    select_by_policy,
)

MIN_PROBABILITY = 1e-100  # no draw is this unlikely, and its importance weight could overflow
NO_LOSS, VARYING_LOSS = -1.0, -2.0  # special values of `constant_loss`


class BanditState(PolicyRunner):
    bitmap: FeedbackBitmap
    plays: PerArm
    outcome_counts: PerArm
    total_loss: PerArm
    addition_serials: PerArm  # of the first decision that could choose each arm
    last_addition_serial: Count
    last_removal_serial: Count  # decisions from this serial on name only current arms
    restart_serial: Count  # the policy does not learn from decisions before this serial
    in_rewards: Count  # whether the last outcome was reported as a reward
    constant_loss: Real  # the loss of every feedback so far
    is_replaced: Option  # by a copy with other arms
    low: Setting
    high: Setting
    needs_distribution: Option  # whether each choice must fill `sampling_distribution`

    def __init__(self, arms: Arms, policy: Policy, floor: float, slate: int) -> None:
        super().__init__(len(arms.names))
        self.arm_names, self.definition = arms, policy
        self.load_policy(policy, floor, slate, late=True, defer_learn=True)
        self.bitmap, self.needs_distribution = FeedbackBitmap(), policy.needs_distribution
        self.constant_loss = NO_LOSS
        self.masked_solver = MaskedSolver()

    @functools.cached_property
    def drawn_bytes(self) -> memoryview:
        return self.policy.drawn.data.cast("B")

    def load_context(self, context: Any) -> Any:
        raise ValueError(
            f"{self.definition} does not use context; pass bothworlds.Contextual() as the policy"
        )

    def peek_distributions(self, contexts: Any, eligible: list[int] | None) -> np.ndarray:
        """Return a row of probabilities for each context, and leave the saved state unchanged."""
        if contexts is not None:
            self.load_context(contexts)
        if eligible is None:
            return self.peek_distribution()[None]
        self.masked_solver.solve_policy(self, eligible)
        return self.sampling_distribution[None].copy()

    def peek_distribution(self) -> np.ndarray:
        """Solve without side effects: an extra solve would change delayed feedback's weights."""
        snapshot = self.take_snapshot()
        probabilities = self.compute_distribution().copy()
        self.restore_snapshot(snapshot)
        return probabilities

    def load_decision(self, decision: Decision, arm: int) -> bool:
        """Load what learning from `decision` needs, and return whether it had a mask."""
        return self.load_distribution(decision.distribution, arm)

    def load_distribution(self, distribution: Distribution, arm_indices: Any) -> bool:
        """Copy the distribution that `arm_indices` were drawn from to `policy.drawn`.

        Returns whether it masked any arm.
        """
        if type(distribution) is PackedDistribution and distribution.arms is self.arm_names:
            self.drawn_bytes[:] = distribution.packed
            return False
        if distribution is None and not self.definition.needs_distribution:
            return False
        if type(distribution) is not dict and not isinstance(distribution, Mapping):
            raise ValueError(
                f"{self.definition} needs the distribution that the arms were drawn from, "
                f"as {{arm: probability}}, not {distribution!r:.60}"
            )
        drawn, index = self.policy.drawn, self.arm_names.index
        masked_count = len(index)
        drawn.fill(0)
        for name, p in distribution.items():
            if not ((type(p) is float or isinstance(p, NUMBER_TYPES)) and 0.0 <= p <= 1.0):
                raise ValueError(f"the probability of arm {name!r} must be in [0, 1], not {p!r}")
            if p and name in index:
                drawn[index[name]], masked_count = p, masked_count - 1
        if masked_count:
            if type(arm_indices) is int:
                is_possible = arm_indices < 0 or drawn.item(arm_indices)
            else:
                is_possible = drawn[arm_indices[arm_indices >= 0]].all()
            if not is_possible:
                raise ValueError(f"a chosen arm has no probability in {distribution!r:.60}")
        return self.definition.flexible and masked_count > 0

    def learn_columns(self, columns: DecisionColumns) -> None:
        """Learn each decision's loss in order. The caller rolls back on an error."""
        self.compile_learn(self.definition)
        apply_range, start = compile_for_python(apply_feedback_range, nogil=True), 0
        arrays, arms, arm_count = columns[:4], columns.arm_indices, len(self.arm_names.names)
        for size, feedback_count, distribution in columns.groups:
            chosen = arms.item(start) if size == 1 else arms[start : start + size]
            is_masked = self.load_distribution(distribution, chosen)
            for chunk in split_into_chunks(start, start + size, arm_count):
                apply_range(self.address, *arrays, *chunk, feedback_count, is_masked)
            start += size

    def copy_with_arm(self, name: Arm) -> Self:
        leader = int(self.compute_distribution().argmax())
        state = self._copy_with_arms(Arms([*self.arm_names.names, name]), np.arange(self.arms))
        state.addition_serials[-1] = state.last_addition_serial = self.decisions
        self.definition.initialize_arm(state.policy, self.arms, leader)
        return state

    def copy_without_arm(self, arm: int) -> Self:
        """If `arm` had most of the traffic, the others' estimates are noisy and so are reset."""
        names, kept_fields = self.arm_names.names, self.definition.fields_kept_without_leader
        self.compute_distribution()
        restarts = kept_fields is not None and self.policy.distribution[arm] > 0.5
        state = self._copy_with_arms(
            Arms(names[:arm] + names[arm + 1 :]),
            np.delete(np.arange(self.arms), arm),
            (*(kept_fields or ()), "key") if restarts else None,
        )
        state.last_removal_serial = self.decisions
        if restarts:
            state.restart_serial = self.decisions
        return state

    def _copy_with_arms(
        self, arms: Arms, kept_arms: np.ndarray, policy_fields: tuple[str, ...] | None = None
    ) -> Self:
        state = type(self)(arms, self.definition, self.floor, self.policy.slate)
        self._copy_learned_to(state, kept_arms, policy_fields)
        return state

    def _copy_learned_to(
        self, state: Self, kept_arms: np.ndarray, policy_fields: tuple[str, ...] | None
    ) -> None:
        state.bitmap, state.low, state.high = self.bitmap, self.low, self.high
        state.copy_learned(self, kept_arms)
        state.policy.copy_learned(self.policy, kept_arms, policy_fields)
        state.policy.distribution, state.policy.sensitivity = state.policy.slate / state.arms, 0
        state.solved = False


@kernel
def choose_arm(state: BanditState, is_masked: bool) -> tuple[int, float, int, int]:
    """Return the arm, its probability, the serial and the feedback count.

    With `is_masked`, the arm is drawn from `sampling_distribution` as it stands.
    """
    serial, point = state.decisions, uniform(state.key, state.decisions)
    if can_select(state) and not is_masked:
        arm, probability = select_by_policy(state, point)
    else:
        distribution = state.sampling_distribution if is_masked else refresh_distribution(state)
        if state.needs_distribution:
            copy(distribution, state.sampling_distribution)
        arm, probability = select_arm(distribution, point)
    state.plays[arm] += 1.0
    count_decisions(state, 1)
    return arm, probability, serial, state.feedbacks


@kernel
def count_plays(state: BanditState, arms: Integers, decision_count: int) -> None:
    for index in range(len(arms)):
        state.plays[arms[index]] += 1.0
    count_decisions(state, decision_count)


@kernel
def apply_feedback(
    state: BanditState,
    serial: int,
    arm: int,
    loss: float,
    probability: float,
    feedback_count: int,
    is_masked: bool,
) -> None:
    """Learn one decision's loss, unless its arm was removed. Every update goes through here.

    With `is_masked`, the arms whose `policy.drawn` is 0 were not eligible.
    """
    if arm < 0 or serial < state.addition_serials[arm]:
        return
    state.outcome_counts[arm] += 1.0
    state.total_loss[arm] += loss
    if loss != state.constant_loss:
        state.constant_loss = loss if state.constant_loss == NO_LOSS else VARYING_LOSS
    if serial < state.restart_serial:
        return
    policy = state.policy
    policy.serial, policy.masked = serial, is_masked
    probability = adjust_delayed_probability(state, arm, probability, feedback_count)
    learn_feedback(state, arm, loss, probability)
    if is_masked or serial < state.last_addition_serial:
        # An ineligible arm is charged the learner's loss, so its regret does not change.
        policy.has_selector_cache = 0
        for other in range(state.arms):
            if serial < state.addition_serials[other] or (is_masked and policy.drawn[other] == 0.0):
                policy.cumulative_loss[other] += loss / policy.slate - policy.baseline[other]


@kernel
def has_selective_feedback(state: BanditState, serial: int, feedback_count: int) -> bool:
    """Whether all outcomes are equal while many decisions before `serial` have had no feedback."""
    skipped_count = serial - state.feedbacks
    return state.constant_loss >= 0.0 and feedback_count >= 20 and skipped_count >= 50 + serial // 5


@kernel
def try_update(
    state: BanditState,
    fields: tuple[int, int, float, int],
    arm: int,
    is_masked: bool,
    outcome: float,
    is_reward: bool,
) -> bool:
    """Learn an outcome in the user's units. Return False, with no change, in special cases."""
    owner_id, serial, probability, feedback_count = fields
    is_valid = owner_id == state.bitmap.owner_id and MIN_PROBABILITY <= probability <= 1.0
    is_valid &= (
        arm >= 0 or serial < state.last_removal_serial
    ) and state.low <= outcome <= state.high
    if (
        not (is_valid and state.can_learn)
        or check_serial(state.bitmap, serial, state.decisions) != ACCEPTED
    ):
        return False
    if state.feedbacks % 16 == 0 and has_selective_feedback(state, serial, feedback_count):
        return False
    write_bit(state.bitmap, serial, True)
    state.in_rewards = is_reward
    loss = (state.high - outcome if is_reward else outcome - state.low) / (state.high - state.low)
    apply_feedback(state, serial, arm, loss, probability, feedback_count, is_masked)
    return True


@kernel
def apply_feedback_range(
    state: BanditState,
    arms: Integers,
    probabilities: Floats,
    serials: Integers,
    losses: Floats,
    start: int,
    stop: int,
    feedback_count: int,
    is_masked: bool,
) -> None:
    for index in range(start, stop):
        arm, loss, probability = arms[index], losses[index], probabilities[index]
        apply_feedback(state, serials[index], arm, loss, probability, feedback_count, is_masked)
