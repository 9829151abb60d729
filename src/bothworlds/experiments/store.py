"""`Store`: the database that holds experiments."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from bothworlds.experiments.errors import StoreUnavailable, UnknownExperiment
from bothworlds.experiments.operations.decide import find_assigned_decision
from bothworlds.experiments.operations.windows import refusal_logs
from bothworlds.experiments.requests import Id, StoredDecision, validate_text
from bothworlds.experiments.storage import catalog
from bothworlds.experiments.storage.opening import open_database
from bothworlds.experiments.storage.repository import Repository


class Store:
    """An open SQLite file or PostgreSQL database. Opening migrates an older format.

    Pass it to `Experiment.create` or `Experiment.open` to share its connections.

    Args:
        location: A SQLite path, ":memory:", or any PostgreSQL URL or keyword connection string.
        create: Whether to create the file and the tables if they do not exist.
        timeout: Seconds that a write waits for a lock.
        clock: A function that returns Unix time, to use instead of the database's clock.

    Raises:
        ValueError: If `location` is not a store, or has a newer format.
        StoreUnavailable: If the database cannot be reached.

    Examples:
        >>> with Store("site.db", create=True) as store:
        ...     store.list_experiments()
        []
    """

    def __init__(
        self,
        location: str | os.PathLike[str],
        *,
        create: bool = False,
        timeout: float = 30.0,
        clock: Callable[[], float] | None = None,
    ) -> None:
        self.database = open_database(location, create, timeout)
        self.database.clock = clock

    @property
    def name(self) -> str:
        """The location, without any password."""
        return self.database.name

    def list_experiments(self, archived: bool = False) -> list[dict[str, Any]]:
        """List the experiments by name.

        Args:
            archived: Whether to include archived experiments.

        Returns:
            Each one's name, status, creation time, counts, winner and rolled-out arm.

        Examples:
            >>> Store(":memory:", create=True).list_experiments(archived=True)
            []
        """
        return catalog.list_experiments(self.database, archived)

    def find_assignments(self, key: Id) -> dict[str, StoredDecision]:
        """Look up a visitor in all unarchived experiments, without making a decision.

        Args:
            key: The visitor's key.

        Returns:
            `Experiment.get_assignment(key)` by experiment name, where that is not None.

        Examples:
            >>> Store(":memory:", create=True).find_assignments("user-42")
            {}
        """
        key, assignments = validate_text(key, "key"), {}
        for name in catalog.list_assigned_experiments(self.database, key):
            with suppress(UnknownExperiment), Repository(self.database, name).begin_read() as read:
                if decision := find_assigned_decision(read, key):
                    assignments[name] = decision
        return assignments

    def record_heartbeat(self) -> list[str]:
        """Record that a server accepts rewards. A server must call this every half second.

        Returns:
            The names of the experiments that need `commit_group(settle=True, serving=True)`.

        Examples:
            >>> Store(":memory:", create=True).record_heartbeat()
            []
        """
        due_names = catalog.record_heartbeat(self.database)
        self.database.checkpoint_if_idle()
        held_names = [
            name
            for (identity, name), log in list(refusal_logs.items())
            if log.refusals and identity == self.database.identity
        ]
        return list(dict.fromkeys(held_names + due_names))

    def check_health(self) -> None:
        """Check that a write commits, and that there is space for a large batch.

        Raises:
            StoreUnavailable: If not.

        Examples:
            >>> Store(":memory:", create=True).check_health()
        """
        catalog.write_probe(self.database)
        if not self.database.probe_free_space():
            raise StoreUnavailable("the store is unavailable: the disk is nearly full")

    def create_backup(self, path: str | os.PathLike[str]) -> None:
        """Copy a SQLite store consistently, also while it is being served.

        Args:
            path: The new file.

        Raises:
            ValueError: If `path` exists, or the store is on PostgreSQL.

        Examples:
            >>> with Store("site.db", create=True) as store:
            ...     store.create_backup("backup.db")
        """
        path = Path(path).expanduser()
        if path.exists():
            raise ValueError(f"{path} already exists")
        if not path.parent.is_dir():
            raise ValueError(f"{path.parent} does not exist")
        self.database.create_backup(path)

    def purge(self) -> None:
        """Rewrite the store's files without deleted data. Writes wait until it has finished.

        Examples:
            >>> with Store("site.db", create=True) as store:
            ...     store.purge()
        """
        self.database.purge_deleted_data()

    def close(self) -> None:
        """Close all connections. Everything is committed already.

        Examples:
            >>> Store(":memory:", create=True).close()
        """
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
