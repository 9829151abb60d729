"""`compare`: simulate policies on a file, a frame or a scenario, and report their regret."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from bothworlds.comparison.duration import print_duration_estimate
from bothworlds.comparison.problems import Problem
from bothworlds.comparison.report import Comparison
from bothworlds.comparison.sources import SourceOptions, load_problems
from bothworlds.comparison.totals import sum_comparisons
from bothworlds.core.random import resolve_seed
from bothworlds.core.validation import whole_number
from bothworlds.environments.delayed import Delayed
from bothworlds.policies import resolve_policy
from bothworlds.policies.default import recommended
from bothworlds.policies.uniform import Uniform
from bothworlds.simulation.arm_job import MAX_VECTORISED_ARMS
from bothworlds.simulation.execution.run import create_empty_result, run_simulations
from bothworlds.simulation.jobs import Job
from bothworlds.simulation.result import Result
from bothworlds.simulation.simulate import get_policy_name, label_policies, prepare_jobs
from bothworlds.tables import ReadOptions
from bothworlds.tables.shapes.options import validate_options

BASELINE_POLICIES = ("lb-inf-v", "tsallis-inf", "exp3", "thompson", "uniform")
CONTEXTUAL_POLICIES = ("contextual", "lin-ucb:alpha=0.25", "lin-ts:alpha=0.1", "square-cb")
CONTEXTUAL_RUNS = 8
# Pairs of a maximum of rounds x arms and the default number of runs up to it.
RUNS_BY_WORK = ((500_000, 128), (2_000_000, 64), (200_000_000, 32), (math.inf, 2))
SCALAR_COST_FACTOR = 32  # of runs that have too many arms to be vectorised
CHECKPOINT_COUNT = 100
MIN_ROUNDS_PER_ARM = 20
MIN_SAVED_FRACTION = 0.05  # of an even split's regret


def compare(
    source: Any = "rare-clicks",
    policies: Any = None,
    *,
    losses: bool = False,
    rewards: bool = False,
    arms: Iterable[Any] | None = None,
    label: str | None = None,
    raw_rates: bool = False,
    rounds: int | None = None,
    runs: int | None = None,
    seed: int | None = 0,
    floor: float = 0.0,
    delay: Any = 0,
    batch: int = 1,
    workers: int | None = None,
    executor: Any = None,
    resume: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    **options: Unpack[ReadOptions],
) -> Comparison:
    """Simulate the regret that each policy would have had on a past test, a table or a scenario.

    Args:
        source: A path, "-" for standard input, a pandas or Polars frame, a dict of columns, or the
            name of a scenario.
        policies: One policy, a list, or a mapping from labels. By default, the recommended policy
            and five baselines.
        losses: Lower outcomes are better. An outcome table needs this or `rewards`.
        rewards: Higher outcomes are better.
        arms: Compare only on these arms.
        label: The class column of a labelled table, which is then simulated as a contextual bandit
            (see `Classification`). The default policies are then contextual, with 8 runs.
        raw_rates: Simulate the observed means, without empirical Bayes shrinkage.
        rounds: The length of a run. By default all trials, all rows, or the scenario's length.
        runs: The runs of each policy. By default 128, and fewer as rounds x arms grows.
        seed: The random seed, or None for a fresh one.
        floor: The minimum probability of each arm.
        delay: The rounds until feedback arrives, as in `Delayed`.
        batch: Feedback arrives at the end of every `batch` rounds.
        workers: The number of threads. By default, one per core.
        executor: A `concurrent.futures.Executor` or a Dask `Client` to run on.
        resume: A directory that stores finished runs, so that an interrupted call can continue.
        progress: Whether to show progress. By default, on a terminal.
        **options: How to read the source; see `ReadOptions`.

    Returns:
        Each policy's regret against the best fixed arm, beside that of an even split.

    Raises:
        ValueError: An argument or a cell is invalid, or the source is ambiguous.

    Examples:
        >>> import bothworlds as bw
        >>> test = {"variant": ["a", "b"], "visitors": [2000, 2000], "orders": [100, 200]}
        >>> comparison = bw.compare(test, "uniform", raw_rates=True)
        >>> round(comparison.policies[0]["regret"], -1)
        100.0
    """
    rounds = None if rounds is None else whole_number("rounds", rounds)
    if policies is None and label is None:
        policies = [recommended(), *BASELINE_POLICIES]
    elif policies is None:
        policies = [*CONTEXTUAL_POLICIES, recommended(), "uniform"]
    labelled = _label_policies(policies)
    selected_arms = None if arms is None else list(dict.fromkeys(map(str, arms)))
    loaded = load_problems(
        source,
        SourceOptions(
            losses, rewards, raw_rates, rounds, selected_arms, label, validate_options(options)
        ),
    )
    problems, seed = loaded.problems, resolve_seed(seed)
    if runs is None:
        runs = _choose_run_count(problems, rounds) if label is None else CONTEXTUAL_RUNS

    requested_count = len(labelled)
    if Uniform() not in [resolve_policy(policy, 1) for policy in labelled.values()]:
        labelled["uniform" + "'" * ("uniform" in labelled)] = Uniform()
    simulations = [
        prepare_jobs(
            labelled,
            Delayed(problem.environment, delay, batch=batch),
            rounds or problem.rounds,
            runs,
            seed + index,  # makes the simulation errors of several tests independent
            CHECKPOINT_COUNT if len(problems) == 1 else 1,
            floor,
        )
        for index, problem in enumerate(problems)
    ]
    pending = [jobs for jobs, p in zip(simulations, problems, strict=True) if not p.has_equal_arms]
    if progress is not False and executor is None and resume is None:
        print_duration_estimate([job for jobs in pending for job in jobs], workers)
    results = iter(
        run_simulations(
            pending, workers=workers, executor=executor, resume=resume, progress=progress
        )
    )
    tests = [
        _build_comparison(
            problem.details["test"] if len(problems) > 1 else loaded.name,
            problem,
            jobs,
            _create_zero_regret_result(jobs) if problem.has_equal_arms else next(results),
            requested_count,
        )
        for jobs, problem in zip(simulations, problems, strict=True)
    ]
    comparison = tests[0] if len(tests) == 1 else sum_comparisons(loaded.name, tests, raw_rates)
    notes = loaded.notes + _describe_conditions(floor, delay, batch) + comparison.notes
    return replace(comparison, columns=loaded.columns, notes=notes)


def _label_policies(policies: Any) -> dict[str, Any]:
    """Validate the policies before a large file is read, and drop duplicates."""
    labelled: dict[str, Any] = {}
    for label, policy in label_policies(policies):
        name = label or get_policy_name(policy)
        if resolve_policy(labelled.setdefault(name, policy), 1) != resolve_policy(policy, 1):
            raise ValueError(f"two policies are named {name}; pass a dict with labels")
    return labelled


def _choose_run_count(problems: Sequence[Problem], rounds: int | None) -> int:
    work = sum((rounds or problem.rounds) * len(problem.environment.arms) for problem in problems)
    if any(len(problem.environment.arms) > MAX_VECTORISED_ARMS for problem in problems):
        work *= SCALAR_COST_FACTOR
    return next(runs for max_work, runs in RUNS_BY_WORK if work <= max_work)


def _create_zero_regret_result(jobs: Sequence[Job]) -> Result:
    """On equal arms, every policy has zero regret and, by symmetry, plays them equally often."""
    result = create_empty_result(jobs)
    result.plays[:] = result.rounds[:, None] / len(result.arms)
    return result


def _build_comparison(
    name: str, problem: Problem, jobs: Sequence[Job], result: Result, requested_count: int
) -> Comparison:
    even_split_index = [job.policy for job in jobs].index(Uniform())
    notes = [] if problem.has_equal_arms else _check_horizon(problem, result, even_split_index)
    preferred = resolve_policy("contextual", 1) if "label" in problem.details else recommended()
    return Comparison(
        name=name,
        arms=result.arms,
        result=result,
        requested_count=requested_count,
        even_split_index=even_split_index,
        regret_unit=problem.regret_unit,
        description=problem.description,
        notes=problem.notes + notes,
        recommended=next((job.name for job in jobs if job.policy == preferred), None),
        details=problem.details,
    )


def _check_horizon(problem: Problem, result: Result, even_split_index: int) -> list[str]:
    """Return a note if the run is too short for the policies to learn."""
    rounds, arm_count, regrets = int(result.rounds[-1]), len(result.arms), result.mean()[:, -1]
    subject = "This table" if problem.environment.rounds == rounds else "This test"
    if rounds < MIN_ROUNDS_PER_ARM * arm_count:
        return [
            f"{subject} is too short for any policy to learn from: {rounds:,} rounds leave only "
            f"about {rounds / arm_count:.2g} for each of its {arm_count:,} arms."
        ]
    baseline = regrets[even_split_index]
    if len(regrets) > 1 and 0 <= baseline - regrets.min() < MIN_SAVED_FRACTION * baseline:
        return [
            f"{subject} is too short for these policies to learn differences of this size: none "
            f"saves {MIN_SAVED_FRACTION:.0%} of what an even split loses."
        ]
    return []


def _describe_conditions(floor: float, delay: Any, batch: int) -> list[str]:
    conditions = [
        (floor, f"Every arm keeps at least {100 * floor:g}% of the traffic."),
        (np.any(delay), f"Feedback arrives {delay} rounds late."),
        (batch > 1, f"Feedback arrives in batches of {batch:,} rounds."),
    ]
    return [sentence for applies, sentence in conditions if applies]
