"""Open a store's database, and create or migrate its tables."""

import os
import re

import sqlalchemy as sa

from bothworlds.experiments.storage import schema
from bothworlds.experiments.storage.database import Database
from bothworlds.experiments.storage.sqlite import SqliteDatabase

_POSTGRESQL_LOCATION = re.compile(
    r"postgres(ql)?(\+\w+)?://"
    r"|(\s*[a-z_]+\s*=.*\s)?\s*(host|hostaddr|port|dbname|user|password|service|sslmode)\s*=",
    re.DOTALL,
)


def open_database(location: str | os.PathLike[str], create: bool, timeout: float) -> Database:
    """Open a SQLite path or a PostgreSQL connection string, with tables of the current format."""
    database: Database
    if isinstance(location, str) and _POSTGRESQL_LOCATION.match(location):
        try:
            from bothworlds.experiments.storage.postgresql import PostgresqlDatabase
        except ImportError:
            raise ValueError("PostgreSQL requires: pip install 'bothworlds[postgres]'") from None
        database = PostgresqlDatabase(location, timeout)
    elif not isinstance(location, str | os.PathLike) or "://" in os.fspath(location):
        raise ValueError("store must be a SQLite path or a URL like postgresql://user@host/name")
    else:
        database = SqliteDatabase(os.fspath(location), create, timeout)
    try:
        _prepare_schema(database, create)
    except BaseException:
        database.close()
        raise
    return database


def _prepare_schema(database: Database, create: bool) -> None:
    with database.connect() as connection:
        version = _read_version(database, connection)
    if version is None and not create:
        raise ValueError(f"{database.name} holds no experiments")
    database.prepare_storage()
    if version == schema.VERSION:
        return
    # DDL is transactional on both databases, so an interrupted migration changes nothing.
    with database.begin_write(is_bulk=True) as connection:
        database.lock_catalog(connection)
        version = _read_version(database, connection)
        if version is None:
            schema.metadata.create_all(connection)
            connection.execute(schema.version.insert(), {"version": schema.VERSION})
        elif version < schema.VERSION:
            from bothworlds.experiments.storage.migrations import upgrade_schema

            upgrade_schema(connection, version)


def _read_version(database: Database, connection: sa.Connection) -> int | None:
    if not sa.inspect(connection).has_table(schema.version.name):
        return None
    version = connection.scalar(sa.select(schema.version.c.version))
    if version is not None and version > schema.VERSION:
        raise ValueError(
            f"{database.name} has store format {version}, but this release reads formats up to "
            f"{schema.VERSION}: upgrade bothworlds"
        )
    return version
