"""Lifts, guardrails, data checks and the verdict of an experiment."""

import dataclasses
from functools import cached_property
from typing import Any

from bothworlds.evaluation import ArmReport, ArmTally, Check, Verdict
from bothworlds.evaluation.inference.lifts import find_control
from bothworlds.experiments.operations.analysis import HOLDOUT_GROUPS, Analysis
from bothworlds.experiments.operations.reward import read_dropped_outcomes
from bothworlds.experiments.requests import PRIMARY_METRIC
from bothworlds.experiments.storage.transaction import Transaction


class Results:
    """Reports on `analysis` under the experiment's current settings."""

    def __init__(self, transaction: Transaction, analysis: Analysis) -> None:
        self._transaction, self._analysis = transaction, analysis
        self._configuration = configuration = transaction.configuration
        self._guardrails, control = (
            configuration.settings.guardrails,
            configuration.settings.control,
        )
        self.control = find_control(configuration.arm_names) if control is None else str(control)

    def _build_report(self, tally: ArmTally, forecast: bool = False, **options: Any) -> ArmReport:
        configuration = self._configuration
        tally.add(configuration.arm_names, [], [], [])  # registers the arms that have no rows
        active_arms = list(configuration.active_arms)
        return tally.report(active_arms, control=self.control, forecast=forecast, **options)

    def _build_metric_report(self, metric: str) -> ArmReport:
        tally = self._analysis.metrics.get(metric) or ArmTally(
            None, self._configuration.settings.slate
        )
        tally.sums.losses = self._guardrails.get(metric) == "minimize"
        comparisons = len(self._guardrails) if metric in self._guardrails else 1
        return self._build_report(tally, comparisons=comparisons, checks=[])

    @cached_property
    def _guardrail_reports(self) -> dict[str, ArmReport]:
        return {metric: self._build_metric_report(metric) for metric in self._guardrails}

    @cached_property
    def harmed_metrics(self) -> dict[str, str]:
        """For each arm that is significantly worse than the control on a guardrail, that metric."""
        return {
            arm: metric
            for metric, report in self._guardrail_reports.items()
            for arm in _list_harmful_arms(report)
        }

    def build_primary_report(self, **options: Any) -> ArmReport:
        """Return the report with the verdict. A winner that was rolled out remains the winner."""
        names, row = self._configuration.arm_names, self._transaction.row
        dropped = read_dropped_outcomes(self._transaction) if row.late or row.conflicts else {}
        report = self._build_report(
            self._analysis.metrics[PRIMARY_METRIC],
            dropped={names[index]: total for index, total in dropped.items()},
            blocked={
                arm: f"it harms the guardrail {metric!r}"
                for arm, metric in self.harmed_metrics.items()
            },
            **options,
        )
        if row.rolled_out_arm is None or row.winner is None:
            return report
        text = (
            f"{row.winner!r} is the established winner, and {row.rolled_out_arm!r} is rolled out."
        )
        verdict = Verdict(row.winner, row.winner, [], text, "winner")
        return dataclasses.replace(report, verdict=verdict)

    def list_checks(self) -> list[Check]:
        row = self._transaction.row
        dropped_count = row.late + row.conflicts
        dropped_text = (
            f"{row.late:,} decisions had a late reward or event, and {row.conflicts:,} reports "
            "conflicted with an earlier one."
        )
        if dropped_count:
            dropped_text += " They are not counted, and block any verdict that they could change."
        if row.conflicts:
            dropped_text += " Report repeated outcomes as events, each with its own event_id."
        reassigned_text = f"{row.reassigned:,} returning keys were moved to another arm."
        if row.reassigned:
            reassigned_text += (
                " Their arm was removed or not in among; each move is a new decision."
            )
        return [
            Check("dropped_rewards", not dropped_count, dropped_count, dropped_text),
            Check("reassigned_keys", not row.reassigned, row.reassigned, reassigned_text),
        ]

    def describe_report(self, report: ArmReport) -> dict[str, Any]:
        """Return the lifts, and the estimates of the active arms in order, then of removed ones."""
        names = dict.fromkeys([*self._configuration.active_arms, *self._configuration.arm_names])
        content, order = report.to_dict(), {name: index for index, name in enumerate(names)}
        estimates = [
            {name: arm[name] for name in ("arm", "plays", "mean", "interval")}
            for arm in sorted(content["arms"], key=lambda arm: order.get(arm["arm"], 0))
        ]
        return {"estimates": estimates, "lifts": content["lifts"], "binary": content["binary"]}

    def describe_metrics(self) -> dict[str, Any]:
        descriptions = {}
        for metric in dict.fromkeys([*self._guardrails, *self._configuration.metrics]):
            if metric in self._guardrails or metric != PRIMARY_METRIC:
                report = self._guardrail_reports.get(metric) or self._build_metric_report(metric)
                descriptions[metric] = self.describe_report(report) | {
                    "guardrail": self._guardrails.get(metric),
                    "harmed_arms": _list_harmful_arms(report) if metric in self._guardrails else [],
                }
        return descriptions

    def describe_segments(self) -> dict[str, Any]:
        """Report each level of each feature, with the error rate divided among all of them."""
        segments, slate = self._analysis.segments, self._configuration.settings.slate
        comparisons = sum(map(len, segments.values()))

        def describe_level(tally: ArmTally) -> dict[str, Any]:
            blocked = dict.fromkeys(self.harmed_metrics, "it harms a guardrail")
            report = self._build_report(tally, comparisons=comparisons, blocked=blocked, checks=[])
            overview = {"decisions": tally.rows // slate, "winner": report.verdict.winner}
            return overview | self.describe_report(report)

        return {
            feature: {level: describe_level(tallies[level]) for level in sorted(tallies)}
            for feature, tallies in segments.items()
        }

    def describe_holdout(self) -> dict[str, Any] | None:
        """Report what the policy earned per decision, relative to the holdout's baseline."""
        if self._analysis.holdout is None:
            return None
        holdout, policy = HOLDOUT_GROUPS
        content = self.describe_report(
            self._analysis.holdout.report(control=holdout, checks=[], forecast=False)
        )
        lift, baseline = content.pop("lifts")[policy], self._configuration.settings.holdout_baseline
        return content | {"baseline": baseline, "lift": lift}


def _list_harmful_arms(report: ArmReport) -> list[str]:
    return [arm for arm, lift in report.lifts.items() if lift.status == "worse"]
