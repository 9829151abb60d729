"""The sufficient statistics of settled decisions. Their size does not grow with the log."""

from collections import Counter, defaultdict
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, PlainSerializer, PlainValidator

from bothworlds.evaluation import ArmTally
from bothworlds.experiments.operations.decision_range import DecisionRange, get_max_length
from bothworlds.experiments.operations.time_series import TimeSeries
from bothworlds.experiments.requests import PRIMARY_METRIC
from bothworlds.experiments.storage.records import dump_json
from bothworlds.experiments.storage.transaction import Transaction
from bothworlds.schemas import Settings

# Without segment_by, a feature is reported until it has more than MAX_AUTOMATIC_LEVELS values.
MAX_AUTOMATIC_FEATURES, MAX_AUTOMATIC_LEVELS, MAX_IGNORED_FEATURES = 5, 12, 50
MAX_LEVELS, OTHER_LEVEL = 30, "(other)"
HOLDOUT_GROUPS = ["holdout", "policy"]

Tally = Annotated[ArmTally, PlainValidator(ArmTally.from_dict), PlainSerializer(ArmTally.to_dict)]


def format_level(value: Any) -> str:
    return value if isinstance(value, str) else dump_json(value)


class Analysis(BaseModel):
    """The "analysis" document, which covers the first `row.analyzed` decisions."""

    metrics: dict[str, Tally] = {}
    segments: dict[str, dict[str, Tally]] = {}  # the primary metric, by feature and level
    ignored_features: list[str] = []
    anonymized_counts: dict[str, Counter[str]] = {}  # decisions, by feature and level
    holdout: Tally | None = None
    holdout_start: int = 0  # the index of the first decision with the current baseline
    counts: TimeSeries | None = None
    totals: TimeSeries | None = None
    last_time: int = 0  # of the latest decision
    timeline: list[dict[str, Any]] = []

    @classmethod
    def read_document(cls, transaction: Transaction) -> Self:
        analysis = cls.model_validate_json(transaction.read_document("analysis", "{}"))
        analysis.metrics.setdefault(
            PRIMARY_METRIC, _create_tally(transaction.configuration.settings)
        )
        return analysis

    def add_backlog(self, transaction: Transaction, latest: DecisionRange | None = None) -> None:
        """Add one range of settled decisions. `latest` saves a query if it is the next one."""
        row = transaction.row
        if latest is None or latest.start != row.analyzed:
            stop = min(row.settled, row.analyzed + get_max_length(transaction.configuration))
            if stop == row.analyzed:
                return
            latest = DecisionRange(transaction, row.analyzed, stop)
        outcomes = latest.compute_outcomes()
        _add_rows(self.metrics[PRIMARY_METRIC], latest, outcomes, slice(None))
        for metric in latest.configuration.metrics.keys() - {PRIMARY_METRIC}:
            values = latest.compute_outcomes(metric)
            tally = self.metrics.setdefault(metric, ArmTally(None, latest.slate))
            _add_rows(tally, latest, values, ~np.isnan(values))
        self._add_segments(latest, outcomes)
        self._add_holdout(latest, outcomes)
        self._add_time_series(latest, outcomes)
        row.analyzed, self.last_time = latest.stop, latest.times.item(-1)

    def _add_segments(self, decisions: DecisionRange, outcomes: np.ndarray) -> None:
        settings = decisions.configuration.settings
        rows: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, context in enumerate(decisions.contexts):
            for feature, value in context.items() if context else ():
                if settings.segment_by is None:
                    is_segment = isinstance(value, str | bool)
                else:
                    is_segment = value is not None and feature in settings.segment_by
                if is_segment:
                    rows[feature][format_level(value)].append(index)
        for feature, levels in rows.items():
            if settings.segment_by is None and not self._select_feature(feature, set(levels)):
                continue
            tallies = self.segments.setdefault(feature, {})
            for level in sorted(levels, key=lambda level: -len(levels[level])):
                if level in tallies or len(tallies) < MAX_LEVELS:
                    tally = tallies.setdefault(level, _create_tally(settings))
                    _add_rows(tally, decisions, outcomes, levels.pop(level))
            if other_rows := [index for indices in levels.values() for index in indices]:
                tally = tallies.setdefault(OTHER_LEVEL, _create_tally(settings))
                _add_rows(tally, decisions, outcomes, other_rows)

    def _select_feature(self, feature: str, levels: set[str]) -> bool:
        """Return whether to report a feature that `segment_by` does not name."""
        is_full = len(self.segments) >= MAX_AUTOMATIC_FEATURES
        is_full |= len(self.ignored_features) >= MAX_IGNORED_FEATURES
        if feature in self.ignored_features or (is_full and feature not in self.segments):
            return False
        if len(levels.union(self.segments.get(feature, ()))) <= MAX_AUTOMATIC_LEVELS:
            return True
        self.ignored_features.append(feature)
        self.segments.pop(feature, None)
        self.anonymized_counts.pop(feature, None)
        return False

    def remove_context(self, context: dict[str, Any], slate: int) -> None:
        """Account for an erased context, and drop each level that no other decision has."""
        for feature in context.keys() & self.segments.keys():
            level, tallies = format_level(context[feature]), self.segments[feature]
            if level in tallies:
                counts = self.anonymized_counts.setdefault(feature, Counter())
                counts[level] += 1
                if counts[level] * slate >= tallies[level].rows:
                    del tallies[level], counts[level]
                if not tallies:
                    del self.segments[feature], self.anonymized_counts[feature]

    def _add_holdout(self, decisions: DecisionRange, outcomes: np.ndarray) -> None:
        fractions = decisions.get_distribution_attribute("holdout")
        if (rows := (fractions > 0) & (decisions.indices >= self.holdout_start)).any():
            matrix = np.column_stack([fractions[rows], 1 - fractions[rows]])
            groups = np.where(decisions.is_holdout[rows], 0, 1)
            propensities = matrix[np.arange(len(groups)), groups]
            self.holdout = self.holdout or _create_tally(decisions.configuration.settings)
            self.holdout.add(HOLDOUT_GROUPS, groups, propensities, outcomes[rows], matrix)

    def _add_time_series(self, decisions: DecisionRange, outcomes: np.ndarray) -> None:
        times, arm_count = decisions.times, len(decisions.configuration.all_arms)
        self.counts = self.counts or TimeSeries(times.item(0))
        self.totals = self.totals or TimeSeries(times.item(0))
        for series, weights in ((self.counts, None), (self.totals, outcomes)):
            series.widen_to_include(times.item(-1))
            periods = (times - series.start) // series.width
            cells, indices = np.unique(
                periods * arm_count + decisions.arm_indices, return_inverse=True
            )
            for cell, total in zip(
                cells.tolist(), np.bincount(indices, weights).tolist(), strict=True
            ):
                series.add_sums(cell // arm_count, {cell % arm_count: total})


def _create_tally(settings: Settings) -> ArmTally:
    return ArmTally(settings.bounds, settings.slate)


def _add_rows(tally: ArmTally, decisions: DecisionRange, outcomes: np.ndarray, rows: Any) -> None:
    columns = decisions.arm_indices, decisions.propensities, outcomes, decisions.distribution_matrix
    tally.add(decisions.configuration.arm_names, *(column[rows] for column in columns))
