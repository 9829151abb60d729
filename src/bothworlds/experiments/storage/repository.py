"""Transactions on one experiment, with the state that is cached between them."""

from collections.abc import Iterator
from contextlib import contextmanager

from bothworlds.experiments.configuration import Configuration
from bothworlds.experiments.storage.bandit_cache import BanditCache
from bothworlds.experiments.storage.database import Database
from bothworlds.experiments.storage.transaction import Transaction


class Repository:
    """Each transaction finds the experiment by name, and validates the cache by revision.

    Nothing is stale after another process changes, deletes, recreates or restores the experiment.
    """

    def __init__(self, database: Database, name: str) -> None:
        self.database, self.name = database, name
        self.last_status, self.has_new_visitors = "running", False  # hints, from earlier requests
        self._cache: BanditCache | None = None
        self._configurations: dict[str, Configuration | None] = {}  # the latest, by revision

    @contextmanager
    def begin_read(self) -> Iterator[Transaction]:
        """Yield a snapshot. It shares the immutable configuration, but loads a private bandit."""
        with self.database.begin_read() as connection:
            transaction = Transaction(self.database, connection, self.name, lock=False)
            transaction.cache.configuration = self._configurations.get(transaction.row.revision)
            yield transaction
            self._cache_configuration(transaction)

    @contextmanager
    def begin_write(self, is_bulk: bool = False) -> Iterator[Transaction]:
        """Yield a transaction that commits the bandit together with the rows that it learned."""
        with self.database.begin_write(self.name, is_bulk) as connection:
            transaction = Transaction(self.database, connection, self.name, lock=True)
            # An exception can leave the bandit half updated, so it drops the cache. A failed
            # commit leaves a cache whose revision was never stored.
            cache, self._cache = self._cache, None
            if cache is not None and cache.revision == transaction.row.revision:
                transaction.cache = cache
            yield transaction
            transaction.save()
            self._cache = transaction.cache
            self._cache_configuration(transaction)

    def _cache_configuration(self, transaction: Transaction) -> None:
        self.last_status = transaction.row.status
        self._configurations = {transaction.cache.revision: transaction.cache.configuration}
