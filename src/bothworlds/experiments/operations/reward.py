"""Record rewards, of which the first for a position wins, and events, which add up."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from pydantic_core import from_json

from bothworlds.experiments.configuration import SECOND
from bothworlds.experiments.operations.learn import Outcome, learn_outcomes
from bothworlds.experiments.requests import PRIMARY_METRIC, Event, RewardReport, Status
from bothworlds.experiments.storage.records import DecisionRow, dump_json
from bothworlds.experiments.storage.transaction import StoredEvent, Transaction
from bothworlds.schemas import MAX_METRICS

PositionValues = list[tuple[int, float]]


def read_dropped_outcomes(transaction: Transaction) -> dict[int, float]:
    """Return, by arm index, the sum of value / propensity over late and conflicting reports."""
    sums = from_json(transaction.read_document("dropped", "{}"))
    return {int(arm): total for arm, total in sums.items()}


class RewardWriter:
    """Applies batches to the decisions made after `cutoff`; `save` writes the changes."""

    def __init__(
        self,
        transaction: Transaction,
        cutoff: int,
        reports: Sequence[RewardReport],
        events: Sequence[Event],
    ) -> None:
        self._transaction, self._row, self._cutoff = transaction, transaction.row, cutoff
        self._settings = transaction.configuration.settings
        self._first_pending = transaction.first_number + transaction.row.settled
        ids = {report.id for report in reports} | {event.id for event in events if event.id}
        self._decisions = transaction.find_decisions(ids, {one.key for one in events if one.key})
        self._events = transaction.find_events(set(map(_get_event_name, events)) - {""})
        self._new_events: dict[str, StoredEvent] = {}
        self._changed: dict[int, DecisionRow] = {}
        self._accepted: list[Outcome] = []
        self._dropped: dict[int, float] = defaultdict(float)

    def record_rewards(self, batch: Sequence[RewardReport]) -> list[Status] | ValueError:
        decisions = [self._decisions.get("id:" + report.id) for report in batch]
        return _apply_batch(batch, decisions, self._validate_reward, self._apply_reward)

    def record_events(self, batch: Sequence[Event]) -> list[Status] | ValueError:
        decisions = [
            self._decisions.get(f"id:{event.id}" if event.id else f"key:{event.key}")
            for event in batch
        ]
        metrics = {event.metric for event in batch}.union(self._transaction.configuration.metrics)
        if len(metrics - {PRIMARY_METRIC}) > MAX_METRICS:
            return ValueError(f"an experiment can have at most {MAX_METRICS} secondary metrics")
        return _apply_batch(batch, decisions, self._validate_event, self._apply_event)

    def _find_position(self, decision: DecisionRow | None, arm: str | None) -> int:
        if decision is None or arm is None:
            return 0
        arm_indices = decision.drawn[: self._settings.slate]
        if (index := self._transaction.configuration.arm_indices.get(arm)) not in arm_indices:
            raise ValueError(f"the decision {decision.id!r} did not show the arm {arm!r}")
        return arm_indices.index(index)

    def _validate_reward(
        self, report: RewardReport, decision: DecisionRow | None
    ) -> PositionValues:
        settings, (low, high) = self._settings, self._settings.bounds
        if report.arm is None and len(report.rewards) != settings.slate:
            raise ValueError(
                f"a decision has {settings.slate} position(s), but reward has "
                f"{len(report.rewards)} value(s): give one for each position, or give arm"
            )
        start = self._find_position(decision, report.arm)
        values = [pair for pair in enumerate(report.rewards, start) if pair[1] is not None]
        for _, value in values:
            if not (low <= value <= high or settings.clip):  # type: ignore[operator]
                raise ValueError(
                    f"reward must be within the bounds [{low:g}, {high:g}], not {value}"
                )
        return values  # type: ignore[return-value]

    def _validate_event(self, event: Event, decision: DecisionRow | None) -> int:
        if event.arm is None and self._settings.slate > 1:
            raise ValueError(f"an event requires arm, because slate={self._settings.slate}")
        return self._find_position(decision, event.arm)

    def _is_closed(self, decision: DecisionRow) -> bool:
        return decision.number < self._first_pending or decision.time <= self._cutoff

    def _apply_reward(
        self, _: RewardReport, decision: DecisionRow, values: PositionValues
    ) -> Status:
        if (stored := decision.rewards) is not None:
            if any(stored[position] not in (None, value) for position, value in values):
                self._row.conflicts += 1
                self._drop_rewards(
                    decision, [pair for pair in values if stored[pair[0]] != pair[1]]
                )
                return "conflict"
            if not (values := [pair for pair in values if stored[pair[0]] is None]):
                return "duplicate"
        if self._is_closed(decision):
            if not decision.late:
                self._drop_rewards(decision, values)
            return self._mark_late(decision)
        decision.rewards = stored = stored or [None] * self._settings.slate
        for position, value in values:
            self._count_outcome(decision, position)
            stored[position] = value
            if self._settings.learn_at_once:
                arm, probability = decision.drawn[position :: len(stored)]
                source = decision.distribution, decision.context
                self._accepted.append((decision.number, position, arm, probability, *source, value))
        self._changed[decision.number] = decision
        return "accepted"

    def _apply_event(self, event: Event, decision: DecisionRow, position: int) -> Status:
        name, is_primary = _get_event_name(event), event.metric == PRIMARY_METRIC
        if (stored := self._events.get(name)) is not None:
            # A retry by key can arrive after the key has moved to a newer decision.
            is_same_key = stored.key is not None and stored.key == event.key
            is_same_visitor = is_same_key or stored[:3:2] == (decision.number, position)
            if is_same_visitor and stored.value == event.value:
                return "late" if stored.is_late else "duplicate"
            self._row.conflicts += 1
            self._drop_value(decision, position, event.value * is_primary)
            return "conflict"
        self._register_metric(event.metric)
        is_late = self._is_closed(decision)
        if name:
            stored = StoredEvent(decision.number, decision.key, position, event.value, is_late)
            self._events[name] = self._new_events[name] = stored
        self._row.events += not is_late
        if is_late:
            self._drop_value(decision, position, event.value * is_primary)
            return self._mark_late(decision)
        if is_primary:
            self._count_outcome(decision, position)
        decision.totals = decision.totals or {}
        totals = decision.totals.setdefault(event.metric, [None] * self._settings.slate)
        totals[position] = (totals[position] or 0.0) + event.value
        self._changed[decision.number] = decision
        return "accepted"

    def _register_metric(self, metric: str) -> None:
        configuration = self._transaction.configuration
        if metric not in configuration.metrics:
            metrics = configuration.metrics | {metric: self._row.settled}
            self._transaction.write_configuration(
                dataclasses.replace(configuration, metrics=metrics)
            )

    def _count_outcome(self, decision: DecisionRow, position: int) -> None:
        """Count a position as rewarded on its first reward or primary event."""
        columns = decision.rewards, decision.totals and decision.totals.get(PRIMARY_METRIC)
        self._row.rewarded += all(not values or values[position] is None for values in columns)

    def _mark_late(self, decision: DecisionRow) -> Status:
        if not decision.late:
            decision.late, self._changed[decision.number] = 1, decision
            self._row.late += 1
        return "late"

    def _drop_rewards(self, decision: DecisionRow, values: PositionValues) -> None:
        low, high = self._settings.bounds
        for position, value in values:
            clipped = min(max(value, low), high)
            self._drop_value(decision, position, clipped - self._settings.default_reward)

    def _drop_value(self, decision: DecisionRow, position: int, value: float) -> None:
        if value:
            arm, probability = decision.drawn[position :: self._settings.slate]
            self._dropped[arm] += value * self._settings.slate / probability

    def save(self) -> None:
        transaction, row = self._transaction, self._row
        transaction.write_outcomes(self._changed)
        transaction.insert_events(self._new_events)
        if self._dropped:
            for arm, total in read_dropped_outcomes(transaction).items():
                self._dropped[arm] += total
            transaction.write_document("dropped", dump_json(self._dropped))
            row.analysis_due_at = row.analysis_due_at or transaction.now + SECOND
        if self._accepted:
            row.ready |= self._first_pending in self._changed
            learn_outcomes(transaction, self._accepted)


def _get_event_name(event: Event) -> str:
    """Return the event's idempotency key, or "" if it has no event id."""
    return f"{event.metric}\t{event.event_id}" if event.event_id else ""


def _apply_batch(
    batch: Sequence[Any],
    decisions: list[DecisionRow | None],
    validate: Callable[..., Any],
    apply: Callable[..., Status],
) -> list[Status] | ValueError:
    """Apply every item of `batch`, or none if one is invalid."""
    try:
        validated = list(map(validate, batch, decisions, strict=True))
    except ValueError as error:
        return error
    return [
        "unknown" if decision is None else apply(item, decision, values)
        for item, decision, values in zip(batch, decisions, validated, strict=True)
    ]
