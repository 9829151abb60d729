"""`Experiment`: a bandit whose decisions and outcomes are durable before they are acknowledged."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Integral
from typing import Any, Self

from bothworlds.core.validation import whole_number
from bothworlds.experiments.management import ManagementMethods
from bothworlds.experiments.operations import lifecycle
from bothworlds.experiments.operations.decide import find_assigned_decision
from bothworlds.experiments.reporting import ReportingMethods
from bothworlds.experiments.requests import (
    MAX_BATCH_SIZE,
    Id,
    Status,
    StoredDecision,
    build_decision_request,
    build_decision_requests,
    build_event,
    build_events,
    build_reward_report,
    build_reward_reports,
    validate_experiment_name,
    validate_mask,
    validate_text,
)
from bothworlds.experiments.storage.catalog import insert_experiment
from bothworlds.experiments.store import Store
from bothworlds.policies import Policy
from bothworlds.schemas import Arm

Location = str | os.PathLike[str] | Store


def _unwrap_batch[Item](answers: Sequence[list[Item] | ValueError]) -> list[Item]:
    (answer,) = answers
    if isinstance(answer, ValueError):
        raise answer
    return answer


class Experiment(ManagementMethods, ReportingMethods):
    """A durable experiment, from `create` or `open`. Threads and processes may share it.

    Every method raises `StoreUnavailable` if the store is full, locked or down, and
    `UnknownExperiment` once the experiment is deleted.

    Args:
        store: The open store.
        name: The experiment's name.

    Examples:
        >>> hero = Experiment.create(":memory:", "hero", ["a", "b"], window=9, default_reward=0)
        >>> decision = hero.decide(id="visit-1")
        >>> hero.reward("visit-1", 1.0), hero.reward("visit-1", 1.0)
        ('accepted', 'duplicate')
    """

    @classmethod
    def create(
        cls,
        store: Location,
        name: str,
        arms: int | Iterable[Arm],
        policy: Policy | str | None = None,
        **settings: Any,
    ) -> Self:
        """Add an experiment to a store, which is created if it does not exist.

        Args:
            store: A SQLite path, ":memory:", a PostgreSQL connection string, or a `Store`.
            name: A name that the store does not have yet.
            arms: Strings or integers, or a count.
            policy: A built-in policy. The default is `TopTwo` if the goal is "winner", as it is
                with `control`, and otherwise the recommended policy.
            **settings: The fields of `bothworlds.schemas.Settings`. `window` and `default_reward`
                are required: a decision that gets no reward or event within `window` seconds
                earns `default_reward`.

        Returns:
            The open experiment.

        Raises:
            ExperimentExists: If `name` is in use.
            ValueError: If a setting is invalid. Nothing is created.

        Examples:
            >>> hero = Experiment.create(
            ...     ":memory:", "hero", ["old", "new"], window=3600, default_reward=0, control="old"
            ... )
            >>> hero.summary()["goal"]
            'winner'
        """
        name = validate_experiment_name(name)
        configuration, bandit = lifecycle.build_experiment(arms, policy, settings)
        with _open_store(store, create=True) as opened:
            insert_experiment(opened.database, name, configuration, bandit.to_json())
            experiment = cls(opened, name)
        experiment._owns_store = opened is not store
        return experiment

    @classmethod
    def open(cls, store: Location, name: str) -> Self:
        """Open an existing experiment.

        Args:
            store: A SQLite path, a PostgreSQL connection string, or a `Store`.
            name: The experiment's name.

        Returns:
            The open experiment.

        Raises:
            UnknownExperiment: If the store has no such experiment.

        Examples:
            >>> Experiment.create("site.db", "hero", 2, window=60, default_reward=0).close()
            >>> with Experiment.open("site.db", "hero") as hero:
            ...     hero.summary()["arms"]
            [0, 1]
        """
        name = validate_experiment_name(name)
        with _open_store(store, create=False) as opened:
            experiment = cls(opened, name)
        experiment._owns_store = opened is not store
        return experiment

    def decide(
        self,
        id: Id | None = None,
        *,
        key: Id | None = None,
        among: Iterable[Arm] | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> StoredDecision:
        """Commit a decision and return it.

        Args:
            id: An idempotency key: repeating it returns the stored decision. Generated if None.
            key: The visitor, for sticky assignment. A returning key gets its first decision, which
                remains its only outcome, unless that arm is removed or not in `among`.
            among: The eligible arms.
            context: Features of the visitor, for segments, the export and a contextual policy.

        Returns:
            The decision.

        Raises:
            NotRunning: If a new decision is needed, and there is no fallback or rolled-out arm.

        Examples:
            >>> hero = Experiment.create(":memory:", "hero", 5, window=60, default_reward=0)
            >>> first = hero.decide(key="user-42", context={"device": "phone"})
            >>> hero.decide(key="user-42") == first
            True
        """
        request = build_decision_request(id, key, validate_mask(among), context)
        return _unwrap_batch(self.commit_group([[request]]).decisions)[0]

    def decide_many(
        self,
        ids: int | Iterable[Id | None],
        *,
        keys: Iterable[Id | None] | None = None,
        among: Iterable[Arm] | None = None,
        context: Any = None,
    ) -> list[StoredDecision]:
        """Commit a batch of decisions atomically.

        Args:
            ids: An id or None for each decision, or a count.
            keys: A key or None for each decision.
            among: The eligible arms of all decisions.
            context: A data frame or list with a context for each decision, or one for all.

        Returns:
            The decisions, in order.

        Examples:
            >>> hero = Experiment.create(":memory:", "hero", ["a", "b"], window=9, default_reward=0)
            >>> [decision.arm for decision in hero.decide_many(3, among=["b"])]
            ['b', 'b', 'b']
        """
        if isinstance(ids, Integral):
            ids = [None] * whole_number("the number of decisions", ids, 0, MAX_BATCH_SIZE)
        requests = build_decision_requests(ids, keys, validate_mask(among), context)
        return _unwrap_batch(self.commit_group([requests]).decisions)

    def get_assignment(self, key: Id) -> StoredDecision | None:
        """Look up a visitor without making a decision.

        Args:
            key: The visitor's key.

        Returns:
            The key's current decision or the rolled-out arm, or None if there is neither.

        Examples:
            >>> hero = Experiment.create(":memory:", "hero", 2, window=60, default_reward=0)
            >>> hero.get_assignment("user-42") is None
            True
        """
        with self.repository.begin_read() as transaction:
            return find_assigned_decision(transaction, validate_text(key, "key"))

    def reward(
        self, id: Id, reward: float | Sequence[float | None], *, arm: Arm | None = None
    ) -> Status:
        """Report a decision's outcome. The first reward wins; use `track_event` for repeated ones.

        Args:
            id: The decision's id.
            reward: A number within the bounds. For a slate, a number or None for each position.
            arm: The arm of a slate that earned a single `reward`.

        Returns:
            "accepted", "duplicate", "conflict", "late" or "unknown". None calls for a retry.

        Examples:
            >>> hero = Experiment.create(":memory:", "hero", 2, window=60, default_reward=0)
            >>> hero.reward(hero.decide().id, 1)
            'accepted'
        """
        report = build_reward_report(id, reward, arm)
        return _unwrap_batch(self.commit_group(rewards=[[report]]).rewards)[0]

    def reward_many(self, rewards: Mapping[Id, Any] | Iterable[tuple[Id, Any]]) -> list[Status]:
        """Report a batch of rewards. If one is invalid, none is recorded.

        Args:
            rewards: {id: reward}, or (id, reward) pairs.

        Returns:
            The status of each, as from `reward`.

        Examples:
            >>> hero = Experiment.create(":memory:", "hero", 2, window=60, default_reward=0)
            >>> hero.reward_many({hero.decide().id: 1, "other": 1})
            ['accepted', 'unknown']
        """
        return _unwrap_batch(self.commit_group(rewards=[build_reward_reports(rewards)]).rewards)

    def track_event(
        self,
        value: float = 1.0,
        *,
        id: Id | None = None,
        key: Id | None = None,
        event_id: Id | None = None,
        metric: str | None = None,
        arm: Arm | None = None,
    ) -> Status:
        """Add a value to a decision's total over its attribution window.

        The analysis uses the true total. The policy learns it clipped to the bounds.

        Args:
            value: Any number, such as an order's value, or minus a refund's.
            id: The decision's id. Give either this or `key`.
            key: The visitor's key, which stands for their latest decision.
            event_id: An idempotency key, unique within the metric, which makes retries safe.
            metric: The name of a secondary metric. By default, the value adds to the reward.
            arm: The arm of a slate that the event belongs to.

        Returns:
            A status, as from `reward`. "conflict" means that `event_id` names a different event.

        Examples:
            >>> hero = Experiment.create(":memory:", "hero", 2, window=60, default_reward=0)
            >>> decision = hero.decide(key="user-42")
            >>> [hero.track_event(40.0, key="user-42", event_id="order-1") for _ in range(2)]
            ['accepted', 'duplicate']
        """
        event = build_event(value, id=id, key=key, event_id=event_id, metric=metric, arm=arm)
        return _unwrap_batch(self.commit_group(events=[[event]]).events)[0]

    def track_events(self, events: Iterable[Mapping[str, Any]]) -> list[Status]:
        """Track a batch of events. If one is invalid, none is recorded.

        Args:
            events: The arguments of `track_event`, as a list of mappings or a data frame.

        Returns:
            The status of each.

        Examples:
            >>> hero = Experiment.create(":memory:", "hero", 2, window=60, default_reward=0)
            >>> hero.track_events([{"id": hero.decide().id, "metric": "errors"}])
            ['accepted']
        """
        return _unwrap_batch(self.commit_group(events=[build_events(events)]).events)


@contextmanager
def _open_store(location: Location, create: bool) -> Iterator[Store]:
    """Yield the store, and close it on an error unless the caller opened it."""
    with ExitStack() as stack:
        is_open = isinstance(location, Store)
        yield location if is_open else stack.enter_context(Store(location, create=create))  # type: ignore[misc, arg-type]
        stack.pop_all()
