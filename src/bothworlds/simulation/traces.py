"""Per-round traces of chosen runs."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.state import Floats, Index, Integers, Option, Real
from bothworlds.core.validation import whole_number
from bothworlds.policies.base import PolicyState
from bothworlds.policies.runner import PolicyRunner, refresh_distribution
from bothworlds.simulation.arm_job import ArmJob
from bothworlds.simulation.execution.memory import get_available_bytes
from bothworlds.simulation.jobs import Job, TaskResult, make_labels_unique
from bothworlds.simulation.loop import Block, Observer

if TYPE_CHECKING:
    import polars as pl

MAX_TRACE_BYTES = 10**9
ARM, LOSS, PROBABILITIES = range(3)  # columns of a trace table; the state's values come last
BOOKKEEPING_FIELDS = {name for name, _ in PolicyState.layout} - {"cumulative_loss"}


class TraceState(Observer):
    runner: PolicyRunner
    needs_solve: Option  # whether decisions are drawn without computing the distribution
    policy_memory: Floats
    word_indices: Integers  # of the traced values in `policy_memory`
    table: Floats
    cell_count: Option


@kernel
def record_decision(trace: TraceState, arm: Index, loss: Real) -> None:
    runner, start = trace.runner, trace.cell_count
    if trace.needs_solve:
        refresh_distribution(runner)
    distribution = runner.floored if runner.floor > 0.0 else runner.policy.distribution
    trace.table[start + ARM], trace.table[start + LOSS] = arm, loss
    start += PROBABILITIES
    for other in range(trace.arms):
        trace.table[start + other] = distribution[other]
    start += trace.arms
    for index in range(len(trace.word_indices)):
        trace.table[start + index] = trace.policy_memory[trace.word_indices[index]]
    trace.cell_count = start + len(trace.word_indices)


class TracedJob(ArmJob):
    """A job that plays one run at a time, and keeps a table with a row for each decision."""

    def __init__(self, job: Job, field_names: Sequence[str]) -> None:
        if type(job) is not ArmJob:
            raise ValueError(f"trace needs a K-armed policy without contexts, not {job.name}")
        super().__init__(job.policy, job.environment, job.plan)
        self.width, self.tables = 1, dict[int, np.ndarray]()
        self.has_probabilities = not getattr(self.policy, "only_chooses", False)
        state = self.policy.create_state(len(self.arms))
        self.available_fields = {
            name: field
            for name, field in state.layout
            if field.saved and field.shape in ("arms", "lanes", "shared")
            if name not in BOOKKEEPING_FIELDS
        }
        names = [name for name in field_names if name in self.available_fields]
        self.word_indices = {name: state.locate_field(name) for name in names}
        column_count = PROBABILITIES + len(self.arms) + sum(map(len, self.word_indices.values()))
        self.table_shape = self.plan.rounds * self.plan.slate, column_count
        self._current = threading.local()

    def play_runs(self, runs: range, control_flags: np.ndarray) -> TaskResult:
        self._current.table = np.empty(self.table_shape if runs else 0)
        self.tables |= dict.fromkeys(runs, self._current.table)
        return super().play_runs(runs, control_flags)

    def _create_block(self, control_flags: np.ndarray) -> Block:
        block, trace = super()._create_block(control_flags), TraceState(len(self.arms))
        policy = block.runner.policy
        trace.needs_solve = self.has_probabilities and (self.sampled or policy.selects_until > 0)
        if self.sampled and self.has_probabilities:
            policy.distribute = self.policy.rule().distribute
        trace.runner, trace.policy_memory = block.runner, policy.memory
        trace.word_indices = [index for words in self.word_indices.values() for index in words]
        trace.table, trace.observe = self._current.table, record_decision
        block.observer, block.is_observed = trace, True
        return block

    def build_frame(self, label: str, run: int) -> pl.DataFrame:
        import polars as pl

        table, arm_count, slate = self.tables.pop(run), len(self.arms), self.plan.slate
        rows, played = np.arange(len(table)), table[:, ARM].astype(np.int64)
        probabilities = table[:, PROBABILITIES : PROBABILITIES + arm_count]
        if not self.has_probabilities:
            probabilities[:] = np.nan
        suffixes = make_labels_unique([str(arm) for arm in self.arms])
        has_integer_names = all(type(arm) is int for arm in self.arms)
        scale, in_rewards = self.environment.scale, self.environment.in_rewards
        columns = {
            "run": np.full(len(table), run),
            "round": rows // slate + 1,
            "arm": pl.Series(self.arms if has_integer_names else suffixes)[played],
            "outcome": scale.to_outcome(table[:, LOSS], as_reward=in_rewards),
            "probability": probabilities[rows, played],
            **{f"probability_{arm}": probabilities[:, i] for i, arm in enumerate(suffixes)},
        }
        values = iter(table[:, PROBABILITIES + arm_count :].T)
        for name in self.word_indices:
            field = self.available_fields[name]
            titles = [f"{name}_{arm}" for arm in suffixes] if field.shape == "arms" else [name]
            columns |= {title: next(values).view(field.dtype) for title in titles}
        frame = pl.DataFrame(columns, nan_to_null=True)
        return frame.select(pl.lit(label).alias("policy"), pl.all())


def prepare_traces(
    jobs: Sequence[Job], trace: Any, trace_state: Any
) -> tuple[list[Any], list[int]]:
    """Validate the `trace` arguments of `simulate`. Return the traced jobs and the run indices."""
    names = list(dict.fromkeys([trace_state] if isinstance(trace_state, str) else trace_state))
    if trace is None or trace is False:
        if names:
            raise ValueError("trace_state needs trace, the indices of the runs to trace")
        return [], []
    requested = trace if isinstance(trace, Iterable) else [0 if trace is True else trace]
    last_run = jobs[0].plan.runs - 1
    runs = sorted({whole_number("a run in trace", run, 0, last_run) for run in requested})
    traced_jobs = [TracedJob(job, names) for job in jobs]
    available = sorted({name for job in traced_jobs for name in job.available_fields})
    if unknown := [name for name in names if name not in available]:
        raise ValueError(f"no policy has the state {unknown[0]!r}; choose from {available}")
    row_count = len(runs) * sum(job.table_shape[0] for job in traced_jobs)
    required_bytes = 8 * row_count * (5 + max(job.table_shape[1] for job in traced_jobs))
    if required_bytes > (limit := min(MAX_TRACE_BYTES, get_available_bytes() // 2)):
        raise ValueError(
            f"the traces need {required_bytes / 1e9:,.1f} GB, and the limit is {limit / 1e9:.1f} "
            "GB; trace fewer runs, policies, rounds or state fields"
        )
    return traced_jobs if runs else [], runs


def collect_traces(jobs: Sequence[TracedJob], labels: Sequence[str]) -> pl.DataFrame:
    """Stack the tables of finished jobs. A field that a policy lacks is null."""
    import polars as pl

    pairs = zip(jobs, labels, strict=True)
    frames = [job.build_frame(label, run) for job, label in pairs for run in sorted(job.tables)]
    return pl.concat(frames, how="diagonal_relaxed")
