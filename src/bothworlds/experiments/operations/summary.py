"""An experiment's state and results as JSON data. The cost does not grow with the log."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from bothworlds.experiments.configuration import SECOND
from bothworlds.experiments.operations.allocation import compute_probabilities, is_contextual
from bothworlds.experiments.operations.analysis import Analysis
from bothworlds.experiments.operations.arms import compute_floor
from bothworlds.experiments.operations.history import read_history
from bothworlds.experiments.operations.maintenance import add_timeline_point
from bothworlds.experiments.operations.results import Results
from bothworlds.experiments.operations.time_series import TimeSeries, read_traffic
from bothworlds.experiments.requests import Mask
from bothworlds.experiments.storage.transaction import Transaction
from bothworlds.schemas import Arm


def get_next_probabilities(
    transaction: Transaction, among: Mask = None, context: Mapping[str, Any] | None = None
) -> dict[Arm, float]:
    """Return each active arm's probability of being in the next decision."""
    configuration, rolled_out_arm = transaction.configuration, transaction.row.rolled_out_arm
    arms = configuration.active_arms
    if rolled_out_arm is not None:
        return {arm: float(name == rolled_out_arm) for name, arm in arms.items()}
    contexts = [context or {}] if is_contextual(transaction) else None
    probabilities = compute_probabilities(transaction, among, contexts)[0][0]
    return dict(
        zip(arms.values(), probabilities[configuration.active_indices].tolist(), strict=True)
    )


def build_summary(transaction: Transaction) -> dict[str, Any]:
    """Describe the experiment. The analysis backlog is added in memory, so this only reads."""
    configuration, row, policy = (
        transaction.configuration,
        transaction.row,
        transaction.bandit.policy,
    )
    settings, names, active_arms = (
        configuration.settings,
        configuration.arm_names,
        configuration.active_arms,
    )
    analysis = Analysis.read_document(transaction)
    analysis.add_backlog(transaction)
    results = Results(transaction, analysis)
    probabilities = {str(arm): value for arm, value in get_next_probabilities(transaction).items()}
    allocation = {arm: value / settings.slate for arm, value in probabilities.items()}
    report = results.build_primary_report(
        allocation=None if is_contextual(transaction) else allocation,
        forecast=row.rolled_out_arm is None,
    )
    if row.analyzed:
        add_timeline_point(transaction, analysis, report)

    def describe_series(series: TimeSeries | None) -> dict[str, Any]:
        series = series or TimeSeries(transaction.now)
        start = transaction.convert_to_unix_time(series.start)
        return {"start": start, "period": series.width / SECOND, "counts": series.name_arms(names)}

    return {
        **row.build_overview(),
        "time": transaction.convert_to_unix_time(transaction.now),
        "arms": list(active_arms.values()),
        "removed_arms": [name for name in names if name not in active_arms],
        "all_arms": list(names),
        "policy": str(policy),
        **settings.model_dump(),
        "floor": compute_floor(settings, policy, len(active_arms)),
        "floor_is_default": settings.floor is None,
        "baseline_arm": results.control,
        "probabilities": probabilities,
        **results.describe_report(report),
        "level": report.level,
        "interval_label": report.interval_label,
        "winner": report.verdict.winner,
        "leader": report.verdict.leader,
        "verdict": report.verdict.text,
        "verdict_status": report.verdict.status,
        "remaining_decisions": report.verdict.remaining_visitors,
        "advice": report.verdict.advice or None,
        "checks": [dataclasses.asdict(check) for check in report.checks + results.list_checks()],
        "metrics": results.describe_metrics(),
        "segments": results.describe_segments(),
        "holdout_result": results.describe_holdout(),
        "traffic": describe_series(read_traffic(transaction)),
        "outcomes": describe_series(analysis.counts)
        | {"totals": describe_series(analysis.totals)["counts"]},
        "timeline": [
            point | {"time": transaction.convert_to_unix_time(point["time"])}
            for point in analysis.timeline
        ],
        "history": read_history(transaction),
    }
