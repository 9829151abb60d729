"""Work that follows settlement: update the analysis, enforce guardrails, and apply retention."""

import dataclasses
from contextlib import suppress
from typing import Any

from bothworlds.evaluation import ArmReport
from bothworlds.evaluation.inference.formatting import select_main_arms
from bothworlds.experiments.configuration import SECOND
from bothworlds.experiments.operations.analysis import Analysis
from bothworlds.experiments.operations.arms import deactivate_arm
from bothworlds.experiments.operations.decision_range import (
    MAX_DECISIONS,
    DecisionRange,
    get_max_length,
)
from bothworlds.experiments.operations.results import Results
from bothworlds.experiments.operations.time_series import MAX_PERIODS
from bothworlds.experiments.storage.transaction import Transaction

# Updates of the analysis are spaced so that they write at most about this much.
ANALYSIS_BYTES_PER_SECOND = 50_000
MAX_TIMELINE_ARMS = 10
MAX_EXPIRY_DELAY = 3600 * SECOND
_TIMELINE_FIELDS = "difference", "interval", "relative", "relative_interval"


def has_analysis_backlog(transaction: Transaction) -> bool:
    """Return whether more settled decisions await analysis than one transaction should read."""
    row = transaction.row
    return row.settled - row.analyzed > get_max_length(transaction.configuration)


def run_maintenance(transaction: Transaction, settled: DecisionRange | None, force: bool) -> None:
    """Do the work that is due. With `force`, analyze settled decisions without waiting."""
    row, now = transaction.row, transaction.now
    if settled is not None:
        row.analysis_due_at = row.analysis_due_at or now + _get_analysis_delay(transaction)
    if row.analysis_due_at is not None and (
        force or row.analysis_due_at <= now or has_analysis_backlog(transaction)
    ):
        update_analysis(transaction, settled)
    if row.expiry_due_at is not None and row.expiry_due_at <= now:
        _delete_expired_decisions(transaction)


def _get_analysis_delay(transaction: Transaction) -> int:
    size = int(transaction.read_document("analysis_size", "0"))
    return max(SECOND, size * SECOND // ANALYSIS_BYTES_PER_SECOND)


def update_analysis(transaction: Transaction, settled: DecisionRange | None = None) -> None:
    """Analyze one range of the backlog, disable harmful arms, and store the winner."""
    row, settings = transaction.row, transaction.configuration.settings
    analysis, previous_count = Analysis.read_document(transaction), row.analyzed
    analysis.add_backlog(transaction, settled)
    row.analysis_due_at = transaction.now if row.analyzed < row.settled else None
    results = Results(transaction, analysis)
    if settings.auto_disable and row.status in ("running", "paused") and results.harmed_metrics:
        for arm, metric in results.harmed_metrics.items():
            with suppress(ValueError):  # it is removed already, or no other arm could be served
                deactivate_arm(transaction, arm, guardrail=metric)
        results = Results(transaction, analysis)
    report = results.build_primary_report()
    if row.rolled_out_arm is None:
        row.winner = report.verdict.winner
    if row.analyzed > previous_count:
        add_timeline_point(transaction, analysis, report)
        write_analysis(transaction, analysis)
        if settings.retention is not None:
            row.expiry_due_at = row.expiry_due_at or transaction.now


def write_analysis(transaction: Transaction, analysis: Analysis) -> None:
    content = analysis.model_dump_json()
    transaction.write_document("analysis", content)
    transaction.write_document("analysis_size", str(len(content)))


def add_timeline_point(transaction: Transaction, analysis: Analysis, report: ArmReport) -> None:
    """Append the current estimates. A full timeline drops the point closest to its neighbours."""
    timeline = analysis.timeline
    if timeline and timeline[-1]["settled"] >= transaction.row.analyzed:
        return
    arms = select_main_arms(report, MAX_TIMELINE_ARMS)
    means = {arm.arm: arm.mean for arm in arms}
    main_lifts = {arm: lift for arm, lift in report.lifts.items() if arm in means}
    lifts = {
        arm: {name: lift[name] for name in _TIMELINE_FIELDS}
        for arm, lift in dataclasses.replace(report, arms=[], lifts=main_lifts)
        .to_dict()["lifts"]
        .items()
    }
    point: dict[str, Any] = {"time": analysis.last_time, "settled": transaction.row.analyzed}
    timeline.append(point | {"control": report.control, "means": means, "lifts": lifts})
    if len(timeline) > MAX_PERIODS:
        gaps = {
            index: [timeline[index + 1][name] - timeline[index - 1][name] for name in point]
            for index in range(1, len(timeline) - 1)
        }
        del timeline[min(gaps, key=gaps.__getitem__)]


def _delete_expired_decisions(transaction: Transaction) -> None:
    """Delete one range of the analyzed decisions that are older than the retention period."""
    row, seconds = transaction.row, transaction.configuration.settings.retention
    row.expiry_due_at = None
    if seconds is None:
        return
    retention, max_count = round(seconds * SECOND), min(MAX_DECISIONS, row.analyzed - row.expired)
    stop, time = transaction.find_first_open(row.expired, max_count, transaction.now - retention)
    transaction.delete_oldest_decisions(stop)
    if time is not None and stop < row.analyzed:
        # Expired decisions wait briefly, so that they are deleted in batches.
        is_expired = time + retention <= transaction.now
        delay = 0 if is_expired else min(retention // 100, MAX_EXPIRY_DELAY)
        row.expiry_due_at = time + retention + delay
