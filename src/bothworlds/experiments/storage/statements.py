"""The SQL that runs under load, built once for each dialect.

Many rows are sent as one JSON parameter and returned as one row of aggregated columns. A statement
then costs one round trip, and releases the GIL once rather than once per row.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from bothworlds.experiments.storage.schema import (
    aliases,
    decisions,
    distributions,
    documents,
    events,
    experiments,
    learners,
)


@dataclass(frozen=True)
class Dialect:
    """The SQL that differs between SQLite and PostgreSQL."""

    now: str
    expand_rows: Callable[[Any], Any]
    filter_names: Callable[[Any, Any, Any], Any]  # a query's rows whose column is in a JSON array
    insert: Callable[[sa.Table], Any]
    encode_hex: Callable[[Any], Any]
    decode_hex: Callable[[Any], Any]


def _filter_names_on_sqlite(query: Any, column: Any, names: Any) -> Any:
    return query.where(
        column.in_(sa.select(sa.func.json_each(names).table_valued("value")))
    ).alias()


def _filter_names_on_postgresql(query: Any, column: Any, names: Any) -> Any:
    # Force one index probe per name. With IN or ANY, the planner scans all rows of a new
    # experiment, because its statistics say that there are none.
    each = sa.func.json_array_elements_text(sa.cast(names, postgresql.JSON)).table_valued("value")
    match = query.where(column == each.c.value).correlate(each).limit(1).lateral()
    return sa.select(match).select_from(each.join(match, sa.true())).alias()


DIALECTS = {
    "sqlite": Dialect(
        now="CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000",
        expand_rows=sa.func.json_each,
        filter_names=_filter_names_on_sqlite,
        insert=sqlite.insert,
        encode_hex=sa.func.hex,
        decode_hex=sa.func.unhex,
    ),
    "postgresql": Dialect(
        now="CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS bigint)",
        expand_rows=lambda rows: sa.func.jsonb_array_elements(sa.cast(rows, postgresql.JSONB)),
        filter_names=_filter_names_on_postgresql,
        insert=postgresql.insert,
        encode_hex=lambda content: sa.func.encode(content, "hex"),
        decode_hex=lambda text: sa.func.decode(text, "hex"),
    ),
}

# Literal constants are faster than bound parameters, which are processed on each execution.
_NEWLINE, _COMMA, _EMPTY = (sa.literal_column(f"'{text}'", sa.Text) for text in ("\n", ",", ""))


class _JoinStrings(FunctionElement[str]):
    """`aggregate_strings`, without rendering the separator on each execution."""

    inherit_cache = True


@compiles(_JoinStrings)
def _compile_join_strings(element: _JoinStrings, compiler: Any, **options: Any) -> str:
    name = "group_concat" if compiler.dialect.name == "sqlite" else "string_agg"
    return f"{name}({compiler.process(element.clauses, **options)})"


def _bind_integer(name: str) -> sa.BindParameter[int]:
    return sa.bindparam(name, type_=sa.BigInteger)


def _bind_text(name: str) -> sa.BindParameter[str]:
    return sa.bindparam(name, type_=sa.Text)


def _aggregate_lines(*columns: Any) -> Any:
    """Aggregate one line per column and row. Rows with a NULL in these columns are skipped."""
    texts: list[Any] = [sa.cast(column, sa.Text) for column in columns]
    lines = functools.reduce(lambda left, right: left + _NEWLINE + right, texts)
    return _JoinStrings(lines, _NEWLINE)


def _aggregate_decisions(subquery: Any) -> Any:
    """Select the fields of `records.DecisionColumns`."""
    row = subquery.c
    return sa.select(
        _aggregate_lines(row.name),
        _aggregate_lines(row.id),
        *(
            _JoinStrings(sa.cast(row[name], sa.Text), _COMMA)
            for name in ("number", "time", "distribution", "drawn", "late")
        ),
        *(
            _aggregate_lines(row.number, row[name])
            for name in ("rewards", "totals", "key", "context", "holdout")
        ),
    )


class Statements:
    """Prepared statements, whose parameters `transaction.Transaction` binds."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._experiment = _bind_integer("experiment_id")
        self._rows = dialect.expand_rows(_bind_text("rows")).table_valued(
            sa.column("value", sa.JSON)
        )
        self._range = _bind_integer("first"), _bind_integer("last")
        self.now = sa.func.coalesce(
            _bind_integer("injected_time"), sa.literal_column(dialect.now, sa.BigInteger)
        )
        self._build_state_statements()
        self._build_queries()
        self._build_writes()
        self._build_deletions()

    def _extract_text(self, index: int) -> Any:
        return self._rows.c.value[index].as_string()

    def _extract_integer(self, index: int) -> Any:
        return sa.cast(self._extract_text(index), sa.BigInteger)

    def _build_state_statements(self) -> None:
        has_name = experiments.c.name == _bind_text("experiment_name")
        self.read_experiment = sa.select(experiments, self.now).where(has_name)
        self.lock_experiment = self.read_experiment.with_for_update(key_share=True)
        self.write_experiment = experiments.update().where(experiments.c.id == self._experiment)

        is_own_learner = learners.c.experiment == self._experiment
        self.read_bandit = sa.select(learners.c.bandit).where(is_own_learner)
        self.write_bandit = learners.update().where(is_own_learner)

        self.read_document = sa.select(documents.c.content).where(
            documents.c.experiment == self._experiment, documents.c.name == _bind_text("name")
        )
        insert = self._dialect.insert(documents).values(experiment=self._experiment)
        self.write_document = insert.on_conflict_do_update(
            index_elements=["experiment", "name"], set_={"content": insert.excluded.content}
        )

    def _build_queries(self) -> None:
        def filter_names(query: Any, table: sa.Table, column: str) -> Any:
            query = query.where(table.c.experiment == self._experiment)
            return self._dialect.filter_names(query, table.c[column], _bind_text("names"))

        def join_decisions(table: sa.Table, *columns: Any) -> Any:
            is_match = decisions.c.number == table.c.decision
            query = sa.select(table.c.name, *columns).join_from(table, decisions, is_match)
            return filter_names(query, table, "name")

        by_id = sa.select(decisions, decisions.c.id.label("name"))
        self.find_ids = _aggregate_decisions(filter_names(by_id, decisions, "id"))
        self.find_aliases = _aggregate_decisions(join_decisions(aliases, decisions))
        key = sa.func.coalesce(decisions.c.key, _EMPTY).label("key")
        self.find_events = sa.select(
            _aggregate_lines(*join_decisions(events, events.c.decision, key, events.c.content).c)
        )

        number = decisions.c.number
        is_in_range, is_last = number.between(*self._range), number == self._range[1]
        self.read_range = _aggregate_decisions(
            sa.select(decisions, sa.null().label("name")).where(is_in_range).alias()
        )
        self.read_optional_columns = sa.select(
            sa.func.count(decisions.c.key),
            sa.func.count(decisions.c.holdout),
            _aggregate_lines(decisions.c.context),
        ).where(is_in_range)
        self.find_first_open = (
            sa.select(number, decisions.c.time)
            .where(is_in_range, (decisions.c.time > _bind_integer("cutoff")) | is_last)
            .order_by(number)
            .limit(1)
        )
        self.find_first_unrewarded = self.find_first_open.where(
            decisions.c.rewards.is_(None) | decisions.c.rewards.contains("null") | is_last
        )
        stored = distributions.c
        hexadecimal = self._dialect.encode_hex(stored.probabilities)
        self.read_distributions = sa.select(
            _aggregate_lines(stored.number, stored.attributes, hexadecimal)
        ).where(stored.number.in_(sa.select(self._extract_integer(0))))

    def _build_writes(self) -> None:
        text, integer, experiment = self._extract_text, self._extract_integer, self._experiment

        def insert_rows(table: sa.Table, **columns: Any) -> Any:
            # Without a WHERE clause, SQLite parses the ON of ON CONFLICT as part of a join.
            rows = sa.select(*columns.values()).where(sa.true())
            return self._dialect.insert(table).from_select(list(columns), rows)

        self.insert_distributions = insert_rows(
            distributions,
            number=integer(0),
            attributes=text(1),
            probabilities=self._dialect.decode_hex(text(2)),
        )
        required = {"experiment": experiment, "time": _bind_integer("now"), "number": integer(0)}
        required |= {"id": text(1), "distribution": integer(2), "drawn": text(3)}
        self.insert_plain_decisions = insert_rows(decisions, **required)
        self.insert_decisions = insert_rows(
            decisions, **required, key=text(4), context=text(5), holdout=integer(6)
        )
        self.write_outcomes = (
            decisions.update()
            .where(decisions.c.number == integer(0))
            .values(rewards=text(1), totals=text(2), late=integer(3))
        )
        named = {"experiment": experiment, "name": text(0), "decision": integer(1)}
        self.insert_events = insert_rows(events, **named, content=text(2))
        insert = insert_rows(aliases, **named)
        self.write_aliases = insert.on_conflict_do_update(
            index_elements=["experiment", "name"], set_={"decision": insert.excluded.decision}
        )

    def _build_deletions(self) -> None:
        numbers = sa.select(self._extract_integer(0))
        self.read_keys = sa.select(_aggregate_lines(decisions.c.number, decisions.c.key)).where(
            decisions.c.number.between(*self._range)
        )
        self.read_contexts = sa.select(
            _aggregate_lines(decisions.c.number, decisions.c.context)
        ).where(decisions.c.number.in_(numbers))
        self.anonymize_decisions = [
            decisions.update()
            .where(decisions.c.number == self._extract_integer(0))
            .values(id=self._extract_text(1), key=sa.null(), context=sa.null()),
            *(table.delete().where(table.c.decision.in_(numbers)) for table in (aliases, events)),
        ]
        self.delete_decisions = [
            column.table.delete().where(column.between(*self._range))
            for column in (decisions.c.number, aliases.c.decision, events.c.decision)
        ]
        self.delete_distributions = distributions.delete().where(
            distributions.c.number.between(*self._range)
        )
        self.delete_state = [
            column.table.delete().where(column == self._experiment)
            for column in (documents.c.experiment, learners.c.experiment, experiments.c.id)
        ]


@functools.cache
def get_statements(dialect_name: str) -> Statements:
    return Statements(DIALECTS[dialect_name])
