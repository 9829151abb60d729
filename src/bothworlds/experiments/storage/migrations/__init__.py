"""Alembic operations that upgrade a store. Module `format_N` converts format N - 1 to N.

`bothworlds_version` records the format, because every release reads it before any other table.
"""

import importlib

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations

from bothworlds.experiments.storage import schema


def upgrade_schema(connection: sa.Connection, stored_version: int) -> None:
    """Apply all later migrations in the caller's transaction."""
    with Operations.context(MigrationContext.configure(connection)):
        for version in range(stored_version + 1, schema.VERSION + 1):
            importlib.import_module(f"{__name__}.format_{version}").upgrade()
    connection.execute(schema.version.update().values(version=schema.VERSION))
