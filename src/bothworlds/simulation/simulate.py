"""`simulate`: many seeded runs of several policies in one environment."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bothworlds.core.random import resolve_seed
from bothworlds.core.validation import whole_number
from bothworlds.simulation.execution.run import run_simulations
from bothworlds.simulation.job_factory import check_environment, make_job_factory
from bothworlds.simulation.jobs import Job, Plan
from bothworlds.simulation.result import Result
from bothworlds.simulation.traces import collect_traces, prepare_traces

MAX_CHECKPOINTS = 10**7


def simulate(
    policies: Any,
    environment: Any,
    rounds: int | None = None,
    runs: int = 100,
    seed: int | None = 0,
    *,
    checkpoints: int | Iterable[int] = 100,
    floor: float = 0.0,
    slate: int = 1,
    realised: bool = False,
    trace: bool | int | Iterable[int] | None = None,
    trace_state: str | Iterable[str] = (),
    workers: int | None = None,
    executor: Any = None,
    resume: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Result:
    """Simulate each policy `runs` times on common random numbers, and record its regret.

    A run's result depends only on `seed` and the run's index.

    Args:
        policies: A policy, its name or a plain class's instance; a list of those; or a mapping
            from labels to those. Equal labels get a suffix, as in "exp3 (2)".
        environment: The environment, such as `Bernoulli(...)`.
        rounds: The number of rounds in a run. The default is the length of a table.
        runs: The number of independent runs.
        seed: The random seed. None draws one, which the result records.
        checkpoints: The rounds at which to record regret, or a number of evenly spaced ones.
        floor: The minimum probability of each arm.
        slate: The number of arms played in each round.
        realised: Whether to draw every arm's outcome, for `Result.realised_regret`.
        trace: The indices of the runs to record in `Result.traces`, or True for run 0. The frame
            has a row for each decision, with its `policy`, `run`, `round` (from 1), `arm`,
            `outcome`, `probability`, and a column `probability_ARM` for each arm. It may take 1 GB.
        trace_state: The names of fields of the policies' states to add to the traces, with their
            values at each decision, such as "beta" and "prediction" for `LBInfV`.
        workers: The number of threads. The default is one for each core.
        executor: A `concurrent.futures.Executor` or a Dask `Client` to run on.
        resume: A directory that stores finished runs, so that the same call continues after an
            interruption.
        progress: Whether to show progress. By default, long jobs on a terminal do.

    Returns:
        The regrets and play counts at each checkpoint.

    Raises:
        ValueError: If an argument is invalid, or the results would not fit in memory.

    Examples:
        >>> import bothworlds as bw
        >>> result = bw.simulate("exp3", bw.Bernoulli(rewards=[0.5, 0.1]), rounds=1000, runs=32)
        >>> result.regret.shape
        (1, 32, 100)
    """
    jobs = prepare_jobs(
        policies, environment, rounds, runs, seed, checkpoints, floor, slate, realised
    )
    traced_jobs, traced_runs = prepare_traces(jobs, trace, trace_state)
    (result,) = run_simulations(
        [jobs],
        workers=workers,
        executor=executor,
        resume=resume,
        progress=progress,
        traced_jobs=traced_jobs,
        traced_runs=traced_runs,
    )
    if traced_jobs:
        return dataclasses.replace(result, traces=collect_traces(traced_jobs, result.policies))
    return result


def prepare_jobs(
    policies: Any,
    environment: Any,
    rounds: int | None = None,
    runs: int = 100,
    seed: int | None = 0,
    checkpoints: int | Iterable[int] = 100,
    floor: float = 0.0,
    slate: int = 1,
    realised: bool = False,
) -> list[Job]:
    """Validate the arguments of `simulate`, and create a job for each policy."""
    check_environment(environment)
    rounds = _resolve_rounds(rounds, environment.rounds)
    runs, slate = whole_number("runs", runs), whole_number("slate", slate)
    plan = Plan(
        _resolve_checkpoints(checkpoints, rounds), runs, resolve_seed(seed), floor, slate, realised
    )
    return _create_jobs(policies, environment, plan)


def _resolve_rounds(requested: int | None, available: int | None) -> int:
    if requested is None and available is None:
        raise ValueError("rounds is required, because the environment has no fixed length")
    rounds = whole_number("rounds", available if requested is None else requested)
    if available is not None and rounds > available:
        raise ValueError(f"rounds is {rounds:,}, but the table has {available:,} rows")
    return rounds


def _resolve_checkpoints(requested: int | Iterable[int], rounds: int) -> np.ndarray:
    if isinstance(requested, Iterable):
        listed = [whole_number("a checkpoint", point, 1, rounds) for point in requested]
        return np.unique(np.array([*listed, rounds], np.int64))
    count = min(whole_number("checkpoints", requested, 1, MAX_CHECKPOINTS), rounds)
    steps = np.arange(1, count + 1)
    return steps * (rounds // count) + steps * (rounds % count) // count


def label_policies(policies: Any) -> list[tuple[str | None, Any]]:
    """Return (label, policy) pairs. The labels are None unless `policies` is a mapping."""
    pairs: list[tuple[str | None, Any]]
    if isinstance(policies, Mapping):
        pairs = [(str(label), policy) for label, policy in policies.items()]
    else:
        is_collection = isinstance(policies, Iterable) and not isinstance(policies, str)
        pairs = [(None, policy) for policy in (policies if is_collection else [policies])]
    if not pairs:
        raise ValueError("policies must hold at least one policy")
    return pairs


def get_policy_name(policy: Any) -> str:
    """Return `str(policy)`, or the class name if the class does not define `__str__`."""
    has_str = type(policy).__str__ is not object.__str__
    return str(policy).strip() if has_str else type(policy).__name__


def _create_jobs(policies: Any, environment: Any, plan: Plan) -> list[Job]:
    jobs, create_job = [], make_job_factory(environment, plan)
    for label, policy in label_policies(policies):
        job = create_job(policy)
        job.name = label or job.name
        jobs.append(job)
    return jobs
