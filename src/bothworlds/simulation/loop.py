"""The round loop. It is compiled once, and calls any policy and environment through pointers."""

from typing import Annotated, Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import copy
from bothworlds.core.primitives import any_lane, where
from bothworlds.core.random import uniform
from bothworlds.core.state import Index, Integers, Option, Real, State, declare_routine
from bothworlds.environments.base import WorldState
from bothworlds.policies.runner import (
    PolicyRunner,
    can_select,
    count_decisions,
    learn_feedback,
    refresh_distribution,
    select_arm,
    select_by_policy,
)
from bothworlds.simulation.delays import FeedbackQueue
from bothworlds.simulation.jobs import ROUNDS_PLAYED, STOP
from bothworlds.simulation.regret import RegretState, add_play, add_rounds, record_checkpoint

MAX_DEVIATION = 0.5 + 1e-9  # of a loss from 1/2, allowing for rounding error


class Observer(State):
    """`observe(observer, arm, loss)` is called for each decision, before the policy learns it."""

    observe: Annotated[Any, declare_routine(Index, Real)]


class Block(State):
    """Runs that advance together, one in each lane."""

    runner: PolicyRunner
    environment: WorldState
    regret_state: RegretState
    queue: FeedbackQueue
    observer: Observer
    checkpoints: Integers
    control_flags: Integers
    delayed: Option
    sampled: Option
    is_observed: Option
    needs_distribution: Option
    needs_all_losses: Option
    checks_losses: Option
    invalid_value: Real  # the loss or mean outside [0, 1] that set `environment.failed`


@kernel
def play_block(block: Block) -> None:
    environment, policy = block.environment, block.runner.policy
    for checkpoint in range(len(block.checkpoints)):
        while environment.round < block.checkpoints[checkpoint]:
            if block.control_flags[STOP] | policy.failed | environment.failed:
                return
            play_round(block)
            environment.round += 1
            block.control_flags[ROUNDS_PLAYED] += 1
        record_checkpoint(block.regret_state, environment, policy.slate, checkpoint)


@kernel
def play_round(block: Block) -> None:
    runner, environment, regret_state = block.runner, block.environment, block.regret_state
    policy = runner.policy
    if environment.time_varying:
        environment.advance(environment)
        add_rounds(regret_state, environment, policy.slate, 1)
    if block.needs_all_losses:
        for other in range(environment.arms):
            policy.losses[other] = environment.outcome_in_all_runs(environment, other)
            regret_state.realised_arm_total[other] += policy.losses[other]
    is_selected = can_select(runner)
    needs_solve = not (block.sampled or is_selected)
    distribution = refresh_distribution(runner) if needs_solve else policy.distribution
    if block.needs_distribution:
        copy(distribution, policy.drawn)
    uniform_draw = uniform(runner.key, runner.decisions)
    for position in range(policy.slate):
        if block.sampled:
            arm, probability = policy.sample(policy), 1.0
        elif is_selected:
            arm, probability = select_by_policy(runner, uniform_draw)
        else:
            arm, probability = select_arm(distribution, uniform_draw + position)
        count_decisions(runner, 1)
        loss = environment.outcome(environment, arm)
        if block.checks_losses and not validate_losses(block, loss):
            return
        if block.is_observed:
            block.observer.observe(block.observer, arm, loss)
        add_play(regret_state, environment, arm, loss)
        if block.delayed:
            block.queue.enqueue(block.queue, environment.round, arm, loss, probability)
        else:
            learn_feedback(runner, arm, loss, probability)
    if block.delayed:
        block.queue.deliver(block.queue, environment.round)


@kernel
def validate_losses(block: Block, loss: Real) -> bool:
    """Return whether all losses and means are in [0, 1], or else set `environment.failed`."""
    environment = block.environment
    invalid_value = where(abs(loss - 0.5) <= MAX_DEVIATION, 0.0, loss)
    if environment.time_varying or environment.round == 0:
        for arm in range(environment.arms):
            mean = environment.mean[arm]
            invalid_value = where(abs(mean - 0.5) <= MAX_DEVIATION, invalid_value, mean)
    if block.needs_all_losses:
        for arm in range(environment.arms):
            other = block.runner.policy.losses[arm]
            invalid_value = where(abs(other - 0.5) <= MAX_DEVIATION, invalid_value, other)
    if any_lane(~(invalid_value == 0.0)):
        block.invalid_value, environment.failed = invalid_value, 1
    return environment.failed == 0
