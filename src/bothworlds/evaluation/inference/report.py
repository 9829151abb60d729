"""The analysis of one outcome in one experiment: means, lifts, checks and the verdict."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from bothworlds.evaluation.inference.boundary import compute_critical_value
from bothworlds.evaluation.inference.checks import Check
from bothworlds.evaluation.inference.formatting import format_report
from bothworlds.evaluation.inference.lifts import Interval, Lift, compute_lifts
from bothworlds.evaluation.inference.likelihood import fit_likelihood
from bothworlds.evaluation.inference.sums import Sums
from bothworlds.evaluation.inference.verdict import AnalysisOptions, Verdict, compute_verdict

SIDES = np.array([-1.0, 1.0])


@dataclass(frozen=True)
class ArmSummary:
    """One arm, in the outcome's units. The means are None until it has been played.

    Attributes:
        arm: The arm's name.
        plays: Its number of rows, or of visitors if they are the unit.
        mean: The mean outcome had all eligible traffic got this arm.
        interval: The confidence sequence of `mean`; `weighted_interval` with `fixed_horizon`.
        observed_mean: The plain mean of its own rows, which adaptive allocation can bias.
        weighted_mean: Equal to `mean`.
        weighted_interval: The confidence interval of `mean` for a single look.
    """

    arm: str
    plays: int
    mean: float | None
    interval: Interval
    observed_mean: float | None
    weighted_mean: float | None
    weighted_interval: Interval


@dataclass(frozen=True)
class ArmReport:
    """The analysis of one outcome. `str()` gives the printed report.

    Attributes:
        arms: A summary of each arm.
        lifts: Each other arm's lift over `control`, by name.
        verdict: Whether a best arm is established.
        checks: The data checks.
        control: The control's name, or None if there are no arms.
        binary: Whether the means are conversion rates.
        level: The confidence level, before any correction for segments.
        fixed_horizon: Whether the intervals are for a single look.
        interval_label: What `mean` and `interval` refer to.
        weighted_label: What `weighted_interval` refers to.
    """

    arms: list[ArmSummary]
    lifts: dict[str, Lift]
    verdict: Verdict
    checks: list[Check]
    control: str | None
    binary: bool
    level: float
    fixed_horizon: bool
    interval_label: str
    weighted_label: str = "The weighted interval is for a single look at a fixed sample size."

    def to_dict(self) -> dict[str, Any]:
        """Return every field as JSON data, with None instead of an infinite interval.

        Returns:
            A dictionary with the attributes as keys.

        Examples:
            >>> from bothworlds.evaluation import ArmTally
            >>> ArmTally(bounds=None).report(["a", "b"]).to_dict()["lifts"]["b"]["interval"] is None
            True
        """
        return asdict(self, dict_factory=build_json_object)

    def __str__(self) -> str:
        return format_report(self)


def build_json_object(items: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """Return a dictionary in which infinite intervals, which JSON lacks, are None."""
    return {
        key: None if isinstance(value, tuple) and not all(map(math.isfinite, value)) else value
        for key, value in items
    }


def build_report(sums: Sums, options: AnalysisOptions, checks: Sequence[Check]) -> ArmReport:
    """Analyse every arm of `sums`."""
    control, lifts = options.control, {}
    if control is not None:
        lifts = compute_lifts(sums, control, options.alpha, options.fixed_horizon)
    interval_type = "confidence intervals, valid for one look"
    if not options.fixed_horizon:
        interval_type = "confidence sequences, valid at every look"
    summaries = summarise_arms(sums, options.alpha, options.fixed_horizon) if sums.arms else []
    return ArmReport(
        [summaries[arm] for arm in dict.fromkeys([*options.among, *range(len(summaries))])],
        lifts,
        compute_verdict(sums, options, checks),
        list(checks),
        None if control is None else sums.arms[control],
        sums.is_proportion,
        options.level,
        options.fixed_horizon,
        "A mean is the outcome had all eligible traffic got that arm. "
        f"{'Lower is better. ' * sums.losses}"
        + "A lift is over the traffic for which both arms were eligible. " * bool(sums.overlaps)
        + f"Intervals are {(1 - options.alpha) * 100:.4g}% {interval_type}.",
    )


def summarise_arms(sums: Sums, alpha: float, fixed_horizon: bool) -> list[ArmSummary]:
    """Return each arm's mean and intervals."""
    likelihood = fit_likelihood(sums, sums.totals[None])
    fixed = sequential = likelihood.compute_limits(-NormalDist().inv_cdf(alpha / 2), SIDES)[0]
    if not fixed_horizon:
        critical_value = compute_critical_value(likelihood.information, alpha)
        sequential = likelihood.compute_limits(critical_value, SIDES)[0]
    moments = likelihood.moments
    columns = moments.plays[0], moments.mean[0], moments.observed_mean[0], sequential, fixed
    summaries = []
    for arm, plays, mean, observed_mean, interval, fixed_interval in zip(
        sums.arms, *(column.tolist() for column in columns), strict=True
    ):
        if not plays:
            mean = observed_mean = None
        summaries.append(
            ArmSummary(
                arm, int(plays), mean, tuple(interval), observed_mean, mean, tuple(fixed_interval)
            )
        )
    return summaries
