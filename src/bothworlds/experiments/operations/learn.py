"""Teach the bandit from stored decisions, through the same records as `Bandit.update`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from pydantic_core import from_json

from bothworlds.bandit import Decision, draw_arms
from bothworlds.evaluation import ArmTally
from bothworlds.experiments.storage.distribution import MIN_ELIGIBLE_PROBABILITY, Distribution
from bothworlds.experiments.storage.transaction import Transaction

# A decision's number, the position in its slate, the arm's index, its probability, the
# distribution's number, the context, and the outcome.
Outcome = tuple[int, int, int, float, int, str | None, float]


def learn_outcomes(transaction: Transaction, outcomes: Iterable[Outcome]) -> None:
    """Learn in decision order. Outcomes are clipped, and an earlier policy's are skipped."""
    configuration = transaction.configuration
    first_number = transaction.first_number + configuration.first_decision
    outcomes = [outcome for outcome in outcomes if outcome[0] >= first_number]
    if not outcomes:
        return
    bandit, arms, slate = transaction.bandit, configuration.all_arms, configuration.settings.slate

    def build_record_fields(distribution: Distribution) -> tuple[int, Any, Any]:
        probabilities = None
        if distribution.is_masked or bandit.policy.needs_distribution:
            probabilities = {
                arms[index]: value if value > 2 * MIN_ELIGIBLE_PROBABILITY else 0.0
                for index, value in enumerate(distribution.probabilities.tolist())
                if value
            }
        return distribution.feedback_count, None, probabilities

    numbers = {outcome[4] for outcome in outcomes}
    transaction.load_distributions(numbers)
    shared = {number: build_record_fields(transaction.distributions[number]) for number in numbers}
    is_contextual = bandit.policy.contextual
    records = [
        Decision(
            arms[arm],
            probability,
            (number - first_number) * slate + position,
            *shared[distribution],
            from_json(context or "{}") if is_contextual else None,
        )
        for number, position, arm, probability, distribution, context, _ in outcomes
    ]
    rewards = np.clip([outcome[6] for outcome in outcomes], *configuration.settings.bounds)
    bandit.learn_decisions(records, rewards=rewards)
    transaction.mark_bandit_changed()


def precompile_kernels(transaction: Transaction) -> None:
    """Run the kernels on a snapshot's private bandit, so that none compiles under a lock."""
    bandit, settings = transaction.bandit, transaction.configuration.settings
    contexts: Sequence[Any] | None = [{}] if bandit.policy.contextual else None
    if bandit.policy.flexible:
        bandit.compute_probabilities(contexts, among=bandit.arms)
    probabilities = bandit.compute_probabilities(contexts)[0]
    index = draw_arms(probabilities, 1, settings.slate).item(0)
    distribution = dict(zip(bandit.arms, np.minimum(probabilities, 1).tolist(), strict=True))
    arm, serial = bandit.arms[index], transaction.row.decisions * settings.slate
    bandit.advance_serial(serial + 1)
    fields: Any = bandit.feedback_count, None, distribution, contexts and contexts[0]
    record = Decision(arm, distribution[arm], serial, *fields)
    bandit.learn_decisions([record], rewards=[settings.default_reward])
    tally = ArmTally()
    tally.add(["a", "b"], [0, 1], [0.5, 0.5], [0.0, 1.0], distribution=np.full((2, 2), 0.5))
    tally.report()
