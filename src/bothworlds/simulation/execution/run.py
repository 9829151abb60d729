"""Running simulations to completion, locally or on an executor, and collecting the results."""

import contextlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from bothworlds.core.validation import whole_number
from bothworlds.simulation.execution.executors import run_on_pool, wrap_executor
from bothworlds.simulation.execution.memory import check_memory
from bothworlds.simulation.execution.progress import show_progress
from bothworlds.simulation.execution.resume import ResumeDirectory
from bothworlds.simulation.execution.tasks import Task, split_spans
from bothworlds.simulation.execution.threads import get_cpu_count, run_on_threads
from bothworlds.simulation.jobs import Job, TaskResult, make_labels_unique
from bothworlds.simulation.result import Result

MAX_WORKERS = 4096


def run_simulations(
    simulations: Sequence[Sequence[Job]],
    *,
    workers: int | None = None,
    executor: Any = None,
    resume: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    traced_jobs: Sequence[Job] = (),
    traced_runs: Sequence[int] = (),
) -> list[Result]:
    """Return a result for each simulation: a list of jobs with one environment and plan.

    `traced_jobs` replace the jobs for the runs `traced_runs`, and always run locally.
    """
    jobs = [job for simulation in simulations for job in simulation]
    pool = None if executor is None else wrap_executor(executor)
    if workers is None:
        workers = max(get_cpu_count(), pool.get_worker_count() if pool else 1)
    workers = whole_number("workers", workers, 1, MAX_WORKERS)
    if not jobs:
        return []
    check_memory(jobs, 0 if pool else workers)
    collector = _ResultCollector(simulations)
    directory = None if resume is None else ResumeDirectory(resume, jobs)
    for task, task_result in directory.load_results() if directory else ():
        collector.add_result(task, task_result)
    tasks = [
        Task(job, range(run, run + 1)) for job in range(len(traced_jobs)) for run in traced_runs
    ]
    for task, task_result in (
        run_on_threads(traced_jobs, tasks, workers, lambda _: None) if tasks else ()
    ):
        collector.add_result(task, task_result)
    if tasks := split_spans(jobs, collector.list_missing_spans(), workers):
        with show_progress(sum(job.plan.runs * job.plan.rounds for job in jobs), progress) as show:

            def report_progress(active: int) -> None:
                show(collector.rounds + active)

            if pool:
                task_results = run_on_pool(jobs, tasks, pool, report_progress)
            else:
                task_results = run_on_threads(jobs, tasks, workers, report_progress)
            with contextlib.closing(task_results):
                for task, task_result in task_results:
                    if directory:
                        directory.save_result(task, task_result)
                    collector.add_result(task, task_result)
    return collector.finish_results()


class _ResultCollector:
    """Results, filled task by task. Play counts are integers, so any order sums exactly."""

    def __init__(self, simulations: Sequence[Sequence[Job]]) -> None:
        self.results = [create_empty_result(jobs) for jobs in simulations]
        self.result_slots = [
            (result, policy) for result in self.results for policy in range(len(result.policies))
        ]
        self.played = [np.zeros(result.regret.shape[1], bool) for result, _ in self.result_slots]
        self.rounds = 0

    def add_result(self, task: Task, task_result: TaskResult) -> None:
        """Ignore a task that overlaps earlier ones, as when two processes share a directory."""
        (result, policy), runs = self.result_slots[task.job], slice(task.runs.start, task.runs.stop)
        if not self.played[task.job][runs].any():
            self.played[task.job][runs] = True
            result.regrets[:, policy, runs] = task_result.regrets
            result.plays[policy] += task_result.plays
            self.rounds += len(task.runs) * int(result.rounds[-1])

    def list_missing_spans(self) -> list[Task]:
        return [
            Task(job, range(start, stop))
            for job, played in enumerate(self.played)
            for start, stop in np.diff(played, prepend=True, append=True)
            .nonzero()[0]
            .reshape(-1, 2)
        ]

    def finish_results(self) -> list[Result]:
        for result in self.results:
            result.plays[:] /= result.regret.shape[1]
        return self.results


def create_empty_result(jobs: Sequence[Job]) -> Result:
    """Allocate the result of one simulation, with zero regrets and play counts."""
    plan, arms = jobs[0].plan, jobs[0].arms
    names = make_labels_unique([job.name for job in jobs])
    regrets = np.zeros((plan.regret_type_count, len(jobs), plan.runs, len(plan.checkpoints)))
    plays = np.zeros((len(jobs), len(plan.checkpoints), len(arms)))
    return Result(names, arms, plan.checkpoints, plan.seed, regrets, plays)
