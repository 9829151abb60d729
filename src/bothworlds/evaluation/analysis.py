"""From one experiment's rows or aggregates to its report."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from bothworlds.core.text import format_option
from bothworlds.evaluation.accumulation import add_rows, register_arms
from bothworlds.evaluation.arm_statistics import MAX_OUTCOME, ArmTally
from bothworlds.evaluation.blocks import iterate_eligibility
from bothworlds.evaluation.inference.checks import Check, check_sample_ratio, format_p_value
from bothworlds.evaluation.inference.report import ArmReport
from bothworlds.evaluation.inference.sums import PLAYS, Sums, detect_varying_propensity
from bothworlds.tables import Aggregates, Log

COVARIATE_ALPHA = 1e-4
MAX_CONFOUNDING = 0.5  # in standard errors
MAX_SUGGESTED_ARMS = 10
RECENT_FRACTION = 0.1


@dataclass(frozen=True)
class Analysis:
    """The options of `evaluate` that shape a report. `arms` are the reported arms."""

    arms: list[str]
    control: str
    level: float
    fixed_horizon: bool
    comparisons: int = 1

    def build_report(
        self, data: Log | Aggregates, checks: Sequence[Check] = ()
    ) -> tuple[ArmReport, list[str]]:
        """Return the report and notes. `checks` are those already made on the data."""
        if isinstance(data, Aggregates):
            tally, notes = _accumulate_aggregates(data)
            return self.report_tally(
                tally, [_check_allocation(tally.sums, data, self.arms), *checks]
            ), notes
        tally, notes = accumulate_log(data), []
        checks = [_check_allocation(tally.sums, data, self.arms), *checks]
        allocation = _estimate_present_allocation(data, tally.sums)
        if data.covariate is None:
            return self.report_tally(tally, checks, data.removed_arms, allocation), notes

        adjusted, note = adjust_for_covariate(data)
        adjusted_tally, sums = accumulate_log(adjusted), tally.sums
        # The adjustment spreads the outcomes, but the events are as rare as before.
        rare_count = sums.row_count - sums.nonzero_count if sums.is_binary else sums.row_count
        adjusted_tally.sums.nonzero_count = min(sums.nonzero_count, rare_count)
        checks.append(_check_covariate_balance(data))
        report = self.report_tally(adjusted_tally, checks, data.removed_arms, allocation)
        observed = dict(
            zip(sums.arms, sums.compute_moments(sums.totals).observed_mean, strict=True)
        )
        arms = [
            replace(arm, observed_mean=float(observed[arm.arm])) if arm.plays else arm
            for arm in report.arms
        ]
        return replace(report, arms=arms, binary=sums.is_proportion), [note]

    def report_tally(
        self,
        tally: ArmTally,
        checks: Sequence[Check],
        removed_arms: Sequence[str] = (),
        allocation: dict[str, float] | None = None,
    ) -> ArmReport:
        """Return the tally's report, restricted to `arms` and in their order."""
        register_arms(tally.sums, self.arms)
        report = tally.report(
            [arm for arm in self.arms if arm not in removed_arms] or self.arms,
            level=self.level,
            control=self.control,
            fixed_horizon=self.fixed_horizon,
            comparisons=self.comparisons,
            allocation=allocation,
            checks=checks,
        )
        summaries = {summary.arm: summary for summary in report.arms}
        lifts = {arm: report.lifts[arm] for arm in self.arms if arm != self.control}
        return replace(report, arms=[summaries[arm] for arm in self.arms], lifts=lifts)


def accumulate_log(log: Log, tally: ArmTally | None = None) -> ArmTally:
    """Add the log's rows to `tally`, or to a new one."""
    if max(map(abs, log.bounds)) > MAX_OUTCOME:
        raise ValueError(f"{log.outcome_name!r} must be at most {MAX_OUTCOME:g} in magnitude")
    if tally is None:
        bounds = log.bounds if log.has_known_bounds else None
        tally = ArmTally(bounds, log.slate_size, losses=log.losses)
    for block, distribution, eligible in iterate_eligibility(log):
        columns = block.played, block.probabilities, block.outcomes
        add_rows(tally.sums, log.arms, *columns, distribution, eligible)
    return tally


def adjust_for_covariate(log: Log) -> tuple[Log, str]:
    """Subtract the covariate's within-arm regression from the outcomes (CUPED), with a note."""
    covariate, plays = _centre_covariate(log), np.maximum(np.bincount(log.played), 1)
    x, y = (
        values - (np.bincount(log.played, values) / plays)[log.played]
        for values in (covariate, log.outcomes)
    )
    slope = (x @ y) / (x @ x) if x @ x else 0.0
    reduction = slope * (x @ y) / (y @ y) if y @ y else 0.0
    note = f"Means are adjusted for the covariate (CUPED), with {reduction:.0%} less variance."
    return _replace_outcomes(log, log.outcomes - slope * covariate), note


