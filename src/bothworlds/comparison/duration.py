"""An advance estimate of the duration of a long comparison."""

import sys
from collections.abc import Sequence

from bothworlds.core.text import format_option
from bothworlds.core.validation import whole_number
from bothworlds.simulation.execution.threads import get_cpu_count
from bothworlds.simulation.jobs import Job

MIN_REPORTED_SECONDS = 30
# Approximate means over the default policies: per round, and per arm and run within a round.
ROUND_SECONDS, SCALAR_ARM_SECONDS, VECTORISED_ARM_SECONDS = 1e-7, 5e-9, 3e-9


def print_duration_estimate(jobs: Sequence[Job], workers: int | None) -> None:
    """Print the duration to standard error, if it is at least `MIN_REPORTED_SECONDS`."""
    thread_count = get_cpu_count()
    if workers is not None:
        thread_count = min(thread_count, whole_number("workers", workers))
    blocks = [(-(-job.plan.runs // job.width), _estimate_block_seconds(job)) for job in jobs]
    total_seconds = sum(count * seconds for count, seconds in blocks)
    seconds = max([total_seconds / thread_count, *(seconds for _, seconds in blocks)])
    if seconds >= MIN_REPORTED_SECONDS:
        print(
            f"This will take roughly {_format_duration(seconds)}. To shorten it, lower "
            f"{format_option('rounds')} or {format_option('runs')}, or name fewer policies.",
            file=sys.stderr,
            flush=True,
        )


def _estimate_block_seconds(job: Job) -> float:
    arm_seconds = SCALAR_ARM_SECONDS if job.width == 1 else VECTORISED_ARM_SECONDS * job.width
    return job.plan.rounds * (ROUND_SECONDS + len(job.arms) * arm_seconds)


def _format_duration(seconds: float) -> str:
    for unit, unit_seconds in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 1.5 * unit_seconds:
            return f"{seconds / unit_seconds:,.0f} {unit}"
    return "a minute"
