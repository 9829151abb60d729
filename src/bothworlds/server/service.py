"""The state of one server process: its store, group committers and background tasks."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from bothworlds.experiments import Experiment, Store, StoreUnavailable, UnknownExperiment
from bothworlds.server.group_commit import GroupCommitter, JobType
from bothworlds.server.metrics import Metrics
from bothworlds.server.thread_pool import ThreadPool

HEARTBEAT_SECONDS = 0.5

logger = logging.getLogger("uvicorn.error")


class Service:
    def __init__(self, store: Store) -> None:
        self.store, self.metrics, self.pool = store, Metrics(store), ThreadPool()
        self._committers: dict[str, GroupCommitter] = {}
        self._settlement_queue: asyncio.Queue[str] = asyncio.Queue()
        self._queued_names: set[str] = set()
        self._last_error_message = ""

    async def get_experiment(self, name: str) -> Experiment:
        return (self._committers.get(name) or await self._create_committer(name)).experiment

    async def commit_items(self, name: str, job_type: JobType, items: Sequence[Any] = ()) -> Any:
        """Add the items to the experiment's next group commit, and return their results."""
        committer = self._committers.get(name) or await self._create_committer(name)
        try:
            return await committer.submit_job(job_type, items)
        except UnknownExperiment:
            self.evict_experiment(name)
            raise

    async def precompile_policy(self, name: str) -> None:
        """Make an empty commit, so that the first decision does not wait for the compiler."""
        with suppress(StoreUnavailable):
            await self.commit_items(name, "settle")

    def evict_experiment(self, name: str) -> None:
        self._committers.pop(name, None)

    async def _create_committer(self, name: str) -> GroupCommitter:
        experiment = await self.pool.run_call(Experiment.open, self.store, name)
        committer = GroupCommitter(experiment, self.pool, self.metrics.commit_seconds)
        return self._committers.setdefault(name, committer)

    @asynccontextmanager
    async def run_lifespan(self, _: object) -> AsyncIterator[None]:
        """Run the background tasks. On exit, finish the queued writes and close the store."""
        tasks = list(map(asyncio.create_task, (self._send_heartbeats(), self._settle_queued())))
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            for committer in list(self._committers.values()):
                await committer.drain_queue()
            self.pool.shutdown()
            self.store.close()

    async def _send_heartbeats(self) -> None:
        while True:
            try:
                for name in await self.pool.run_call(self.store.record_heartbeat):
                    self._enqueue_settlement(name)
            except Exception as error:
                self._log_error(error)
            await asyncio.sleep(HEARTBEAT_SECONDS)

    def _enqueue_settlement(self, name: str) -> None:
        if name not in self._queued_names:
            self._queued_names.add(name)
            self._settlement_queue.put_nowait(name)

    async def _settle_queued(self) -> None:
        """Settle round-robin, one transaction at a time, so a request waits for at most one."""
        while True:
            name = await self._settlement_queue.get()
            self._queued_names.remove(name)
            try:
                if await self.commit_items(name, "settle"):
                    self._enqueue_settlement(name)
                self._last_error_message = ""
            except UnknownExperiment:
                pass  # deleted since the heartbeat
            except Exception as error:
                self._log_error(error)

    def _log_error(self, error: Exception) -> None:
        if str(error) != self._last_error_message:
            self._last_error_message = str(error)
            is_outage = isinstance(error, StoreUnavailable)
            logger.error("Settlement failed: %s", error, exc_info=not is_outage)
