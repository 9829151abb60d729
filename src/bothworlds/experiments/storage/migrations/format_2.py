"""Format 2: events, contexts, documents, and distributions that identify arms by index.

The statistics are dropped. `analyzed` starts at 0, so they are rebuilt from the decisions.
"""

import json
from typing import Any

import numpy as np
import sqlalchemy as sa
from alembic import op

from bothworlds.experiments.storage.distribution import (
    MAX_REUSE_DISTANCE,
    MIN_ELIGIBLE_PROBABILITY,
    Distribution,
)
from bothworlds.experiments.storage.records import dump_json
from bothworlds.experiments.storage.schema import NUMBERS_PER_EXPERIMENT, Integer, Name
from bothworlds.experiments.storage.statements import DIALECTS

EXPERIMENTS, LEARNERS = "bothworlds_experiments", "bothworlds_learners"
DECISIONS, DISTRIBUTIONS = "bothworlds_decisions", "bothworlds_distributions"
NEW_DISTRIBUTIONS = "bothworlds_new_distributions"
CHUNK_SIZE = MAX_REUSE_DISTANCE // 2


def upgrade() -> None:
    _extend_tables()
    for experiment in _execute(f"SELECT * FROM {EXPERIMENTS}").all():
        learner = _execute(f"SELECT * FROM {LEARNERS} WHERE experiment = :id", id=experiment.id)
        _convert_experiment(experiment, learner.one())
    _execute(
        f"UPDATE {DECISIONS} SET key = substr(alias.name, 5) FROM bothworlds_aliases AS alias "
        "WHERE alias.decision = number AND substr(alias.name, 1, 4) = 'key:'"
    )
    op.drop_table(DISTRIBUTIONS)
    op.rename_table(NEW_DISTRIBUTIONS, DISTRIBUTIONS)
    for column in ("settings", "evidence", "all_arms", "traffic"):
        op.drop_column(LEARNERS, column)
    # A server of the previous release now fails on its first statement, before it can write.
    op.drop_column(EXPERIMENTS, "recent_traffic")


def _execute(sql: str, rows: list[dict[str, Any]] | None = None, /, **parameters: Any) -> Any:
    return op.get_bind().execute(sa.text(sql), rows or parameters)


