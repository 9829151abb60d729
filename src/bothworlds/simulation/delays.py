"""The queue of delayed feedback."""

from typing import Annotated, Any

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.random import uniform
from bothworlds.core.state import (
    Count,
    Index,
    IndexRows,
    Integers,
    Option,
    Real,
    Rows,
    State,
    declare_routine,
)
from bothworlds.environments.base import Feedback
from bothworlds.policies.base import Policy
from bothworlds.policies.runner import PolicyRunner, adjust_delayed_probability, learn_feedback

END_OF_LIST = -1


class FeedbackQueue(State):
    """A ring buffer of pending decisions, with one linked list for each due round."""

    runner: PolicyRunner
    key: Count
    delays: Integers
    batch: Option
    rounds: Option
    enqueued_count: Count
    head: Integers
    tail: Integers
    next_slot: Integers
    feedback_count: Integers
    arm: IndexRows
    loss: Rows
    probability: Rows
    stored_columns: Rows  # each decision's distribution or all its losses, if the policy needs them
    full_information: Option

    enqueue: Annotated[Any, declare_routine(Count, Index, Real, Real)]
    deliver: Annotated[Any, declare_routine(Count)]


def compute_ring_length(feedback: Feedback, rounds: int) -> int:
    """Return the ring's length in rounds. Feedback due after the last round is never stored."""
    max_delay = max((delay for delay in feedback.delays if delay < rounds), default=0)
    return min(max_delay + feedback.batch, rounds)


def create_queue(
    runner: PolicyRunner, policy: Policy, feedback: Feedback, rounds: int
) -> FeedbackQueue:
    queue = FeedbackQueue(runner.arms, runner.width)
    ring_length = compute_ring_length(feedback, rounds)
    size = ring_length * runner.policy.slate
    queue.runner, queue.rounds = runner, rounds
    queue.delays, queue.batch = feedback.delays, feedback.batch
    queue.head, queue.tail = np.full(
        (2, ring_length), END_OF_LIST
    )  # a finished run leaves the lists empty
    queue.next_slot, queue.feedback_count = np.zeros((2, size), np.int64)
    queue.arm = np.zeros((size, runner.width), np.int64)
    queue.loss, queue.probability = np.zeros((2, size, runner.width))
    stores_column = policy.needs_distribution or policy.full_information
    queue.stored_columns = np.zeros((size * runner.arms * stores_column, runner.width))
    queue.full_information = policy.full_information
    queue.enqueue, queue.deliver = enqueue_feedback, deliver_feedback
    return queue


@kernel
def enqueue_feedback(
    queue: FeedbackQueue, round_index: int, arm: Index, loss: Real, probability: Real
) -> None:
    due = (
        round_index
        + queue.delays[int(uniform(queue.key, queue.enqueued_count) * len(queue.delays))]
    )
    if queue.batch > 1:
        due += queue.batch - 1 - due % queue.batch
    slot = queue.enqueued_count % len(queue.feedback_count)
    queue.enqueued_count += 1
    if due >= queue.rounds:
        return
    queue.arm[slot], queue.loss[slot], queue.probability[slot] = arm, loss, probability
    queue.feedback_count[slot], queue.next_slot[slot] = queue.runner.feedbacks, END_OF_LIST
    if len(queue.stored_columns):
        policy = queue.runner.policy
        column = policy.losses if queue.full_information else policy.drawn
        for other in range(queue.arms):
            queue.stored_columns[slot * queue.arms + other] = column[other]
    due %= len(queue.head)
    if queue.head[due] == END_OF_LIST:
        queue.head[due] = slot
    else:
        queue.next_slot[queue.tail[due]] = slot
    queue.tail[due] = slot


@kernel
def deliver_feedback(queue: FeedbackQueue, round_index: int) -> None:
    """Apply the feedback that is due at the end of this round, in decision order."""
    runner, due = queue.runner, round_index % len(queue.head)
    slot, queue.head[due] = queue.head[due], END_OF_LIST
    while slot != END_OF_LIST:
        if len(queue.stored_columns):
            column = runner.policy.losses if queue.full_information else runner.policy.drawn
            for other in range(queue.arms):
                column[other] = queue.stored_columns[slot * queue.arms + other]
        arm = queue.arm[slot]
        runner.policy.serial = (
            queue.enqueued_count - 1 - (queue.enqueued_count - 1 - slot) % len(queue.feedback_count)
        )
        weight = adjust_delayed_probability(
            runner, arm, queue.probability[slot], queue.feedback_count[slot]
        )
        learn_feedback(runner, arm, queue.loss[slot], weight)
        slot = queue.next_slot[slot]
