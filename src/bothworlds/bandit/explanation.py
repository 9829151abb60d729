"""What a contextual bandit has learned: the importance of each feature, and each segment's arm."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bothworlds.bandit.contextual import ContextualBanditState, solve_rows
from bothworlds.core.text import format_number, format_table, truncate_name
from bothworlds.policies.contextual.features import FeatureState
from bothworlds.policies.contextual.table import Column, ContextTable, read_contexts
from bothworlds.policies.contextual.validation import NUMBER

SAMPLE_SIZE = 2_000
MAX_SEGMENTS = 20  # of each feature
MAX_PRINTED_FEATURES = 3  # whose segments are printed
QUANTILES = (0.25, 0.5, 0.75)


class FeatureImportance(NamedTuple):
    """How much the choice of arm gains from one feature.

    Attributes:
        feature: The feature's name.
        importance: The predicted outcome per decision, in the user's units, that choosing would
            lose if the feature's values were shuffled. A feature that moves all arms alike has 0.
    """

    feature: str
    importance: float


class Segment(NamedTuple):
    """The decisions for one level or quartile of one feature.

    Attributes:
        feature: The feature's name.
        segment: The level, a numeric range as text, or None for a missing value.
        fraction: The segment's fraction of the contexts.
        arm: The arm that the segment gets most often.
        probability: That arm's mean probability in the segment.
    """

    feature: str
    segment: Any
    fraction: float
    arm: Any
    probability: float


class Explanation(NamedTuple):
    """The result of `Bandit.explain_model`. It describes the model; it is not a hypothesis test.

    Attributes:
        features: The features, from the most important to the least.
        segments: Their segments, in the same order.
    """

    features: list[FeatureImportance]
    segments: list[Segment]

    def __repr__(self) -> str:
        features = [[truncate_name(name), format_number(value)] for name, value in self.features]
        printed = [row.feature for row in self.features[:MAX_PRINTED_FEATURES]]
        segments = [
            [
                truncate_name(name),
                truncate_name(str(label)),
                f"{fraction:.0%}",
                truncate_name(str(arm)),
                f"{p:.0%}",
            ]
            for name, label, fraction, arm, p in self.segments
            if name in printed
        ]
        tables = (FeatureImportance._fields, features), (Segment._fields, segments)
        return "\n\n".join(format_table(*table) for table in tables)


def explain_model(state: ContextualBanditState, contexts: Any, span: float) -> Explanation:
    """Compute permutation importances and segments. `span` is the width of the user's bounds."""
    if not isinstance(state.model, FeatureState):
        raise ValueError(f"{state.definition} has no model of the outcomes to explain")
    generator = np.random.default_rng(0)
    table = _sample_contexts(state, generator) if contexts is None else read_contexts(contexts)
    if not len(table):
        raise ValueError("contexts must have at least one row")
    table = table[generator.permutation(len(table))[:SAMPLE_SIZE]]
    with state.discard_changes():
        distributions, rows = (
            state.solve_contexts(table, None, None)[0],
            state.encoder.encode_table(table),
        )
        predictions, features = solve_rows(state, rows, predictions=True), []
        for name in filter(state.encoder.indices.__contains__, table.columns):
            shuffled, index = rows.copy(), state.encoder.indices[name]
            shuffled[:, index] = np.roll(rows[:, index], 1)
            arms = solve_rows(state, shuffled, predictions=True).argmax(axis=1)
            gaps = predictions.max(axis=1) - predictions[np.arange(len(rows)), arms]
            features.append(FeatureImportance(name, span * float(gaps.mean())))
    features.sort(key=lambda row: -row.importance)
    segments = []
    for name, _ in features:
        for label, is_member in _split_column(table.columns[name]):
            if is_member.any():
                means = distributions[is_member].mean(axis=0)
                arm = state.arm_names.names[means.argmax()]
                segments.append(
                    Segment(name, label, float(is_member.mean()), arm, float(means.max()))
                )
    return Explanation(features, segments)


def _sample_contexts(state: ContextualBanditState, generator: np.random.Generator) -> ContextTable:
    """Sample independent features: normal numbers, and levels at their learned frequencies."""
    model, columns = state.model, {}
    for index, (name, feature_type) in enumerate(state.encoder.types.items()):
        if feature_type == NUMBER:
            deviation = model.spreads[index] * np.sqrt(np.pi / 2)
            columns[name] = Column(generator.normal(model.centres[index], deviation, SAMPLE_SIZE))
        elif counts := model.count_levels(state.encoder, name):
            weights = np.array(list(counts.values()))
            indices = generator.choice(len(counts), SAMPLE_SIZE, p=weights / weights.sum())
            columns[name] = Column(indices.astype(float), list(counts))
    return ContextTable(columns, SAMPLE_SIZE)


def _split_column(column: Column) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield the label and the row mask of each segment."""
    values, levels = column
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if levels is None and len(distinct) > len(QUANTILES) + 1:
        edges = [-np.inf, *np.unique(np.nanquantile(values, QUANTILES)), np.inf]
        for low, high in itertools.pairwise(edges):
            yield (
                f"({format_number(low)}, {format_number(high)}]",
                (low < values) & (values <= high),
            )
    else:
        common = distinct[np.argsort(-counts, kind="stable")[:MAX_SEGMENTS]].tolist()
        labels = common if levels is None else [levels[int(value)] for value in common]
        for label, value in sorted(zip(labels, common, strict=True)):
            yield label, values == value
    yield None, np.isnan(values)
