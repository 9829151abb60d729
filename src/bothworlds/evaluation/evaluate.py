"""`evaluate`: from a file or a frame to means, lifts and a verdict."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Unpack

import numpy as np

from bothworlds.core.text import format_names, format_option
from bothworlds.core.validation import number_in
from bothworlds.evaluation import eligibility, units
from bothworlds.evaluation.analysis import Analysis, accumulate_log, adjust_for_covariate
from bothworlds.evaluation.arm_statistics import ArmTally
from bothworlds.evaluation.estimate import Estimate
from bothworlds.evaluation.inference.checks import Check
from bothworlds.evaluation.inference.lifts import find_control
from bothworlds.evaluation.inference.report import ArmReport
from bothworlds.evaluation.inference.verdict import Verdict
from bothworlds.evaluation.off_policy import targets
from bothworlds.evaluation.off_policy.estimator import TargetValue, estimate_target_value
from bothworlds.evaluation.off_policy.personalization import estimate_personalization
from bothworlds.tables import Aggregates, Log, ReadOptions, open_table, read_dataset

CHECKPOINT_COUNT = 50


@dataclass(frozen=True)
class _Request:
    target: Any
    has_target: bool
    arms: list[str] | None
    control: str | None
    level: float
    floor: float
    fixed_horizon: bool
    is_unit_stated: bool


def evaluate(
    log: Any,
    target: Any = None,
    *,
    control: Any = None,
    arms: Iterable[Any] | int | None = None,
    level: float = 0.95,
    fixed_horizon: bool = False,
    floor: float = 0.0,
    **options: Unpack[ReadOptions],
) -> Estimate:
    """Analyse an A/B test or a bandit's log: which arm is best, by how much, and can it stop?

    Args:
        log: A path, "-" for standard input, a pandas or Polars frame, or a mapping of columns. It
            has a row per decision, visitor or event, or counts, or means with their variances.
        target: A policy to evaluate off-policy: "uniform", one arm, a mapping from arms to
            probabilities, or its probability of each row's arm as an array or a column's name.
        control: The arm that lifts are measured against; by default one with a name such as
            "control", or else the first in sorted order.
        arms: The arms to compare, or their number if they are named 0, 1, ...; by default all.
        level: The confidence level of the intervals and the verdict.
        fixed_horizon: Use classical intervals and p-values. They are narrower, but valid only for
            one look at a sample size that was fixed in advance.
        floor: A propensity that the logging policy gave every eligible arm in every row. It
            narrows the target's confidence sequence.
        **options: Columns and reading options, such as `arm`, `reward`, `allocation`, `unit`, `by`,
            `covariate` and `context`. See `ReadOptions`.

    Returns:
        The report, and the results of any segments, target and personalisation.

    Raises:
        ValueError: If an option is invalid, or the data are invalid or ambiguous.

    Examples:
        >>> import bothworlds as bw
        >>> counts = {"arm": ["old", "new"], "trials": [5000, 5000], "successes": [500, 650]}
        >>> result = bw.evaluate(counts)
        >>> result.verdict.winner, round(result.lifts["new"].relative, 2)
        ('new', 0.3)
    """
    request = _Request(
        target,
        target is not None or options.get("target_column") is not None,
        targets.parse_arms(arms),
        None if control is None else str(control),
        number_in("level", level, 0.5, 1, ends="[)"),
        number_in("floor", floor, 0, 1),
        bool(fixed_horizon),
        bool(options.get("unit")),
    )
    source = open_table(log, **options)
    row_target = targets.find_row_target(source, target, options.get("target_column"))
    dataset = read_dataset(source, command="evaluate", floor=request.floor, **options | row_target)  # type: ignore[arg-type]
    experiments: dict[str, Any] = dataset.experiments
    if len(experiments) == 1:
        result = _evaluate_experiment(next(iter(experiments.values())), request)
    else:
        result = _evaluate_experiments(experiments, request)
    return replace(result, description=dataset.description, notes=[*dataset.notes, *result.notes])


def _evaluate_experiments(experiments: dict[str, Any], request: _Request) -> Estimate:
    """Evaluate each experiment alone. `control` and `arms` apply where they occur."""
    all_arms = list(dict.fromkeys(arm for data in experiments.values() for arm in data.arms))
    _require_arms(all_arms, request)
    groups = {}
    for name, data in experiments.items():
        control = request.control if request.control in data.arms else None
        arms = [arm for arm in request.arms or () if arm in data.arms] or None
        groups[name] = _evaluate_experiment(data, replace(request, control=control, arms=arms))
    text = (
        f"The data hold {len(groups):,} experiments, which are analysed separately: "
        f"{format_names(list(groups), 5)}."
    )
    verdict = Verdict(None, None, [], text, "insufficient_data")
    report = replace(ArmTally().report(level=request.level), verdict=verdict)
    rows, first = sum(group.rows for group in groups.values()), next(iter(groups.values()))
    return Estimate(
        report, rows, all_arms, first.outcome, first.outcome_name, request.level, groups=groups
    )


def _require_arms(available: list[str], request: _Request) -> None:
    if missing := [arm for arm in request.arms or () if arm not in available]:
        raise ValueError(
            f"the data never show {format_names(missing)}; choose {format_option('arms')} from "
            f"{format_names(available)}"
        )
    if request.control is not None and request.control not in (request.arms or available):
        names = format_names(request.arms or available)
        raise ValueError(f"control {request.control!r} is not one of the arms {names}")


def _evaluate_experiment(data: Log | Aggregates, request: _Request) -> Estimate:
    _require_arms(data.arms, request)
    checks: list[Check] = []
    notes: list[str] = []
    if isinstance(data, Log):
        data, checks, notes = _prepare_log(data, request)
    elif request.has_target:
        raise ValueError(
            f"{format_option('target')} needs a row per decision or visitor, not totals"
        )
    arms = request.arms or data.arms
    if others := [arm for arm in data.arms if request.arms and arm not in arms]:
        notes.append(f"The data also hold {format_names(others)}, outside the arms given.")
    control = request.control
    if control is None:
        control = find_control(request.arms or (sorted(arms) if isinstance(data, Log) else arms))
    analysis = Analysis(arms, control, request.level, request.fixed_horizon)
    result = _build_estimate(data, analysis, request, checks)

    if segments := data.split_segments():
        notes.append(
            f"Each segment's intervals and verdict are corrected for {len(segments):,} segments."
        )
        analysis = replace(analysis, comparisons=len(segments))
        inherited = [check for check in result.checks if check.blocking]
        groups = {
            name: _build_estimate(segment, analysis, request, inherited)
            for name, segment in segments.items()
        }
        result = replace(result, groups=groups)
    if isinstance(data, Log) and data.context is not None:
        log, _ = eligibility.infer_eligibility(data)
        active = [arm for arm in arms if arm not in log.removed_arms]
        result = replace(
            result, personalization=estimate_personalization(log, active, request.level)
        )
    return replace(result, notes=[*notes, *result.notes])


def _prepare_log(log: Log, request: _Request) -> tuple[Log, list[Check], list[str]]:
    named_arms = [*(request.arms or ()), request.control or ""]
    log, checks, notes = units.prepare_log(log, named_arms, request.is_unit_stated)
    arm_count, floor = len(request.arms or log.arms), request.floor
    if not (log.distribution or log.eligible_sets) and floor * arm_count > 1 + 1e-9:
        raise ValueError(f"{arm_count:,} arms cannot each have had a floor of {floor:g}")
    if log.slate_size > 1:
        notes.append(f"Values are per position; a slate's {log.slate_size} rows are one decision.")
    return log, checks, notes


def _build_estimate(
    data: Log | Aggregates, analysis: Analysis, request: _Request, checks: list[Check]
) -> Estimate:
    """Analyse one experiment or segment."""
    notes: list[str] = []
    on_demand: dict[str, Any] = {}
    if isinstance(data, Log):
        on_demand["_estimate_target"] = partial(_estimate_target, data, analysis.arms, request)
        data, notes = eligibility.infer_eligibility(data)
        on_demand["_compute_history"] = partial(_compute_history, data, analysis)
    report, report_notes = analysis.build_report(data, checks)
    result = Estimate(
        report,
        len(data.played) if isinstance(data, Log) else int(data.counts.sum()),
        analysis.arms,
        "loss" if data.losses else "reward",
        data.outcome_name,
        request.level,
        notes=[*(check.text for check in report.checks if not check.passed), *notes, *report_notes],
        _has_target=request.has_target,
        **on_demand,
    )
    if request.has_target and result._target_value:
        result.notes.extend(result._target_value.notes)
    return result


def _estimate_target(log: Log, arms: list[str], request: _Request) -> TargetValue | None:
    """Return the target's value, or None if no target was requested and uniform is unsupported."""
    try:
        target = targets.resolve_target(log, request.target, arms)
        return estimate_target_value(log, target, request.floor, request.level)
    except ValueError:
        if request.has_target:
            raise
        return None


def _compute_history(log: Log, analysis: Analysis) -> dict[int, ArmReport]:
    """Return the report after each of a series of row counts."""
    if log.covariate is not None:
        log, _ = adjust_for_covariate(log)
    stops = np.unique(np.linspace(0, len(log.played), CHECKPOINT_COUNT + 1).astype(int)).tolist()
    tally, history = None, {}
    for start, stop in pairwise(stops):
        tally = accumulate_log(log.take(slice(start, stop)), tally)
        history[stop] = analysis.report_tally(tally, [])
    return history
