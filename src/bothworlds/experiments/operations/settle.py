"""Close attribution windows in decision order, and learn the outcomes."""

import numpy as np

from bothworlds.experiments.configuration import SECOND
from bothworlds.experiments.operations.decision_range import DecisionRange, get_max_length
from bothworlds.experiments.operations.learn import learn_outcomes
from bothworlds.experiments.operations.windows import compute_cutoff
from bothworlds.experiments.storage.transaction import Transaction


def is_settlement_overdue(transaction: Transaction, serving: bool) -> bool:
    """Closed windows wait briefly, so that most transactions have nothing to settle."""
    due_at = transaction.row.due_at
    if due_at is None or due_at > transaction.now:
        return False
    window = transaction.configuration.window
    delay = SECOND // 2 if serving else min(SECOND, window // 10)  # a server also settles when idle
    return due_at + delay <= compute_cutoff(transaction) + window


def settle_decisions(transaction: Transaction) -> DecisionRange | None:
    """Settle and return one range of the oldest decisions, if any are ready."""
    row, configuration = transaction.row, transaction.configuration
    settings, start, max_length = configuration.settings, row.settled, get_max_length(configuration)
    # With learn_at_once, a decision that has all its rewards is final unless events can follow.
    skip_rewarded = settings.learn_at_once and not (configuration.metrics or settings.guardrails)
    stop, open_time = transaction.find_first_open(
        start, max_length, compute_cutoff(transaction), skip_rewarded
    )
    row.ready = open_time is not None and stop - start == max_length
    if stop == start:
        return None
    settled = DecisionRange(transaction, start, stop)
    row.settled = stop
    row.defaulted += int(settled.is_defaulted.sum())
    row.due_at = None if open_time is None else open_time + configuration.window

    rows = np.isnan(settled.rewards) if settings.learn_at_once else slice(None)
    columns = (
        *(settled.numbers, settled.positions, settled.arm_indices, settled.inclusion_probabilities),
        *(settled.distribution_numbers, np.array(settled.context_texts, object)),
        settled.compute_outcomes(),
    )
    learn_outcomes(transaction, zip(*(column[rows].tolist() for column in columns), strict=True))
    return settled
