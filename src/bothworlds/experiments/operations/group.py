"""Answer any number of callers with one transaction, and so with one disk sync."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain

from bothworlds.experiments.errors import StoreUnavailable, UnknownExperiment
from bothworlds.experiments.operations.decide import Batches, make_decisions, read_decisions
from bothworlds.experiments.operations.maintenance import run_maintenance
from bothworlds.experiments.operations.reward import RewardWriter
from bothworlds.experiments.operations.settle import is_settlement_overdue, settle_decisions
from bothworlds.experiments.operations.windows import (
    RefusalLog,
    compute_cutoff,
    detect_outage,
    refusal_logs,
)
from bothworlds.experiments.requests import Event, GroupResult, RewardReport
from bothworlds.experiments.storage.repository import Repository

# A larger group is tried without a write only if the previous group needed none.
MAX_UNCONDITIONAL_READ_COUNT = 4


def get_refusal_log(repository: Repository) -> RefusalLog:
    key = repository.database.identity, repository.name
    return refusal_logs.get(key) or refusal_logs.setdefault(key, RefusalLog())


@contextmanager
def record_refusals(
    repository: Repository, batches: Sequence[Sequence[Hashable]], start_time: int
) -> Iterator[None]:
    """Hold the windows of the reports in `batches` open if the block raises StoreUnavailable."""
    try:
        yield
    except UnknownExperiment:
        get_refusal_log(repository).refusals = []
        raise
    except StoreUnavailable:
        refusals = get_refusal_log(repository)
        refusals.add_reports(chain(*batches), start_time)
        if batches and repository.database.is_out_of_space:
            # This small write may still fit, and then other processes also wait for the retry.
            with suppress(StoreUnavailable), repository.begin_write() as transaction:
                refusals.write_hold(transaction, set())
        raise


def answer_without_write(repository: Repository, batches: Batches) -> GroupResult | None:
    """Answer from a snapshot if the requests are likely to need no write, and do need none."""
    requests = list(chain(*batches))
    is_unlikely = repository.has_new_visitors and len(requests) > MAX_UNCONDITIONAL_READ_COUNT
    if repository.last_status == "running" and (
        is_unlikely or not all(request.key and not request.id for request in requests)
    ):
        return None
    with repository.begin_read() as transaction:
        answers = read_decisions(transaction, batches)
    return None if answers is None else GroupResult(answers, [], [])


def commit_group(
    repository: Repository,
    decisions: Batches,
    rewards: Sequence[Sequence[RewardReport]],
    events: Sequence[Sequence[Event]],
    settle: bool,
    serving: bool,
    start_time: int,
) -> GroupResult:
    """Apply rewards and events as of the local `start_time`, then settle, then decide."""
    database, refusals = repository.database, get_refusal_log(repository)
    all_rewards, all_events = list(chain(*rewards)), list(chain(*events))
    refusals.remove_expired(start_time)
    answered = set(map(hash, chain(all_rewards, all_events))) if refusals.refusals else set()
    with repository.begin_write() as transaction:
        row, result = transaction.row, GroupResult([], [], [])
        if serving or decisions or rewards or events:
            detect_outage(transaction)
        if rewards or events:
            delay = database.get_local_time() - refusals.get_oldest_time(start_time)
            cutoff = compute_cutoff(transaction, delay)
            writer = RewardWriter(transaction, cutoff, all_rewards, all_events)
            result.rewards.extend(map(writer.record_rewards, rewards))
            result.events.extend(map(writer.record_events, events))
            writer.save()
        refusals.write_hold(transaction, answered)
        settled_count, settled = row.settled, None
        if settle or is_settlement_overdue(transaction, serving):
            settled = settle_decisions(transaction)
        run_maintenance(transaction, settled, force=settle and not serving)
        if decisions:
            previous_count = row.decisions
            result.decisions.extend(make_decisions(transaction, decisions))
            repository.has_new_visitors = row.decisions > previous_count
        row.served_at = transaction.now if serving and row.due_at is not None else None
    if refusals.refusals:
        recovery_time = database.get_local_time() if database.probe_free_space() else None
        refusals.record_commit(answered, recovery_time)
    has_backlog = row.ready or row.is_maintenance_due(transaction.now)
    return result._replace(settled_count=row.settled - settled_count, has_backlog=has_backlog)
