"""The base of `Experiment`: its connection, group commit and settlement."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Self

from bothworlds.experiments.operations import group, maintenance
from bothworlds.experiments.operations.learn import precompile_kernels
from bothworlds.experiments.requests import (
    DecisionRequest,
    Event,
    GroupResult,
    RewardReport,
)
from bothworlds.experiments.storage.repository import Repository
from bothworlds.experiments.store import Store

_compiled_policies: set[str] = set()


class ExperimentHandle:
    """A reference to an experiment by name, which every transaction resolves again."""

    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name, self._owns_store = store, name, False
        self.repository = Repository(store.database, name)
        with self.repository.begin_read() as transaction:
            self._policy_name = transaction.configuration.policy

    def commit_group(
        self,
        decisions: Sequence[Sequence[DecisionRequest]] = (),
        rewards: Sequence[Sequence[RewardReport]] = (),
        events: Sequence[Sequence[Event]] = (),
        *,
        settle: bool = False,
        serving: bool = False,
    ) -> GroupResult:
        """Apply many callers' batches in one transaction. This is the interface for servers.

        Args:
            decisions: Batches from `build_decision_request`.
            rewards: Batches from `build_reward_report`.
            events: Batches from `build_event`.
            settle: Whether to settle closed windows without waiting for more.
            serving: Whether the caller also calls `Store.record_heartbeat`.

        Returns:
            For each batch, its answers or the ValueError that rejected it.

        Examples:
            >>> from bothworlds import Experiment
            >>> hero = Experiment.create(":memory:", "hero", 2, window=60, default_reward=0)
            >>> from bothworlds.experiments import build_reward_report
            >>> hero.commit_group(rewards=[[build_reward_report("visit-1", 1)]]).rewards
            [['unknown']]
        """
        start_time, repository = self.store.database.get_local_time(), self.repository
        is_decisions_only = decisions and not (rewards or events or settle)
        if is_decisions_only and (result := group.answer_without_write(repository, decisions)):
            return result
        with group.record_refusals(repository, [*rewards, *events], start_time):
            self._precompile_kernels()
            return group.commit_group(
                repository, decisions, rewards, events, settle, serving, start_time
            )

    def record_refusal(self, reports: Iterable[RewardReport | Event]) -> None:
        """Keep windows open for the retry of reports that a server refused. This does no I/O.

        Args:
            reports: Rewards and events that were never passed to `commit_group`.

        Examples:
            >>> from bothworlds import Experiment
            >>> hero = Experiment.create(":memory:", "hero", 2, window=60, default_reward=0)
            >>> from bothworlds.experiments import build_reward_report
            >>> hero.record_refusal([build_reward_report("visit-1", 1)])
        """
        local_time = self.store.database.get_local_time()
        group.get_refusal_log(self.repository).add_reports(reports, local_time)

    def settle(self) -> int:
        """Settle every decision whose window has closed. Other calls do this as needed.

        Returns:
            The number of decisions settled.

        Examples:
            >>> from bothworlds import Experiment
            >>> Experiment.create(":memory:", "hero", 2, window=60, default_reward=0).settle()
            0
        """
        results = [self.commit_group(settle=True)]
        while results[-1].has_backlog:
            results.append(self.commit_group(settle=True))
        return sum(result.settled_count for result in results)

    def close(self) -> None:
        """Close the store, unless it was passed in open. Everything is committed already.

        Examples:
            >>> from bothworlds import Experiment
            >>> Experiment.create(":memory:", "hero", 2, window=60, default_reward=0).close()
        """
        if self._owns_store:
            self.store.close()

    def _precompile_kernels(self) -> None:
        if self._policy_name not in _compiled_policies:
            with self.repository.begin_read() as transaction:
                precompile_kernels(transaction)
            _compiled_policies.add(self._policy_name)

    def _process_backlog(self) -> None:
        """Settle what is due, unless a server does so: it may have refused rewards in an outage."""
        with self.repository.begin_read() as transaction:
            row, now = transaction.row, transaction.now
            has_backlog = maintenance.has_analysis_backlog(transaction)
        is_due = row.ready or (row.due_at or now + 1) <= now or row.is_maintenance_due(now)
        if row.served_at is None and (is_due or has_backlog or transaction.has_clock_step):
            self.settle()
        while has_backlog:
            with self.repository.begin_write() as transaction:
                maintenance.update_analysis(transaction)
                has_backlog = maintenance.has_analysis_backlog(transaction)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Experiment {self.name!r} in {self.store.name}>"
