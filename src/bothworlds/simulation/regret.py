"""The regrets and play counts of a block of runs."""

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import copy, smallest
from bothworlds.core.primitives import minimum, sum_lanes, where
from bothworlds.core.state import Floats, Index, PerArm, Real, Rows, Scratch, State
from bothworlds.environments.base import WorldState


class RegretState(State):
    """Sums of mean losses, each less its round's minimum to keep long sums precise."""

    min_mean: Real
    played_total: Real
    best_total: Real  # of each round's best slate
    arm_total: PerArm
    realised_played_total: Real
    realised_arm_total: PerArm
    work: Scratch
    is_counted: Real  # 0 in the lanes that pad the last block

    # One row for each checkpoint.
    regret: Rows
    dynamic_regret: Rows
    realised_regret: Rows
    plays: Floats  # checkpoints x arms, summed over runs


@kernel
def sum_smallest(column: PerArm, slate: int, work: Scratch) -> Real:
    """Return the sum of the `slate` smallest values."""
    if slate == 1:
        return smallest(column)
    copy(column, work)
    best = 0.0
    for _ in range(slate):
        min_arm, min_value = 0, work[0]
        for arm in range(1, len(work)):
            min_arm, min_value = (
                where(work[arm] < min_value, arm, min_arm),
                minimum(work[arm], min_value),
            )
        work[min_arm] = 1e300
        best += min_value
    return best


@kernel
def add_rounds(state: RegretState, environment: WorldState, slate: int, rounds: int) -> None:
    """Add `rounds` rounds at the current means to every arm's total."""
    min_mean = state.min_mean = smallest(environment.mean)
    for arm in range(environment.arms):
        state.arm_total[arm] += rounds * (environment.mean[arm] - min_mean)
    if slate > 1:
        state.best_total += rounds * (
            sum_smallest(environment.mean, slate, state.work) - slate * min_mean
        )


@kernel
def add_play(state: RegretState, environment: WorldState, arm: Index, loss: Real) -> None:
    environment.plays[arm] += 1.0
    environment.played = arm
    state.realised_played_total += loss
    if environment.time_varying:
        state.played_total += environment.mean[arm] - state.min_mean


@kernel
def record_checkpoint(
    state: RegretState, environment: WorldState, slate: int, checkpoint: int
) -> None:
    if not environment.time_varying:  # nothing was accumulated: the play counts determine regret
        state.played_total = state.best_total = 0.0
        for arm in range(environment.arms):
            state.arm_total[arm] = 0.0
        add_rounds(state, environment, slate, environment.round)
        for arm in range(environment.arms):
            state.played_total += environment.plays[arm] * (environment.mean[arm] - state.min_mean)
    played, work = state.played_total, state.work
    state.regret[checkpoint] = played - sum_smallest(state.arm_total, slate, work)
    state.dynamic_regret[checkpoint] = played - state.best_total
    realised_best = sum_smallest(state.realised_arm_total, slate, work)
    state.realised_regret[checkpoint] = state.realised_played_total - realised_best
    for arm in range(environment.arms):
        state.plays[checkpoint * environment.arms + arm] += sum_lanes(
            environment.plays[arm] * state.is_counted
        )
