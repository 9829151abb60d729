"""A store in a PostgreSQL database."""

import re
import selectors
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from bothworlds.experiments.errors import StoreUnavailable
from bothworlds.experiments.storage import schema
from bothworlds.experiments.storage.database import PURGE_BLOCKED_MESSAGE, Database

# A statement gets this many seconds on top of the lock timeout before its connection is closed.
STATEMENT_SECONDS = 3.0
_CATALOG_LOCK = int.from_bytes(b"bothwrld")
_DEFAULT_PARAMETERS: dict[str, Any] = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
}
_SESSION_SETTINGS = (
    # A suspended process must not keep an experiment locked.
    "idle_in_transaction_session_timeout = '60s'",
    # Every statement is an index lookup, also while the statistics of a growing table are stale.
    "enable_seqscan = off",
    "enable_hashjoin = off",
    "enable_mergejoin = off",
    "jit = off",
)
_RAISE_SYNCHRONOUS_COMMIT = (
    "SELECT set_config('synchronous_commit', 'on', false) "
    "WHERE current_setting('synchronous_commit') <> 'remote_apply'"
)
_SELECT_TRANSACTION_ID = "SELECT pg_current_xact_id()::xid::text"
_COUNT_OLDER_TRANSACTIONS = sa.text(
    "SELECT count(*) FROM pg_stat_activity "
    "WHERE pid <> pg_backend_pid() AND backend_type IS DISTINCT FROM 'autovacuum worker' "
    "AND age(CAST(CAST(:marker AS text) AS xid)) < greatest(age(backend_xid), "
    "CASE WHEN datname = current_database() THEN age(backend_xmin) END)"
)


class _DeadlineConnection(psycopg.Connection[Any]):
    """A connection with a client-side deadline.

    Neither TCP nor server-side timeouts detect a suspended server or a missing synchronous standby.
    """

    deadline: float | None = None

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        options.setdefault("timeout", self.deadline)
        try:
            return super().wait(gen, *arguments, **options)
        except psycopg.OperationalError:
            if self.pgconn.transaction_status == psycopg.pq.TransactionStatus.ACTIVE:
                self.close()
                message = f"PostgreSQL did not respond within {self.deadline:g} seconds"
                raise psycopg.OperationalError(message) from None
            raise


class PostgresqlDatabase(Database):
    """A database named by any connection string that libpq accepts."""

    begin_read_sql = "BEGIN ISOLATION LEVEL REPEATABLE READ"
    begin_write_sql = "BEGIN ISOLATION LEVEL READ COMMITTED"

    def __init__(self, location: str, timeout: float) -> None:
        try:
            parameters: dict[str, Any] = conninfo_to_dict(
                re.sub(r"^(postgres\w*)\+\w+://", r"\1://", location)
            )
        except psycopg.Error:
            # The original message quotes the connection string, which can contain a password.
            raise ValueError("store is not a valid PostgreSQL URL or connection string") from None
        self._parameters: Any = _DEFAULT_PARAMETERS | parameters | {"client_encoding": "utf8"}
        engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=self._open_connection,
            isolation_level="AUTOCOMMIT",
            pool_timeout=timeout,
            pool_use_lifo=True,
        )
        sa.event.listen(engine, "checkout", self._validate_connection)
        public_keys = "service", "host", "hostaddr", "port", "dbname", "user", "options"
        name = make_conninfo(**{key: parameters[key] for key in public_keys if key in parameters})
        super().__init__(f"PostgreSQL ({name})", engine, timeout)

    def _open_connection(self) -> _DeadlineConnection:
        connection = _DeadlineConnection.connect(
            autocommit=True, prepare_threshold=None, **self._parameters
        )
        connection.deadline = self.timeout + STATEMENT_SECONDS
        settings = *_SESSION_SETTINGS, f"lock_timeout = {round(self.timeout * 1000)}"
        commands = [f"SET {setting}" for setting in settings] + [_RAISE_SYNCHRONOUS_COMMIT]
        connection.execute("; ".join(commands))
        return connection

    def _validate_connection(self, connection: _DeadlineConnection, *_: object) -> None:
        """Make the pool replace a connection that the server has closed, without a round trip."""
        connection.deadline = self.timeout + STATEMENT_SECONDS
        with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
            selector.register(connection.fileno(), selectors.EVENT_READ)
            if selector.select(0):
                raise sa.exc.DisconnectionError

    def is_space_error(self, error: Exception) -> bool:
        return isinstance(error, psycopg.errors.DiskFull)

    def translate_error(self, error: Exception) -> Exception:
        if isinstance(error, psycopg.DataError):
            return ValueError(f"the database cannot store a value: {error.diag.message_primary}")
        return super().translate_error(error)

    def prepare_storage(self) -> None:
        """Do nothing: all options are set per session."""

    def lock_catalog(self, connection: sa.Connection) -> None:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_CATALOG_LOCK)))

    @contextmanager
    def configure_bulk_work(self, connection: sa.Connection) -> Iterator[None]:
        driver_connection: Any = connection.connection.driver_connection
        driver_connection.deadline = None  # until the next checkout
        yield

    def checkpoint_if_idle(self) -> None:
        """Do nothing: the server schedules its own checkpoints."""

    def purge_deleted_data(self) -> None:
        with self.connect() as connection:
            # VACUUM keeps the deleted rows that an older transaction could still see.
            marker = {"marker": connection.exec_driver_sql(_SELECT_TRANSACTION_ID).scalar()}
            deadline = time.monotonic() + self.timeout
            while connection.scalar(_COUNT_OLDER_TRANSACTIONS, marker):
                if time.monotonic() > deadline:
                    raise StoreUnavailable(PURGE_BLOCKED_MESSAGE)
                time.sleep(0.01)
        with self.connect(is_bulk=True) as connection:
            # ANALYZE replaces the sample values in pg_statistic.
            for table in schema.metadata.sorted_tables:
                connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {table.name}")

    def create_backup(self, path: Path) -> None:
        raise ValueError("back up a PostgreSQL store with pg_dump")

    def reset_after_fork(self) -> None:
        self.engine.dispose(close=False)  # the sockets belong to the parent
        super().reset_after_fork()