def _extend_tables() -> None:
    counters = "created_at clock_offset grace_period analyzed expired conflicts events reassigned"
    texts = "winner rolled_out_arm holds open_period recent_distributions"
    columns: list[sa.Column[Any]] = [
        *(
            sa.Column(name, Integer, nullable=False, server_default="0")
            for name in counters.split()
        ),
        *(sa.Column(name, Integer) for name in ("analysis_due_at", "expiry_due_at")),
        *(sa.Column(name, sa.Text) for name in texts.split()),
        sa.Column("solved", sa.Boolean, nullable=False, server_default=sa.true()),
    ]
    for column in columns:
        op.add_column(EXPERIMENTS, column)
    for name in ("totals", "key", "context"):
        op.add_column(DECISIONS, sa.Column(name, sa.Text))
    op.add_column(DECISIONS, sa.Column("holdout", sa.SmallInteger))
    op.add_column("bothworlds_version", sa.Column("padding", sa.LargeBinary))
    op.create_index("ix_bothworlds_aliases_decision", "bothworlds_aliases", ["decision"])
    op.create_table(
        "bothworlds_documents",
        sa.Column("experiment", Integer, primary_key=True),
        sa.Column("name", Name, primary_key=True),
        sa.Column("content", sa.Text, nullable=False),
    )
    op.create_table(
        "bothworlds_events",
        sa.Column("experiment", Integer, primary_key=True),
        sa.Column("name", Name, primary_key=True),
        sa.Column("decision", Integer, nullable=False, index=True),
        sa.Column("content", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        NEW_DISTRIBUTIONS,
        sa.Column("number", Integer, primary_key=True, autoincrement=False),
        sa.Column("attributes", sa.Text, nullable=False),
        sa.Column("probabilities", sa.LargeBinary, nullable=False),
    )


def _convert_experiment(experiment: Any, learner: Any) -> None:
    settings, bandit = json.loads(learner.settings), json.loads(learner.bandit)
    # Format 1 lists all arms as strings. Integers are recovered from the bandit and the log.
    arms = {name: name for name in json.loads(learner.all_arms)}
    indices = {name: index for index, name in enumerate(arms)}
    first_number = experiment.id * NUMBERS_PER_EXPERIMENT
    for start in range(0, experiment.decisions, CHUNK_SIZE):
        _convert_decisions(first_number + start, arms, indices)
    arms |= {str(arm): arm for arm in bandit["arms"]}

    def index_counts(counts: dict[str, int]) -> dict[int, int]:
        return {indices[name]: count for name, count in counts.items()}

    documents: dict[str, Any] = {
        "configuration": {
            "settings": settings | {"goal": "reward"},
            "policy": bandit["policy"]["name"],
            "all_arms": list(arms.values()),
            "active_indices": [indices[str(arm)] for arm in bandit["arms"]],
        }
    }
    created_at, open_period = experiment.clock, None
    if learner.traffic:
        created_at, width, periods = json.loads(learner.traffic)
        periods = list(map(index_counts, periods))
        documents["traffic"] = {"start": created_at, "width": width, "periods": periods}
        start, end, counts = json.loads(experiment.recent_traffic)
        open_period = dump_json([start, end, index_counts(counts)])
    _execute(
        "INSERT INTO bothworlds_documents VALUES (:id, :name, :content)",
        [
            {"id": experiment.id, "name": name, "content": dump_json(content)}
            for name, content in documents.items()
        ],
    )
    _execute(
        f"UPDATE {EXPERIMENTS} SET created_at = :created_at, grace_period = :grace_period, "
        "open_period = :open_period, analysis_due_at = 0 WHERE id = :id",
        id=experiment.id,
        created_at=created_at,
        grace_period=round(min(settings["window"], 60) * 1e6),
        open_period=open_period,
    )

    # Format 1 did not count serial numbers: set the next one to what the policy has counted.
    learned_count = experiment.settled * settings["slate"]
    if settings["learn_at_once"]:
        learned_count = experiment.rewarded + experiment.defaulted
    state = bandit["state"]
    bandit["player"]["decisions"] = min(
        learned_count + max(state["decisions"] - state["rounds"], 0),
        experiment.decisions * settings["slate"],
    )
    _execute(
        f"UPDATE {LEARNERS} SET bandit = :bandit WHERE experiment = :id",
        id=experiment.id,
        bandit=json.dumps(bandit),
    )


def _convert_decisions(first: int, arms: dict[str, Any], indices: dict[str, int]) -> None:
    """Convert one chunk, which gets its own copy of each distribution that it uses."""
    bounds = {"first": first, "last": first + CHUNK_SIZE - 1}
    chunk = f"FROM {DECISIONS} WHERE number BETWEEN :first AND :last"
    old_distributions = {
        number: json.loads(content)
        for number, content in _execute(
            f"SELECT number, content FROM {DISTRIBUTIONS} "
            f"WHERE number IN (SELECT distribution {chunk})",
            **bounds,
        )
    }
    new_distributions: dict[int, dict[str, Any]] = {}
    new_drawn: dict[tuple[int, str], str] = {}
    updates = []
    query = f"SELECT number, distribution, drawn {chunk} ORDER BY number"
    for number, old_number, drawn in _execute(query, **bounds).all():
        names, probabilities = old_distributions[old_number]
        if old_number not in new_distributions:
            arms |= {str(name): name for name in names}
            vector = np.zeros(len(arms))
            eligible = [indices[str(name)] for name in names]
            vector[eligible] = np.maximum(probabilities, MIN_ELIGIBLE_PROBABILITY)
            attributes, hexadecimal = Distribution(vector, 0, True, 0.0, 0).encode(is_exact=True)
            row = {"attributes": attributes, "probabilities": bytes.fromhex(hexadecimal)}
            new_distributions[old_number] = {"number": number, **row}
        if (old_number, drawn) not in new_drawn:
            positions = json.loads(drawn)
            new_drawn[old_number, drawn] = dump_json(
                [indices[str(names[index])] for index in positions]
                + [probabilities[index] for index in positions]
            )
        updates.append(
            (number, new_distributions[old_number]["number"], new_drawn[old_number, drawn])
        )
    _execute(
        f"INSERT INTO {NEW_DISTRIBUTIONS} VALUES (:number, :attributes, :probabilities)",
        list(new_distributions.values()),
    )
    _update_decisions(updates)


def _update_decisions(updates: list[tuple[int, int, str]]) -> None:
    connection = op.get_bind()
    rows = DIALECTS[connection.dialect.name].expand_rows(sa.literal(dump_json(updates)))
    value = rows.table_valued(sa.column("value", sa.JSON)).c.value
    number, distribution = (sa.cast(value[index].as_string(), sa.BigInteger) for index in (0, 1))
    table = sa.table(DECISIONS, *map(sa.column, ("number", "distribution", "drawn")))
    update = table.update().values(distribution=distribution, drawn=value[2].as_string())
    connection.execute(update.where(table.c.number == number))
