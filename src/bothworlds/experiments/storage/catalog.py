"""Statements on all experiments of a store."""

from typing import Any

import sqlalchemy as sa

from bothworlds.experiments.configuration import SECOND, Configuration
from bothworlds.experiments.errors import ExperimentExists
from bothworlds.experiments.storage.database import Database
from bothworlds.experiments.storage.records import ExperimentRow, generate_revision
from bothworlds.experiments.storage.schema import aliases, experiments, learners, version
from bothworlds.experiments.storage.transaction import MAX_CLOCK_JITTER, Transaction

# Servers record several heartbeats in this time, so a longer gap is an outage.
MAX_HEARTBEAT_GAP = 2 * SECOND
MAX_GRACE_PERIOD = 60 * SECOND


def insert_experiment(
    database: Database, name: str, configuration: Configuration, bandit_json: str
) -> None:
    with database.begin_write() as connection:
        database.lock_catalog(connection)
        if connection.scalar(sa.select(experiments.c.id).where(experiments.c.name == name)):
            raise ExperimentExists(f"the experiment {name!r} already exists; open it instead")
        now = connection.scalar(
            sa.select(database.statements.now), {"injected_time": database.get_injected_time()}
        )
        connection.execute(
            experiments.insert().values(
                name=name,
                status="running",
                revision=generate_revision(),
                created_at=now,
                clock=now,
                grace_period=min(configuration.window, MAX_GRACE_PERIOD),
            )
        )
        transaction = Transaction(database, connection, name, lock=True)
        transaction.write_document("configuration", configuration.to_json())
        connection.execute(
            learners.insert(), {"experiment": transaction.row.id, "bandit": bandit_json}
        )


def list_experiments(database: Database, include_archived: bool) -> list[dict[str, Any]]:
    query = sa.select(experiments).order_by(experiments.c.name)
    if not include_archived:
        query = query.where(experiments.c.status != "archived")
    with database.connect() as connection:
        return [ExperimentRow(*row).build_overview() for row in connection.execute(query)]


def list_assigned_experiments(database: Database, key: str) -> list[str]:
    """Return the unarchived experiments that have a decision for `key` or are rolled out."""
    row = experiments.c
    decision = sa.select(aliases.c.decision).where(
        aliases.c.experiment == row.id, aliases.c.name == f"key:{key}"
    )
    is_assigned = row.rolled_out_arm.is_not(None) | decision.scalar_subquery().is_not(None)
    query = sa.select(row.name).where(row.status != "archived", is_assigned).order_by(row.name)
    with database.connect() as connection:
        return list(connection.scalars(query))


def record_heartbeat(database: Database) -> list[str]:
    """Do `operations.windows.detect_outage` and renew `served_at`, for all pending experiments.

    Returns:
        The names of the experiments that need a transaction, the most overdue first.
    """
    row, now = experiments.c, database.statements.now + experiments.c.clock_offset
    parameters = {"injected_time": database.get_injected_time()}
    is_pending, has_clock_step = row.due_at.is_not(None), row.clock - now > MAX_CLOCK_JITTER
    with database.connect() as connection:
        has_pending = connection.scalar(sa.select(row.id).where(is_pending).limit(1))
    if has_pending:
        unlocked_ids = sa.select(row.id).where(is_pending, ~has_clock_step)
        is_outage = now - row.served_at > MAX_HEARTBEAT_GAP
        is_new_outage = is_outage & (sa.func.coalesce(row.grace_until, 0) <= row.served_at)
        update = experiments.update().values(
            outage_at=sa.case((is_new_outage, row.served_at), else_=row.outage_at),
            grace_until=sa.case((is_outage, now + row.grace_period), else_=row.grace_until),
            served_at=now,
            clock=sa.case((row.clock > now, row.clock), else_=now),
        )
        unlocked_ids = unlocked_ids.with_for_update(key_share=True, skip_locked=True)
        with database.begin_write() as connection:
            connection.execute(update.where(row.id.in_(unlocked_ids)), parameters)
    cutoff = sa.case((row.grace_until > now, row.outage_at), else_=now)
    is_due = row.ready | (row.due_at <= cutoff) | has_clock_step
    is_due |= (row.analysis_due_at <= now) | (row.expiry_due_at <= now)
    query = sa.select(row.name).where(is_due).order_by(sa.func.coalesce(row.due_at, now) - now)
    with database.connect() as connection:
        return list(connection.scalars(query, parameters))


def write_probe(database: Database) -> None:
    with database.begin_write() as connection:
        # SQLite skips a write that changes nothing.
        connection.execute(version.update().values(probes=version.c.probes + 1))
