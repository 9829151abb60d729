"""Group commit: requests that arrive during one transaction share the next."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

from prometheus_client import Histogram

from bothworlds.experiments import Experiment, StoreUnavailable, UnknownExperiment
from bothworlds.server.thread_pool import ThreadPool

MAX_ITEMS_PER_COMMIT = 20_000
MAX_MASKS_PER_COMMIT = 1_000  # each distinct mask is solved while the write lock is held
MAX_QUEUED_ITEMS = 500_000
MAX_COLLECTION_ROUNDS = 4
LOOP_ITERATIONS_PER_REQUEST = 3  # from a request's socket to `submit_job`

JobType = Literal["decisions", "rewards", "events", "settle"]


class Job(NamedTuple):
    type: JobType
    items: Sequence[Any]
    future: asyncio.Future[Any]


class GroupCommitter:
    """The queue of one experiment's writes."""

    def __init__(self, experiment: Experiment, pool: ThreadPool, durations: Histogram) -> None:
        self.experiment, self._pool, self._durations = experiment, pool, durations
        self._loop = asyncio.get_running_loop()
        self._queue: deque[Job] = deque()
        self._queued_item_count = 0
        self._task: asyncio.Task[None] | None = None

    def submit_job(self, job_type: JobType, items: Sequence[Any]) -> asyncio.Future[Any]:
        """Return a future that is resolved only after the commit."""
        job = Job(job_type, items, self._loop.create_future())
        if self._queued_item_count > MAX_QUEUED_ITEMS:
            self._record_refusals([job])
            raise StoreUnavailable("the store is unavailable: too many requests are queued")
        self._queue.append(job)
        self._queued_item_count += len(items)
        if self._task is None:
            self._task = self._loop.create_task(self._process_queue())
        return job.future

    async def drain_queue(self) -> None:
        if self._task is not None:
            await self._task

    async def _process_queue(self) -> None:
        while self._queue:
            await self._collect_arrivals()
            jobs = self._dequeue_group()
            results: list[Any]
            try:
                results = await self._pool.run_call(self._commit_or_bisect, jobs)
            except Exception as error:
                if isinstance(error, StoreUnavailable):
                    # Queued jobs would only wait for the same failure.
                    while self._queue:
                        jobs += self._dequeue_group()
                    self._record_refusals(jobs)
                results = [error] * len(jobs)
            for job, result in zip(jobs, results, strict=True):
                if job.future.cancelled():
                    continue
                if isinstance(result, Exception):
                    job.future.set_exception(result)
                else:
                    job.future.set_result(result)
        self._task = None

    async def _collect_arrivals(self) -> None:
        """Yield to requests that are already arriving. An idle server waits microseconds."""
        for _ in range(MAX_COLLECTION_ROUNDS):
            job_count = len(self._queue)
            for _ in range(LOOP_ITERATIONS_PER_REQUEST):
                await asyncio.sleep(0)
            if len(self._queue) == job_count or self._queued_item_count >= MAX_ITEMS_PER_COMMIT:
                break

    def _dequeue_group(self) -> list[Job]:
        jobs, item_count = [], 0
        masks: set[object] = set()
        while (
            self._queue and item_count < MAX_ITEMS_PER_COMMIT and len(masks) < MAX_MASKS_PER_COMMIT
        ):
            jobs.append(job := self._queue.popleft())
            item_count += len(job.items)
            if job.type == "decisions":
                for request in job.items:
                    masks.add(request.among)
        self._queued_item_count -= item_count
        return jobs

    def _record_refusals(self, jobs: list[Job]) -> None:
        """Keep the attribution windows of refused outcomes open for their retries."""
        outcomes = [item for job in jobs if job.type in ("rewards", "events") for item in job.items]
        self.experiment.record_refusal(outcomes)

    def _commit_or_bisect(self, jobs: list[Job]) -> list[Any]:
        """Isolate a job whose data the database rejects, such as text outside its encoding."""
        try:
            return self._commit_jobs(jobs)
        except UnknownExperiment:
            raise
        except ValueError as error:
            if not (middle := len(jobs) // 2):
                return [error]
        return self._commit_or_bisect(jobs[:middle]) + self._commit_or_bisect(jobs[middle:])

    def _commit_jobs(self, jobs: list[Job]) -> list[Any]:
        start_time = time.perf_counter()
        batches: dict[JobType, list[Any]] = {job_type: [] for job_type in get_args(JobType)}
        for job in jobs:
            batches[job.type].append(job.items)
        result = self.experiment.commit_group(
            batches["decisions"],
            batches["rewards"],
            batches["events"],
            settle=bool(batches["settle"]),
            serving=True,
        )
        self._durations.observe(time.perf_counter() - start_time)
        results = {
            "decisions": iter(result.decisions),
            "rewards": iter(result.rewards),
            "events": iter(result.events),
            "settle": itertools.repeat(result.has_backlog),
        }
        return [next(results[job.type]) for job in jobs]
