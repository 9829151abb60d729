"""Splitting jobs into tasks that can run on any worker, in any order."""

from collections.abc import Sequence
from typing import NamedTuple

from bothworlds.simulation.jobs import Job

TASKS_PER_WORKER = 16  # for load balancing
MIN_TASK_COST = 10**6  # rounds x runs x arms; below this, dispatch overhead dominates
MAX_TASK_COST = 10**9  # a few seconds, the most that an interruption or a dead worker loses
MAX_TASKS_PER_SPAN = 10_000
PYTHON_ROUND_COST = 1_000  # of a round that calls Python, in arms


class Task(NamedTuple):
    job: int
    runs: range


def split_spans(jobs: Sequence[Job], spans: Sequence[Task], workers: int) -> list[Task]:
    """Split the remaining spans of runs into tasks of whole blocks."""
    run_costs = [_estimate_run_cost(job) for job in jobs]
    total = sum(run_costs[span.job] * len(span.runs) for span in spans)
    even_cost = total // (TASKS_PER_WORKER * workers)
    cost = min(max(even_cost, MIN_TASK_COST), MAX_TASK_COST)
    tasks = []
    for job, runs in spans:
        width = jobs[job].width
        blocks = max(cost // (run_costs[job] * width), len(runs) // (MAX_TASKS_PER_SPAN * width))
        size = max(blocks, 1) * width
        tasks += [Task(job, runs[first : first + size]) for first in range(0, len(runs), size)]
    return tasks


def _estimate_run_cost(job: Job) -> int:
    return job.plan.rounds * (
        max(len(job.arms), 1) + (0 if job.releases_gil else PYTHON_ROUND_COST)
    )
