"""Rows of the tables as Python objects."""

import secrets
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from pydantic_core import from_json, to_json

from bothworlds.experiments.configuration import SECOND

_OVERVIEW_FIELDS = (
    *("name", "status", "decisions", "settled", "rewarded", "defaulted", "late", "conflicts"),
    *("events", "winner", "rolled_out_arm"),
)


def dump_json(value: Any) -> str:
    return to_json(value).decode()


def generate_revision() -> str:
    return secrets.token_hex(8)


@dataclass
class ExperimentRow:
    """The row that every writer locks, which serializes an experiment's transactions.

    Times other than `created_at` are experiment times: the database's time plus `clock_offset`.
    """

    id: int
    name: str
    status: str
    revision: str  # a new random value whenever the bandit or the configuration changes
    created_at: int
    clock: int  # the time of the last write
    clock_offset: int  # the sum of the backward steps of the database's clock
    grace_period: int  # how long windows stay open after an outage
    # expired <= analyzed <= settled <= decisions, and each counts the oldest decisions.
    decisions: int
    settled: int  # final and learned
    analyzed: int  # added to the statistics
    expired: int  # deleted after the retention period
    rewarded: int
    defaulted: int
    late: int
    conflicts: int
    events: int
    aliases: int
    reassigned: int  # how often a key got a new decision
    due_at: int | None  # when the oldest pending window closes
    analysis_due_at: int | None
    expiry_due_at: int | None
    served_at: int | None  # the last heartbeat of a server while decisions were pending
    outage_at: int | None
    grace_until: int | None
    ready: bool  # more decisions may be ready to settle, regardless of `due_at`
    solved: bool  # the policy was solved for all arms since the bandit was saved
    winner: str | None  # as of the last analysis, or of the roll-out
    rolled_out_arm: str | None
    holds: str | None  # {process token: [time of its oldest refused reward, expiry]}
    open_period: str | None  # the traffic of the current period
    recent_distributions: str | None  # {digest: number}

    def is_maintenance_due(self, now: int) -> bool:
        due_times = self.analysis_due_at, self.expiry_due_at
        return any(time is not None and time <= now for time in due_times)

    def build_overview(self) -> dict[str, Any]:
        overview = {name: getattr(self, name) for name in _OVERVIEW_FIELDS}
        pending = self.decisions - self.settled
        return overview | {"pending": pending, "created_at": self.created_at / SECOND}


@dataclass(slots=True)
class DecisionRow:
    """One decision. `rewards` and each metric of `totals` have a value or None per position."""

    id: str
    number: int
    time: int
    distribution: int
    drawn: list[Any]  # each position's arm index, followed by each position's probability
    late: int
    rewards: list[float | None] | None
    totals: dict[str, list[float | None]] | None  # the sums of events
    key: str | None
    context: str | None


class DecisionColumns(NamedTuple):
    """Many decisions in no particular order. Nullable columns map decision numbers to text."""

    names: list[str]  # the id or alias that matched each decision
    ids: list[str]
    numbers: list[int]
    times: list[int]
    distributions: list[int]
    drawn: list[list[Any]]
    late: list[int]
    rewards: dict[int, str]
    totals: dict[int, str]
    keys: dict[int, str]
    contexts: dict[int, str]
    holdouts: dict[int, str]

    @classmethod
    def parse_aggregates(cls, row: Any) -> Self:
        """Parse the result of `statements._aggregate_decisions`."""
        columns: list[Any] = [text.split("\n") if text else [] for text in row[:2]]
        columns += [from_json(f"[{text or ''}]") for text in row[2:7]]
        return cls(*columns, *map(parse_numbered_lines, row[7:]))

    def build_rows(self) -> list[DecisionRow]:
        def parse_column(column: dict[int, str]) -> Any:
            return map({key: from_json(text) for key, text in column.items()}.get, self.numbers)

        nullable = parse_column(self.rewards), parse_column(self.totals)
        texts = map(self.keys.get, self.numbers), map(self.contexts.get, self.numbers)
        return list(map(DecisionRow, *self[1:7], *nullable, *texts, strict=True))


def parse_numbered_lines(text: str | None) -> dict[int, str]:
    """Parse lines that alternate between a decision's number and a value."""
    lines = text.split("\n") if text else []
    return dict(zip(map(int, lines[::2]), lines[1::2], strict=True))