def _check_covariate_balance(log: Log) -> Check:
    tally = accumulate_log(_replace_outcomes(log, _centre_covariate(log)))
    report = tally.report(level=1 - COVARIATE_ALPHA, fixed_horizon=True, checks=[])
    lifts = report.lifts.values()
    p_value = min([1.0, *(lift.p_value * len(lifts) for lift in lifts)])
    if all(lift.status == "inconclusive" for lift in lifts):
        text = f"The covariate is balanced between the arms ({format_p_value(p_value)})."
        return Check("covariate_imbalance", True, p_value, text)
    text = (
        f"The covariate differs between the arms ({format_p_value(p_value)}): it must be "
        "measured before assignment, and assignment must be random."
    )
    return Check("covariate_imbalance", False, p_value, text, blocking=True)


def _centre_covariate(log: Log) -> np.ndarray:
    """Return the covariate minus its mean, and 0 where it is missing."""
    assert log.covariate is not None
    is_known = ~np.isnan(log.covariate)
    mean = log.covariate[is_known].mean() if is_known.any() else 0.0
    return np.where(is_known, log.covariate - mean, 0.0)


def _replace_outcomes(log: Log, outcomes: np.ndarray) -> Log:
    bounds = float(outcomes.min()), float(outcomes.max())
    return replace(log, outcomes=outcomes, bounds=bounds, has_known_bounds=False, covariate=None)


def _estimate_present_allocation(log: Log, sums: Sums) -> dict[str, float] | None:
    """Return each arm's fraction of the latest rows, or None for a fixed split."""
    if not (detect_varying_propensity(sums.totals).any() or log.distribution):
        return None
    recent = log.take(slice(-max(int(len(log.played) * RECENT_FRACTION), 1), None))
    fractions = np.bincount(recent.played, minlength=len(log.arms)) / len(recent.played)
    if recent.distribution:
        fractions = np.array([column.mean() for column in recent.distribution])
    return dict(zip(log.arms, fractions.tolist(), strict=True))


def _accumulate_aggregates(data: Aggregates) -> tuple[ArmTally, list[str]]:
    """Sum the strata, unless a split that changes between them would bias the sums."""
    is_binary = data.successes is not None
    summed, stratified = (ArmTally((0, 1) if is_binary else None, losses=data.losses) for _ in "12")
    summed.add_aggregates(data.arms, data.counts, data.means, None if is_binary else data.variances)
    if data.stratum_counts is None or data.stratum_means is None or data.stratum_variances is None:
        return summed, []
    sizes = data.stratum_counts.sum(axis=1)
    pooled_means = (data.stratum_counts * data.stratum_means).sum(axis=1) / np.maximum(sizes, 1)
    bias = pooled_means @ data.stratum_counts / np.maximum(data.counts, 1)
    variances = np.sort(data.variances / np.maximum(data.counts, 1))
    if np.ptp(bias[data.counts > 0]) <= MAX_CONFOUNDING * np.sqrt(variances[:2].sum()):
        return summed, []
    for counts, means, variances in zip(
        data.stratum_counts, data.stratum_means, data.stratum_variances, strict=True
    ):
        stratified.add_aggregates(data.arms, counts, means, None if is_binary else variances)
    note = (
        f"The split changes with {data.stratum_name!r}, which would bias plain totals "
        f"(Simpson's paradox), so each arm is weighted to the same mix of {data.stratum_name!r}."
    )
    return stratified, [note]


def _check_allocation(sums: Sums, data: Log | Aggregates, arms: list[str]) -> Check:
    """Check the sample ratio of `arms` and, for an assumed even split, say how to state another."""
    plays, selected = sums.totals[:, PLAYS], np.isin(sums.arms, arms)
    subset = replace(sums, arms=list(compress(sums.arms, selected)), totals=sums.totals[selected])
    check = check_sample_ratio(
        subset, data.allocation[selected] if isinstance(data, Aggregates) else None
    )
    if check.passed or data.allocation is None or data.is_allocation_stated:
        return check
    if isinstance(data, Aggregates):  # ad reports and bandits' totals have no intended split
        text = (
            f"The arms' sizes are uneven ({format_p_value(check.value)}). If an even split was "
            "intended, that is a sample ratio mismatch, and the result may be biased."
        )
        return replace(check, text=text, blocking=False)
    example = ""
    if len(plays) <= MAX_SUGGESTED_ARMS:
        percentages = zip(sums.arms, 100 * plays / plays.sum(), strict=True)
        weights = ",".join(f"{arm}={percentage:.3g}" for arm, percentage in percentages)
        example = f" The observed split is --allocation {shlex.quote(weights)}"
    remedy = f" If an uneven split was intended, state it with {format_option('allocation')}."
    return replace(check, text=check.text + remedy + example)
