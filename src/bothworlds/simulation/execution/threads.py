"""Running jobs on local threads."""

import itertools
import os
import queue
import threading
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np

from bothworlds.simulation.execution.tasks import Task
from bothworlds.simulation.jobs import ROUNDS_PLAYED, STOP, Job, TaskResult, create_control_flags

POLL_SECONDS = 0.1
JOIN_TIMEOUT_SECONDS = 0.1


def get_cpu_count() -> int:
    return os.process_cpu_count() or 1


def run_on_threads(
    jobs: Sequence[Job], tasks: Sequence[Task], workers: int, report_progress: Callable[[int], None]
) -> Generator[tuple[Task, TaskResult]]:
    """Yield each task's result on completion. `report_progress` gets the unfinished tasks' rounds.

    The calling thread only waits, so it handles Ctrl-C immediately.
    """
    pool, remaining = WorkerPool(jobs), len(tasks)
    try:
        pool.start_threads(tasks, min(workers, remaining))
        while remaining:
            try:
                completed = pool.completed.get(timeout=POLL_SECONDS)
            except queue.Empty:
                report_progress(pool.count_active_rounds())
                continue
            if isinstance(completed, BaseException):
                raise completed
            remaining -= 1
            yield completed
            report_progress(pool.count_active_rounds())
    finally:
        pool.stop_threads()


class WorkerPool:
    """One thread compiles each job in turn, while the others run the jobs before it.

    The compiler cannot be interrupted, so these are daemon threads: unlike those of a
    ThreadPoolExecutor, they do not delay process exit.
    """

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.jobs = jobs
        self.completed: queue.SimpleQueue[tuple[Task, TaskResult] | BaseException] = (
            queue.SimpleQueue()
        )
        # Keyed by `releases_gil`: jobs that hold the GIL share one thread.
        self.ready: dict[bool, queue.SimpleQueue[Task | None]] = {
            releases_gil: queue.SimpleQueue() for releases_gil in (True, False)
        }
        self.active: dict[Task, np.ndarray] = {}
        self.threads: list[threading.Thread] = []
        self.stopped = False

    def start_threads(self, tasks: Sequence[Task], workers: int) -> None:
        self._start_thread(self._compile_jobs, tasks)
        for releases_gil in [True] * workers + [False]:
            self._start_thread(self._run_tasks, self.ready[releases_gil])

    def count_active_rounds(self) -> int:
        active = self.active.copy().items()
        return sum(
            int(control_flags[ROUNDS_PLAYED]) * self.jobs[task.job].width
            for task, control_flags in active
        )

    def stop_threads(self) -> None:
        self.stopped = True
        for control_flags in self.active.copy().values():
            control_flags[STOP] = True
        for ready, _ in itertools.product(self.ready.values(), self.threads):
            ready.put(None)
        deadline = time.monotonic() + JOIN_TIMEOUT_SECONDS
        for thread in self.threads:
            thread.join(deadline - time.monotonic())

    def _start_thread(self, target: Callable[[Any], None], argument: Any) -> None:
        def run_target() -> None:
            try:
                target(argument)
            except BaseException as error:  # re-raised in the calling thread
                self.completed.put(error)

        thread = threading.Thread(target=run_target, name="bothworlds", daemon=True)
        thread.start()
        self.threads.append(thread)

    def _compile_jobs(self, tasks: Sequence[Task]) -> None:
        for index, group in itertools.groupby(tasks, lambda task: task.job):
            if self.stopped:
                return
            job, job_tasks = self.jobs[index], list(group)
            if len(job_tasks) > 1:  # or several threads would each compile it
                job.play_runs(range(0), create_control_flags())
            for task in job_tasks:
                self.ready[job.releases_gil].put(task)

    def _run_tasks(self, ready: queue.SimpleQueue[Task | None]) -> None:
        while task := ready.get():
            control_flags = self.active[task] = create_control_flags()
            if self.stopped:
                return
            task_result = self.jobs[task.job].play_runs(task.runs, control_flags)
            del self.active[task]
            self.completed.put((task, task_result))
