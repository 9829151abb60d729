"""Rejecting a simulation that would not fit in memory, before it starts."""

from collections.abc import Sequence
from pathlib import Path

import psutil

from bothworlds.simulation.jobs import Job

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_memory(jobs: Sequence[Job], workers: int) -> None:
    """Raise a ValueError if `jobs` need too much memory with `workers` local threads."""
    sizes = [_estimate_result_bytes(job) for job in jobs]
    thread_count = min(workers, sum(-(-job.plan.runs // job.width) for job in jobs))
    required_bytes = (
        sum(sizes) + max(sizes) + thread_count * max(job.estimate_working_bytes() for job in jobs)
    )
    if required_bytes > (available := get_available_bytes()):
        raise ValueError(
            f"this simulation needs about {required_bytes / 1e9:,.1f} GB of memory, and "
            f"{available / 1e9:,.1f} GB is free; reduce runs or checkpoints"
        )


def _estimate_result_bytes(job: Job) -> int:
    plan = job.plan
    return 8 * len(plan.checkpoints) * (plan.regret_type_count * plan.runs + len(job.arms))


def get_available_bytes() -> int:
    available = psutil.virtual_memory().available
    if CONTAINER_LIMIT.exists() and (limit := CONTAINER_LIMIT.read_text().strip()).isdigit():
        return min(available, max(int(limit) - psutil.Process().memory_info().rss, 0))
    return available
