"""Running jobs in other processes: on a `concurrent.futures` executor, or on a Dask cluster."""

import contextlib
import functools
import itertools
import pickle
import queue
import sys
import tempfile
import warnings
from collections import UserList
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from bothworlds.simulation.execution.tasks import Task
from bothworlds.simulation.execution.threads import POLL_SECONDS, get_cpu_count, run_on_threads
from bothworlds.simulation.jobs import Job, TaskResult

MAX_SUBMITTED_TASKS = 10_000


class Pool:
    """Any executor. It cannot broadcast, so its workers read the jobs once from a file."""

    def __init__(self, executor: Any) -> None:
        self.executor = executor

    def get_worker_count(self) -> int:
        """Return the number of concurrent tasks, or 1 if the executor does not expose it."""
        return getattr(self.executor, "_max_workers", 1)

    @contextlib.contextmanager
    def broadcast_jobs(self, jobs: Sequence[Job]) -> Iterator[Any]:
        """Yield a small handle to `jobs`, to send with each task."""
        if isinstance(self.executor, ThreadPoolExecutor):
            yield jobs
            return
        with tempfile.TemporaryDirectory(prefix="bothworlds-") as directory:
            path = Path(directory, "jobs")
            with path.open("wb") as file:
                try:
                    pickle.dump(jobs, file, pickle.HIGHEST_PROTOCOL)
                except (pickle.PicklingError, AttributeError, TypeError) as error:
                    raise ValueError(
                        f"cannot send this simulation to another process ({error}); define your "
                        "own policies, environments and functions at the top level of a module"
                    ) from None
            yield path

    def submit_task(self, jobs: Any, task: Task) -> Any:
        return self.executor.submit(play_task, jobs, task)

    def cancel_futures(self, futures: list[Any]) -> None:
        for future in futures:
            future.cancel()


class DaskPool(Pool):
    """A Dask client, whose workers fetch the jobs once each."""

    def get_worker_count(self) -> int:
        return sum(self.executor.nthreads().values())

    @contextlib.contextmanager
    def broadcast_jobs(self, jobs: Sequence[Job]) -> Iterator[Any]:
        # Scattered data is lost with its worker, whereas the scheduler recomputes a task's result.
        # Dask would traverse a plain list, and send the table once for each job.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = self.executor.submit(functools.partial(UserList, jobs), pure=False)
        try:
            yield shared
        finally:
            shared.release()

    def submit_task(self, jobs: Any, task: Task) -> Any:
        return self.executor.submit(play_task, jobs, task, pure=False)

    def cancel_futures(self, futures: list[Any]) -> None:
        if futures:
            self.executor.cancel(futures)


def wrap_executor(executor: Any) -> Pool:
    if distributed := sys.modules.get("distributed"):
        if isinstance(executor, distributed.cfexecutor.ClientExecutor):
            return DaskPool(executor._client)
        if isinstance(executor, distributed.Client):
            return DaskPool(executor)
    if not isinstance(executor, Executor):
        raise ValueError(
            f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r:.60}"
        )
    return Pool(executor)


def run_on_pool(
    jobs: Sequence[Job], tasks: Sequence[Task], pool: Pool, report_progress: Callable[[int], None]
) -> Generator[tuple[Task, TaskResult]]:
    """Yield each task's result. Dask replaces a dead worker; a process pool cannot."""
    remaining = dict.fromkeys(tasks)
    try:
        with pool.broadcast_jobs(jobs) as shared:
            for task, task_result in _collect_results(jobs, shared, tasks, pool, report_progress):
                del remaining[task]
                yield task, task_result
    except BrokenProcessPool:
        warnings.warn("a worker process died; running the remaining runs locally", stacklevel=4)
        yield from run_on_threads(jobs, list(remaining), get_cpu_count(), report_progress)


def _collect_results(
    jobs: Sequence[Job],
    shared: Any,
    tasks: Sequence[Task],
    pool: Pool,
    report_progress: Callable[[int], None],
) -> Generator[tuple[Task, TaskResult]]:
    completed: queue.SimpleQueue[Any] = queue.SimpleQueue()
    running: dict[Any, Task] = {}
    waiting = iter(tasks)

    def submit_task(reference: Any, task: Task) -> None:
        future = pool.submit_task(reference, task)
        running[future] = task
        future.add_done_callback(completed.put)

    try:
        for task in itertools.islice(waiting, MAX_SUBMITTED_TASKS):
            submit_task(shared, task)
        while running:
            report_progress(0)
            try:
                future = completed.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            task, task_result = running.pop(future), future.result()
            if task_result is None:
                submit_task({task.job: jobs[task.job]}, task)
                continue
            yield task, task_result
            for task in itertools.islice(waiting, 1):
                submit_task(shared, task)
    finally:
        pool.cancel_futures(list(running))


def play_task(jobs: Any, task: Task) -> TaskResult | None:
    """Run `task` in a worker. Return None to request the job itself if its file is unreachable."""
    if isinstance(jobs, Path):
        if not jobs.exists():
            return None
        jobs = _read_jobs(jobs)
    [(_, task_result)] = run_on_threads(jobs, [task], 1, lambda _: None)
    return task_result


@functools.lru_cache(1)
def _read_jobs(path: Path) -> Sequence[Job]:
    with path.open("rb") as file:
        return pickle.load(file)
