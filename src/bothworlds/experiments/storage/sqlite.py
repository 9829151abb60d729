"""A store in a SQLite file."""

import os
import secrets
import shutil
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from bothworlds.experiments.errors import StoreUnavailable
from bothworlds.experiments.storage.database import (
    MIN_FREE_BYTES,
    PURGE_BLOCKED_MESSAGE,
    Database,
    open_databases,
)

MEMORY = ":memory:"
MAX_WAL_BYTES = 32 * 2**20
_PRAGMAS = (
    "synchronous = FULL",
    "fullfsync = ON",
    "secure_delete = ON",
    "temp_store = MEMORY",  # or each multi-row statement writes its rollback pages to a file
    "cache_size = -65536",
    "wal_autocheckpoint = 0",  # see `_checkpoint_under_write_lock`
    f"journal_size_limit = {MAX_WAL_BYTES}",
)

_fork_lock = threading.Lock()
_active_threads: set[int] = set()


class SqliteDatabase(Database):
    """A file in WAL mode, or ":memory:"."""

    begin_read_sql, begin_write_sql = "BEGIN", "BEGIN IMMEDIATE"

    def __init__(self, location: str, create: bool, timeout: float) -> None:
        self._path = None if location == MEMORY else _validate_path(location, create)
        self._wal_path = Path(f"{self._path}-wal")
        self._file_id: tuple[int, int] | None = None
        self._change_count = self._polled_count = self._checkpointed_count = 0
        pool: dict[str, Any] = {"poolclass": sa.StaticPool}
        if self._path:
            pool = {"poolclass": sa.QueuePool, "max_overflow": -1, "pool_use_lifo": True}
        engine = sa.create_engine("sqlite://", creator=self._open_connection, **pool)
        sa.event.listen(engine, "close", self._prepare_close)
        super().__init__(str(self._path or MEMORY), engine, timeout)
        if not self._path:
            self.identity += secrets.token_hex(8)

    def _open_connection(self) -> sqlite3.Connection:
        if self._is_moved():
            raise sqlite3.OperationalError(f"{self.name} was moved")
        connection = sqlite3.connect(
            self.name, timeout=self.timeout, isolation_level=None, check_same_thread=False
        )
        self._file_id = self._file_id or self._read_file_id()
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
        if sqlite3.sqlite_version_info < (3, 41):
            connection.create_function("unhex", 1, bytes.fromhex, deterministic=True)
        return connection

    def _prepare_close(self, connection: sqlite3.Connection, _: object) -> None:
        if self.process_id != os.getpid():
            # An inherited connection holds no locks, so it must not checkpoint or delete the WAL.
            connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)

    def _read_file_id(self) -> tuple[int, int] | None:
        with suppress(FileNotFoundError):
            if self._path:
                status = self._path.stat()
                return status.st_dev, status.st_ino
        return None

    def _is_moved(self) -> bool:
        return self._file_id is not None and self._read_file_id() != self._file_id

    def select_lock(self, write_scope: str | None) -> str | None:
        # All writers queue on one lock, because SQLite's busy handler polls.
        return "" if write_scope is not None or not self._path else None

    @contextmanager
    def check_out_connection(self) -> Iterator[sa.Connection]:
        with _fork_lock:
            _active_threads.add(threading.get_ident())
        try:
            if self._is_moved():
                self._checkpoint_moved_file()
                raise StoreUnavailable(
                    f"the store is unavailable: {self.name} was moved, replaced or deleted while "
                    "it was open; move it back, or open it at its new path"
                )
            with self.engine.connect() as connection:
                yield connection
        finally:
            _active_threads.discard(threading.get_ident())

    def commit_transaction(self, connection: sa.Connection) -> None:
        connection.commit()
        self._change_count += 1
        with suppress(OSError, sa.exc.DBAPIError):  # a failed checkpoint must not fail the commit
            if self._path and self._wal_path.stat().st_size > MAX_WAL_BYTES:
                self._checkpoint_under_write_lock(connection)

    def _checkpoint_under_write_lock(self, connection: sa.Connection) -> None:
        """Checkpoint on a second connection while `connection` excludes all writers.

        Up to version 3.51.2, SQLite can lose a commit that resets the WAL while another process
        starts a checkpoint (sqlite.org/wal.html, "The WAL-Reset Bug"). Automatic checkpoints run
        after the write lock is released, so they are disabled.
        """
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        with self.engine.connect() as other:
            is_busy, frame_count, copied_count = other.exec_driver_sql(
                "PRAGMA wal_checkpoint(PASSIVE)"
            ).one()
        connection.rollback()
        if not is_busy and copied_count == frame_count:
            self._checkpointed_count = self._change_count

    def _checkpoint_moved_file(self) -> None:
        """Copy the WAL, which stayed at the old path, through a connection that is still open."""
        with suppress(sa.exc.DBAPIError), self.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def checkpoint_if_idle(self) -> None:
        # The caller's own heartbeat is one commit per call.
        is_idle = self._change_count <= self._polled_count + 1
        self._polled_count = self._change_count
        if self._path and is_idle and self._change_count > self._checkpointed_count:
            with self.connect(write_scope="") as connection:
                self._checkpoint_under_write_lock(connection)

    def is_space_error(self, error: Exception) -> bool:
        return _get_error_code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)

    def translate_error(self, error: Exception) -> Exception:
        if _get_error_code(error) == sqlite3.SQLITE_NOTADB:
            return ValueError(f"{self.name} is not a SQLite database")
        return super().translate_error(error)

    def probe_free_space(self) -> bool:
        with suppress(FileNotFoundError):
            if self._path and shutil.disk_usage(self._path.parent).free < MIN_FREE_BYTES:
                return False
        return super().probe_free_space()

    def prepare_storage(self) -> None:
        deadline = time.monotonic() + self.timeout
        with self.connect() as connection:
            while True:
                try:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                    return
                except sa.exc.OperationalError as error:
                    if (code := _get_error_code(error.orig)) == sqlite3.SQLITE_READONLY:
                        return
                    # SQLite does not call the busy handler when two connections race to switch.
                    if code != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                    time.sleep(0.005)

    def lock_catalog(self, connection: sa.Connection) -> None:
        """Do nothing: SQLite has one writer at a time."""

    @contextmanager
    def configure_bulk_work(self, connection: sa.Connection) -> Iterator[None]:
        connection.exec_driver_sql("PRAGMA temp_store = FILE")
        try:
            yield
        finally:
            connection.rollback()
            connection.exec_driver_sql("PRAGMA temp_store = MEMORY")

    def purge_deleted_data(self) -> None:
        # secure_delete alone misses the copies that page splits leave behind.
        with self.connect(write_scope="", is_bulk=True) as connection:
            connection.exec_driver_sql("VACUUM")
            if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise StoreUnavailable(PURGE_BLOCKED_MESSAGE)

    def create_backup(self, path: Path) -> None:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".bothworlds-") as directory:
            temporary_path = Path(directory, "store").absolute()
            with self.connect(is_bulk=True) as connection:
                connection.exec_driver_sql("VACUUM INTO ?", (str(temporary_path),))
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            temporary_path.replace(path)

    def release_connections(self) -> None:
        # The last connection to close checkpoints by itself, unless the file was moved.
        if self._is_moved():
            self._checkpoint_moved_file()
        super().release_connections()

    def reset_after_fork(self) -> None:
        if self._path:
            self.engine.dispose()
        super().reset_after_fork()


def _get_error_code(error: BaseException | None) -> int:
    """Return the primary result code, which is the low byte of the extended one."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _validate_path(location: str, create: bool) -> Path:
    path = Path(location).expanduser().resolve()
    if path.is_dir():
        raise ValueError(f"{path} is a directory, but a store is a file such as site.db")
    if not (path.parent.is_dir() if create else path.exists()):
        raise ValueError(f"{path.parent if create else path} does not exist")
    return path


def _close_connections_before_fork() -> None:
    """Wait for open transactions, then close all files: SQLite forbids inheriting a connection."""
    _fork_lock.acquire()
    while _active_threads - {threading.get_ident()}:
        time.sleep(0.001)
    for database in list(open_databases):
        if isinstance(database, SqliteDatabase) and database.name != MEMORY:
            database.release_connections()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_connections_before_fork,
        after_in_parent=_fork_lock.release,
        after_in_child=_fork_lock.release,
    )
