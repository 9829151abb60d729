"""Access to one experiment's rows inside a database transaction."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import batched
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic_core import from_json

from bothworlds.bandit import Bandit
from bothworlds.experiments.configuration import SECOND, Configuration
from bothworlds.experiments.errors import NotRunning, UnknownExperiment
from bothworlds.experiments.storage.bandit_cache import BanditCache
from bothworlds.experiments.storage.database import Database
from bothworlds.experiments.storage.distribution import MAX_REUSE_DISTANCE, Distribution
from bothworlds.experiments.storage.records import (
    DecisionColumns,
    DecisionRow,
    ExperimentRow,
    dump_json,
    generate_revision,
    parse_numbered_lines,
)
from bothworlds.experiments.storage.schema import NUMBERS_PER_EXPERIMENT

MAX_CLOCK_JITTER = SECOND // 10
MAX_RECENT_DISTRIBUTIONS = 16


class StoredEvent(NamedTuple):
    decision: int
    key: str | None
    position: int
    value: float
    is_late: bool


class Transaction:
    """Methods take a decision's index within its experiment, unless they say number.

    Changes to `row`, the configuration and the bandit are written by `save`.
    """

    def __init__(
        self, database: Database, connection: sa.Connection, name: str, lock: bool
    ) -> None:
        self.database, self.connection, self._sql = database, connection, database.statements
        values = connection.execute(
            self._sql.lock_experiment if lock else self._sql.read_experiment,
            {"experiment_name": name, "injected_time": database.get_injected_time()},
        ).first()
        if values is None:
            raise UnknownExperiment(f"there is no experiment named {name!r}")
        self.row = row = ExperimentRow(*values[:-1])
        self._stored_values = dict(vars(row))
        # Experiment time never runs backward, and keeps running after the clock is set back.
        backward_step = row.clock - (values[-1] + row.clock_offset)
        self.has_clock_step = backward_step > MAX_CLOCK_JITTER
        row.clock_offset += backward_step if self.has_clock_step else 0
        self.now = row.clock = max(row.clock, values[-1] + row.clock_offset)
        self.first_number = row.id * NUMBERS_PER_EXPERIMENT
        self.cache = BanditCache(row.revision)
        self.distributions: dict[int, Distribution] = {}
        self._decisions: dict[int, DecisionRow] = {}
        self._new_distributions: list[tuple[int, str, str]] = []
        self._is_bandit_changed = False

    def _execute(self, statement: sa.Executable, **parameters: Any) -> sa.CursorResult[Any]:
        return self.connection.execute(statement, {"experiment_id": self.row.id, **parameters})

    def _execute_on_rows(self, statement: sa.Executable, rows: list[Any], **values: Any) -> None:
        if rows:
            self._execute(statement, rows=dump_json(rows), **values)

    def _execute_on_range(self, statement: Any, start: int, stop: int, **values: Any) -> Any:
        first, last = self.first_number + start, self.first_number + stop - 1
        return self._execute(statement, first=first, last=last, **values)

    def require_status(self, *allowed: str) -> None:
        if self.row.status not in allowed:
            status = self.row.status.replace("_", " ")
            raise NotRunning(f"the experiment {self.row.name!r} is {status}")

    def convert_to_unix_time(self, time: int) -> float:
        return (time - self.row.clock_offset) / SECOND

    @property
    def configuration(self) -> Configuration:
        if self.cache.configuration is None:
            self.cache.configuration = Configuration.from_json(self.read_document("configuration"))
        return self.cache.configuration

    def write_configuration(self, configuration: Configuration) -> None:
        self.write_document("configuration", configuration.to_json())
        self.cache.configuration = configuration
        self._renew_revision()

    @cached_property
    def bandit(self) -> Bandit:
        """The bandit, advanced past the decisions that were committed since it was saved."""
        if self.cache.bandit is None:
            self.cache.bandit = Bandit.from_json(self._execute(self._sql.read_bandit).scalar_one())
        count = self.row.decisions - self.configuration.first_decision
        self.cache.bandit.advance_serial(count * self.configuration.settings.slate, self.row.solved)
        if self.cache.bandit.policy.moves_with_time:
            self.cache.allocations.clear()
        return self.cache.bandit

    def mark_bandit_changed(self) -> None:
        self.cache.bandit, self._is_bandit_changed, self.row.solved = self.bandit, True, False
        self._renew_revision()

    def _renew_revision(self) -> None:
        self.cache.revision = self.row.revision = generate_revision()
        self.cache.allocations.clear()

    def read_document(self, name: str, default: str = "") -> str:
        return self._execute(self._sql.read_document, name=name).scalar() or default

    def write_document(self, name: str, content: str) -> None:
        self._execute(self._sql.write_document, name=name, content=content)

    def save(self) -> None:
        """Write the bandit and the experiment's row. A change of timestamps alone is dropped."""
        if self._is_bandit_changed:
            self._execute(self._sql.write_bandit, bandit=self.bandit.to_json())
        stored = self._stored_values
        changes = {name: value for name, value in vars(self.row).items() if value != stored[name]}
        if changes.keys() - {"clock", "served_at"}:
            self._execute(self._sql.write_experiment, **changes)

    def find_decisions(
        self, ids: Collection[str], keys: Collection[str] = ()
    ) -> dict[str, DecisionRow]:
        """Return decisions under "id:ID" and "key:KEY". A decision is always the same object."""
        found = {"id:" + id: row for id, row in self._find_names(self._sql.find_ids, list(ids))}
        if self.row.aliases:
            names = [name for id in ids if (name := "id:" + id) not in found]
            found.update(
                self._find_names(self._sql.find_aliases, names + [f"key:{k}" for k in keys])
            )
        return found

    def _find_names(self, statement: Any, names: list[str]) -> list[tuple[str, DecisionRow]]:
        if (
            not names
            or (values := self._execute(statement, names=dump_json(names)).one())[0] is None
        ):
            return []
        columns = DecisionColumns.parse_aggregates(values)
        rows = (self._decisions.setdefault(row.number, row) for row in columns.build_rows())
        return list(zip(columns.names, rows, strict=True))

    def find_events(self, names: Collection[str]) -> dict[str, StoredEvent]:
        text = names and self._execute(self._sql.find_events, names=dump_json(list(names))).scalar()
        return {
            name: StoredEvent(int(number), key or None, *from_json(content))
            for name, number, key, content in batched(
                text.split("\n") if text else [], 4, strict=True
            )
        }

    def find_first_open(
        self, start: int, max_count: int, cutoff: int, skip_rewarded: bool = False
    ) -> tuple[int, int | None]:
        """Return the index and time of the first decision from `start` made after `cutoff`.

        The search stops at `start + max_count`. The time is None if it passes the last decision.
        """
        statement = self._sql.find_first_unrewarded if skip_rewarded else self._sql.find_first_open
        row = self._execute_on_range(statement, start, start + max_count + 1, cutoff=cutoff).first()
        return (self.row.decisions, None) if row is None else (row[0] - self.first_number, row[1])

    def read_decisions(self, start: int, stop: int) -> DecisionColumns:
        values = self._execute_on_range(self._sql.read_range, start, stop).one()
        return DecisionColumns.parse_aggregates(values)

    def read_optional_columns(self, start: int, stop: int) -> tuple[int, int, list[str]]:
        """Return the number of keys, the number of holdout decisions, and the contexts."""
        statement = self._sql.read_optional_columns
        key_count, holdout_count, contexts = self._execute_on_range(statement, start, stop).one()
        return key_count, holdout_count, contexts.split("\n") if contexts else []

    def load_distributions(self, numbers: Iterable[int]) -> None:
        if missing := [[number] for number in set(numbers).difference(self.distributions)]:
            text = self._execute(self._sql.read_distributions, rows=dump_json(missing)).scalar_one()
            for number, *columns in batched(text.split("\n"), 3, strict=True):
                self.distributions[int(number)] = Distribution.decode(*columns)

    @cached_property
    def _recent_distributions(self) -> dict[str, int]:
        return from_json(self.row.recent_distributions or "{}")

    def add_distribution(self, columns: tuple[str, str], decision_number: int) -> int:
        """Return the number of a recent equal distribution, or else queue a new row."""
        digest = hashlib.blake2b("".join(columns).encode(), digest_size=12).hexdigest()
        number = self._recent_distributions.get(digest)
        if number is None or decision_number - number >= MAX_REUSE_DISTANCE:
            self._recent_distributions.pop(digest, None)
            number = self._recent_distributions[digest] = decision_number
            self._new_distributions.append((number, *columns))
        return number

    def insert_decisions(self, rows: list[tuple[Any, ...]]) -> None:
        """Insert (number, id, distribution, drawn), optionally with (key, context, holdout)."""
        if self._new_distributions:
            self._execute_on_rows(self._sql.insert_distributions, self._new_distributions)
            recent = list(self._recent_distributions.items())[-MAX_RECENT_DISTRIBUTIONS:]
            self.row.recent_distributions = dump_json(dict(recent))
        is_plain = max(map(len, rows)) == 4
        statement = self._sql.insert_plain_decisions if is_plain else self._sql.insert_decisions
        self._execute_on_rows(statement, rows, now=self.now)

    def write_aliases(self, numbers: dict[str, int]) -> None:
        self._execute_on_rows(self._sql.write_aliases, list(numbers.items()))

    def insert_events(self, events: dict[str, StoredEvent]) -> None:
        rows = [(name, event.decision, dump_json(event[2:])) for name, event in events.items()]
        self._execute_on_rows(self._sql.insert_events, rows)

    def write_outcomes(self, decisions: dict[int, DecisionRow]) -> None:
        # Floats are serialized here, because SQLite's own conversions lose digits.
        rows = [
            (
                number,
                row.rewards and dump_json(row.rewards),
                row.totals and dump_json(row.totals),
                row.late,
            )
            for number, row in sorted(decisions.items())
        ]
        self._execute_on_rows(self._sql.write_outcomes, rows)

    def read_keys(self, start: int, stop: int) -> dict[int, str]:
        """Return the key of each decision that has one, by decision number."""
        return parse_numbered_lines(
            self._execute_on_range(self._sql.read_keys, start, stop).scalar()
        )

    def anonymize_decisions(self, numbers: Sequence[int], new_ids: Sequence[str]) -> dict[int, str]:
        """Replace ids, and delete keys, contexts, aliases and event ids. Return the contexts."""
        rows = dump_json(list(zip(numbers, new_ids, strict=True)))
        contexts = parse_numbered_lines(self._execute(self._sql.read_contexts, rows=rows).scalar())
        for statement in self._sql.anonymize_decisions:
            self._execute(statement, rows=rows)
        return contexts

    def delete_oldest_decisions(self, stop: int) -> None:
        for statement in self._sql.delete_decisions:
            self._execute_on_range(statement, self.row.expired, stop)
        self._execute_on_range(self._sql.delete_distributions, 0, stop - MAX_REUSE_DISTANCE)
        self.row.expired = stop

    def delete_experiment(self) -> None:
        self.delete_oldest_decisions(NUMBERS_PER_EXPERIMENT)
        for statement in self._sql.delete_state:
            self._execute(statement)
