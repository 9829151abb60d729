"""The tables. Times are microseconds since 1970, and structured values are JSON text."""

import sqlalchemy as sa

VERSION = 2

# An experiment's decisions are numbered consecutively from its id times this. One integer then
# identifies a decision, and each query has exactly one usable index.
NUMBERS_PER_EXPERIMENT = 2**40

# SQLite clusters a table by its primary key only if the type's name is INTEGER.
Integer = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
# Bytewise collation keeps PostgreSQL's indexes fast and independent of the system's locales.
Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

metadata = sa.MetaData()

version = sa.Table(
    "bothworlds_version",
    metadata,
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("probes", Integer, nullable=False, default=0),  # incremented by health checks
    sa.Column("padding", sa.LargeBinary),  # written to test for free space
)

# `records.ExperimentRow` describes the columns.
experiments = sa.Table(
    "bothworlds_experiments",
    metadata,
    sa.Column("id", Integer, primary_key=True),
    sa.Column("name", Name, nullable=False, unique=True),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("status", "revision")),
    *(
        sa.Column(name, Integer, nullable=False, default=0)
        for name in (
            *("created_at", "clock", "clock_offset", "grace_period"),
            *("decisions", "settled", "analyzed", "expired"),
            *("rewarded", "defaulted", "late", "conflicts", "events", "aliases", "reassigned"),
        )
    ),
    *(
        sa.Column(name, Integer)
        for name in (
            *("due_at", "analysis_due_at", "expiry_due_at"),
            *("served_at", "outage_at", "grace_until"),
        )
    ),
    *(sa.Column(name, sa.Boolean, nullable=False, default=False) for name in ("ready", "solved")),
    *(
        sa.Column(name, sa.Text)
        for name in ("winner", "rolled_out_arm", "holds", "open_period", "recent_distributions")
    ),
)

learners = sa.Table(
    "bothworlds_learners",
    metadata,
    sa.Column("experiment", Integer, primary_key=True, autoincrement=False),
    sa.Column("bandit", sa.Text, nullable=False),
)

# The configuration, analysis, dropped rewards, traffic and history. Each is rewritten separately.
documents = sa.Table(
    "bothworlds_documents",
    metadata,
    sa.Column("experiment", Integer, primary_key=True),
    sa.Column("name", Name, primary_key=True),
    sa.Column("content", sa.Text, nullable=False),
)

# `distribution.Distribution` describes the columns.
distributions = sa.Table(
    "bothworlds_distributions",
    metadata,
    sa.Column("number", Integer, primary_key=True, autoincrement=False),  # of its first decision
    sa.Column("attributes", sa.Text, nullable=False),
    sa.Column("probabilities", sa.LargeBinary, nullable=False),
)

# `records.DecisionRow` describes the columns.
decisions = sa.Table(
    "bothworlds_decisions",
    metadata,
    sa.Column("number", Integer, primary_key=True, autoincrement=False),
    sa.Column("experiment", Integer, nullable=False),
    sa.Column("id", Name, nullable=False),
    sa.Column("time", Integer, nullable=False),
    sa.Column("distribution", Integer, nullable=False),
    sa.Column("drawn", sa.Text, nullable=False),
    sa.Column("rewards", sa.Text),
    sa.Column("late", sa.SmallInteger, nullable=False, server_default="0"),
    sa.Column("totals", sa.Text),
    sa.Column("key", sa.Text),
    sa.Column("context", sa.Text),
    sa.Column("holdout", sa.SmallInteger),
    sa.UniqueConstraint("experiment", "id"),
)

# Secondary names of a decision: "key:" and a visitor's key, or "id:" and a return visit's id.
aliases = sa.Table(
    "bothworlds_aliases",
    metadata,
    sa.Column("experiment", Integer, primary_key=True),
    sa.Column("name", Name, primary_key=True),
    sa.Column("decision", Integer, nullable=False, index=True),
    sqlite_with_rowid=False,
)

# The events that have an event id, to detect retries. Their values are summed in `decisions`.
events = sa.Table(
    "bothworlds_events",
    metadata,
    sa.Column("experiment", Integer, primary_key=True),
    sa.Column("name", Name, primary_key=True),  # the metric, a tab and the event id
    sa.Column("decision", Integer, nullable=False, index=True),
    sa.Column("content", sa.Text, nullable=False),  # [position, value, whether it was late]
    sqlite_with_rowid=False,
)
