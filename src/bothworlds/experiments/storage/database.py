"""Transactions, locks and error translation common to SQLite and PostgreSQL."""

import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import ClassVar

import sqlalchemy as sa

from bothworlds.experiments.configuration import SECOND
from bothworlds.experiments.errors import StoreUnavailable
from bothworlds.experiments.storage import schema
from bothworlds.experiments.storage.statements import get_statements

MIN_FREE_BYTES = 4 * 2**20  # enough for the largest batch that a server accepts
SPACE_PROBE_INTERVAL = 0.25
PURGE_BLOCKED_MESSAGE = (
    "the data is deleted, but an open transaction keeps a copy in the store's files; when it has "
    "ended, run `bothworlds experiments purge`"
)

open_databases: weakref.WeakSet[Database] = weakref.WeakSet()


class Database(ABC):
    """A connection pool. A write waits `timeout` seconds for a lock before it fails."""

    begin_read_sql: ClassVar[str]
    begin_write_sql: ClassVar[str]

    def __init__(self, name: str, engine: sa.Engine, timeout: float) -> None:
        self.name, self.engine, self.timeout = name, engine, timeout
        self.identity = name  # equal for all connections of a process to one store
        self.statements = get_statements(engine.dialect.name)
        self.clock: Callable[[], float] | None = None  # replaces the database's, in Unix seconds
        self.process_id = os.getpid()
        self._locks: dict[str, threading.Lock] = {}
        self._out_of_space_at: float | None = None
        self._is_closed = False
        open_databases.add(self)

    def get_injected_time(self) -> int | None:
        return None if self.clock is None else round(self.clock() * SECOND)

    def get_local_time(self) -> int:
        """Return a time for measuring durations while the database may be unreachable."""
        return round((self.clock or time.monotonic)() * SECOND)

    @contextmanager
    def connect(
        self, write_scope: str | None = None, is_bulk: bool = False
    ) -> Iterator[sa.Connection]:
        """Yield a connection in autocommit mode.

        Threads with one `write_scope` run serially. `is_bulk` is for work on whole tables.
        """
        if self._is_closed:
            raise ValueError("the store is closed")
        if self.process_id != os.getpid():  # an application server forked without Python's hooks
            reset_after_fork()
        lock_name = self.select_lock(write_scope)
        lock = None if lock_name is None else self._locks.setdefault(lock_name, threading.Lock())
        if lock is not None and not lock.acquire(timeout=self.timeout):
            raise StoreUnavailable("the store is unavailable: database is locked")
        try:
            with (
                self.check_out_connection() as connection,
                self.configure_bulk_work(connection) if is_bulk else nullcontext(),
            ):
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            cause = getattr(error, "orig", error)
            if self.is_space_error(cause):
                self._out_of_space_at = time.monotonic()
            raise self.translate_error(cause) from cause
        finally:
            if lock is not None:
                lock.release()

    def select_lock(self, write_scope: str | None) -> str | None:
        return write_scope or None

    def check_out_connection(self) -> AbstractContextManager[sa.Connection]:
        return self.engine.connect()

    def translate_error(self, error: Exception) -> Exception:
        return StoreUnavailable(f"the store is unavailable: {str(error).partition('\n')[0]}")

    @contextmanager
    def begin_read(self) -> Iterator[sa.Connection]:
        """Yield a transaction that sees one snapshot and takes no write lock."""
        with self.connect() as connection:
            connection.exec_driver_sql(self.begin_read_sql)
            yield connection

    @contextmanager
    def begin_write(self, write_scope: str = "", is_bulk: bool = False) -> Iterator[sa.Connection]:
        """Yield a transaction that is durable when the block ends."""
        with self.connect(write_scope, is_bulk) as connection:
            connection.exec_driver_sql(self.begin_write_sql)
            yield connection
            self.commit_transaction(connection)

    def commit_transaction(self, connection: sa.Connection) -> None:
        connection.commit()

    @property
    def is_out_of_space(self) -> bool:
        """Whether a write failed for lack of space, and no large write has succeeded since."""
        return self._out_of_space_at is not None

    def probe_free_space(self) -> bool:
        """Return whether there is free space, which only a large write can show after a failure."""
        failed_at = self._out_of_space_at
        if failed_at is not None and time.monotonic() - failed_at > SPACE_PROBE_INTERVAL:
            with suppress(StoreUnavailable):
                for padding in (os.urandom(MIN_FREE_BYTES), None):
                    with self.begin_write() as connection:
                        connection.execute(schema.version.update().values(padding=padding))
                self._out_of_space_at = None
        return not self.is_out_of_space

    def reset_after_fork(self) -> None:
        self._locks, self.process_id = {}, os.getpid()

    def close(self) -> None:
        if self.process_id != os.getpid():
            reset_after_fork()
        if not self._is_closed:
            self.release_connections()
        self._is_closed = True
        open_databases.discard(self)

    def release_connections(self) -> None:
        self.engine.dispose()

    @abstractmethod
    def is_space_error(self, error: Exception) -> bool: ...

    @abstractmethod
    def prepare_storage(self) -> None:
        """Set the persistent options of a database that is, or is about to be, a store."""

    @abstractmethod
    def lock_catalog(self, connection: sa.Connection) -> None:
        """Wait for other transactions that create or migrate tables, or create experiments."""

    @abstractmethod
    def configure_bulk_work(self, connection: sa.Connection) -> AbstractContextManager[None]:
        """Return a context in which statements may be of any duration and size."""

    @abstractmethod
    def checkpoint_if_idle(self) -> None:
        """Move recent commits into the main file if there was no write since the last call."""

    @abstractmethod
    def purge_deleted_data(self) -> None:
        """Rewrite the files, so that no deleted value remains in unused space."""

    @abstractmethod
    def create_backup(self, path: Path) -> None: ...


def reset_after_fork() -> None:
    """Discard every inherited connection and lock, before the child opens any of its own."""
    for database in list(open_databases):
        if database.process_id != os.getpid():
            database.reset_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=reset_after_fork)
