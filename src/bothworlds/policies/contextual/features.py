"""The columns of a regression on contexts, and the running statistics of the features.

Columns form groups that share a prior variance: the intercept, the Fourier features, and each
feature. They are added as feedback arrives, so a decision never changes the model.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import derive, maximum, minimum, truncate
from bothworlds.core.state import Count, Floats, Integers, Option, Setting, compile_for_python
from bothworlds.policies.contextual.encoding import ContextEncoder
from bothworlds.policies.contextual.posterior import (
    MAX_COLUMNS,
    PosteriorState,
    reset_weight,
)
from bothworlds.policies.contextual.validation import MAX_FEATURES, NUMBER

INTERCEPT_GROUP, FOURIER_GROUP, FIRST_FEATURE_GROUP = range(3)
NO_COLUMN = -1
MISSING_HASH = -1.0  # of the indicator of a missing number; other non-level columns have 0

FOURIER_COLUMNS = 32  # they come first, so that they fill whole vectors

MAX_DEVIATION = 30.0  # in spreads, of a value that updates the centre and the spread
SEED_COUNT = 5  # values whose median starts the centre

# A category's first levels get a column at once. Later ones must recur before another level evicts
# them from a small hash table, so the levels of an identifier never do.
IMMEDIATE_LEVELS, MAX_LEVELS = 12, 128
CANDIDATE_SLOTS, MIN_CANDIDATE_COUNT = 256, 3
MIN_IDLE_ROUNDS = 5_000  # before a column can be reused for another level

# The text of a level is saved only if it is too common to identify a visitor.
MIN_COMMON_COUNT, MIN_COMMON_FRACTION = 30, 0.01


class FeatureState(PosteriorState):
    reserved_columns: Count  # for numeric features that have had no feedback yet
    is_nonlinear: Option
    initial_variance: Setting
    is_numeric: Integers

    # For each feature.
    value_counts: Floats
    centres: Floats
    spreads: Floats  # mean absolute deviations
    seed_values: Floats  # the first values, sorted; zero once there are SEED_COUNT

    # For each group. Its columns form a linked list.
    first_columns: Integers
    prior_variances: Floats

    # For each column.
    next_columns: Integers
    level_hashes: Floats
    level_counts: Floats
    last_rounds: Integers  # when the level last had feedback
    prior_means: Floats

    candidate_hashes: Floats
    candidate_counts: Floats
    projections: Floats  # a row of frequencies for each column; row 0 holds the phases

    def allocate_features(self, *, is_nonlinear: bool, variance: float = 1.0) -> None:
        self.allocate_posterior()
        self.is_nonlinear, self.initial_variance = is_nonlinear, variance
        self.is_numeric = np.zeros(MAX_FEATURES, np.int64)
        self.value_counts, self.centres, self.spreads = np.zeros((3, MAX_FEATURES))
        self.seed_values = np.zeros(MAX_FEATURES * SEED_COUNT)
        self.first_columns = np.full(FIRST_FEATURE_GROUP + MAX_FEATURES, NO_COLUMN)
        self.prior_variances = np.full(FIRST_FEATURE_GROUP + MAX_FEATURES, variance)
        self.next_columns, self.last_rounds = np.zeros((2, MAX_COLUMNS), np.int64)
        self.level_hashes, self.level_counts, self.prior_means = np.zeros((3, MAX_COLUMNS))
        self.candidate_hashes, self.candidate_counts = np.zeros((2, CANDIDATE_SLOTS))
        self.projections = _create_projections()
        compile_for_python(add_initial_columns)(self.address)

    def set_features(self, types: Mapping[str, str], arms: tuple[Any, ...]) -> None:
        """Reserve columns for the numeric features."""
        is_numeric = [found == NUMBER for found in types.values()]
        is_new = np.array(is_numeric, bool) & (self.value_counts[: len(is_numeric)] == 0)
        reserved = int(is_new.sum()) * (1 + self.is_nonlinear)
        if self.used_columns + reserved > self.column_capacity:
            raise ValueError(
                f"too many features: {self.arms:,} arms allow {self.column_capacity} model "
                f"columns, and these features need {self.used_columns + reserved}"
            )
        self.feature_count, self.reserved_columns = len(is_numeric), reserved
        self.is_numeric[: len(is_numeric)] = is_numeric

    def get_arrays(self) -> dict[str, np.ndarray]:
        lengths = {
            "value_counts centres spreads": self.feature_count,
            "seed_values": self.feature_count * SEED_COUNT,
            "first_columns prior_variances": FIRST_FEATURE_GROUP + self.feature_count,
            "next_columns level_hashes level_counts last_rounds prior_means": self.used_columns,
            "candidate_hashes candidate_counts": CANDIDATE_SLOTS,
        }
        arrays = {
            n: getattr(self, n)[:size] for names, size in lengths.items() for n in names.split()
        }
        return super().get_arrays() | arrays

    def restore(self, saved: Mapping[str, Any]) -> None:
        super().restore(saved)
        arrays = self.get_arrays()
        links = np.concatenate([arrays["first_columns"], arrays["next_columns"]])
        if not np.array_equal(np.sort(links[links != NO_COLUMN]), np.arange(self.used_columns)):
            raise ValueError("its model's columns are corrupt")

    def initialize_weights(self, arm: int) -> None:
        """Give an added arm the prior."""
        compile_for_python(reset_arm)(self.address, arm)

    def clear_arrays(self) -> None:
        super().clear_arrays()
        self.first_columns.fill(NO_COLUMN)
        self.prior_variances.fill(self.initial_variance)

    def list_common_levels(self, encoder: ContextEncoder) -> list[tuple[str, Any]]:
        min_count = max(MIN_COMMON_COUNT, MIN_COMMON_FRACTION * self.rounds)
        return [
            (name, level)
            for name in encoder.types
            for level, count in self.count_levels(encoder, name).items()
            if count >= min_count
        ]

    def count_levels(self, encoder: ContextEncoder, name: str) -> dict[Any, float]:
        """Return the feedback count of each level that has a column and whose text is known."""
        feature = encoder.indices[name]
        levels = {value: level for level, value in encoder.hashes[feature].items()}
        columns = self.list_columns(FIRST_FEATURE_GROUP + feature) if levels else []
        pairs = zip(
            self.level_hashes[columns].tolist(), self.level_counts[columns].tolist(), strict=True
        )
        return {levels[value]: count for value, count in pairs if value in levels}

    def list_columns(self, group: int) -> list[int]:
        columns, column = [], self.first_columns.item(group)
        while column != NO_COLUMN:
            columns.append(column)
            column = self.next_columns.item(column)
        return columns


@functools.cache
def _create_projections() -> np.ndarray:
    """Return random phases and frequencies, in turns. Saved weights depend on these values."""
    bits = derive(0, np.arange((MAX_COLUMNS + 1) * FOURIER_COLUMNS)).view(np.uint64)
    variates = ((bits >> 12) + 0.5).reshape(-1, FOURIER_COLUMNS) / 2**52
    radii, angles = np.sqrt(-2 * np.log(variates[1:])), math.tau * variates[1:, ::-1]
    return np.vstack([variates[0], radii * np.cos(angles) / math.tau]).ravel()


@kernel
def add_initial_columns(state: FeatureState) -> None:
    for _ in range(FOURIER_COLUMNS if state.is_nonlinear else 0):
        add_column(state, FOURIER_GROUP)
    add_column(state, INTERCEPT_GROUP)


@kernel
def add_column(state: FeatureState, group: int) -> int:
    """Append a column, and link it after the group's first."""
    column, first = state.used_columns, state.first_columns[group]
    state.used_columns += 1
    if first == NO_COLUMN:
        state.first_columns[group], state.next_columns[column] = column, NO_COLUMN
    else:
        state.next_columns[column], state.next_columns[first] = state.next_columns[first], column
    reset_column(state, group, column)
    return column


@kernel
def reset_column(state: FeatureState, group: int, column: int) -> None:
    state.level_hashes[column] = state.level_counts[column] = state.prior_means[column] = 0.0
    for arm in range(state.arms):
        reset_weight(state, arm, column, 0.0, state.prior_variances[group])


@kernel
def reset_arm(state: FeatureState, arm: int) -> None:
    for group in range(FIRST_FEATURE_GROUP + state.feature_count):
        column = state.first_columns[group]
        while column != NO_COLUMN:
            reset_weight(
                state, arm, column, state.prior_means[column], state.prior_variances[group]
            )
            column = state.next_columns[column]


@kernel
def find_level(state: FeatureState, group: int, level_hash: float) -> int:
    column = state.first_columns[group]
    while column != NO_COLUMN and state.level_hashes[column] != level_hash:
        column = state.next_columns[column]
    return column


@kernel
def record_level(state: FeatureState, group: int, level_hash: float) -> None:
    column = find_level(state, group, level_hash)
    if column == NO_COLUMN:
        column = allocate_level(state, group, level_hash)
    if column != NO_COLUMN:
        state.level_hashes[column], state.last_rounds[column] = level_hash, state.rounds
        state.level_counts[column] += 1.0


@kernel
def allocate_level(state: FeatureState, group: int, level_hash: float) -> int:
    """Return a new or reused column for a level, or NO_COLUMN."""
    level_count, oldest, column = 0, NO_COLUMN, state.first_columns[group]
    while column != NO_COLUMN:
        is_level = state.level_hashes[column] > 0.0
        if is_level and (
            oldest == NO_COLUMN or state.last_rounds[column] < state.last_rounds[oldest]
        ):
            oldest = column
        level_count, column = level_count + 1, state.next_columns[column]
    if level_count >= IMMEDIATE_LEVELS:
        slot = (truncate(level_hash) + group) % CANDIDATE_SLOTS
        if state.candidate_hashes[slot] != level_hash:
            state.candidate_hashes[slot], state.candidate_counts[slot] = level_hash, 0.0
        state.candidate_counts[slot] += 1.0
        if state.candidate_counts[slot] < MIN_CANDIDATE_COUNT:
            return NO_COLUMN
        if state.rounds - state.last_rounds[oldest] > MIN_IDLE_ROUNDS:
            reset_column(state, group, oldest)
            return oldest
    has_room = state.used_columns + state.reserved_columns < state.column_capacity
    return add_column(state, group) if has_room and level_count < MAX_LEVELS else NO_COLUMN


@kernel
def record_number(state: FeatureState, feature: int, value: float) -> None:
    count = state.value_counts[feature] = state.value_counts[feature] + 1.0
    if count == 1.0:
        for _ in range(1 + state.is_nonlinear):
            add_column(state, FIRST_FEATURE_GROUP + feature)
            state.reserved_columns -= 1
    if count <= SEED_COUNT:
        seed_statistics(state, feature, value, int(count))
        return
    deviation, spread = value - state.centres[feature], state.spreads[feature]
    if spread > 0.0:  # so that one outlier cannot flatten the feature
        deviation = minimum(maximum(deviation, -MAX_DEVIATION * spread), MAX_DEVIATION * spread)
    state.centres[feature] += deviation / count
    state.spreads[feature] += (abs(deviation) - spread) / count


@kernel
def seed_statistics(state: FeatureState, feature: int, value: float, count: int) -> None:
    """Estimate the centre and the spread from the first values, without their extremes."""
    values, start = state.seed_values, feature * SEED_COUNT
    index, last = start + count - 1, start + count - 1
    while index > start and values[index - 1] > value:
        values[index], index = values[index - 1], index - 1
    values[index] = value
    state.centres[feature] = values[start + count // 2]
    inner_range = values[last - 1] - values[start + 1] if count > 3 else 0.0
    state.spreads[feature] = (
        inner_range if inner_range > 0.0 else (values[last] - values[start]) / count
    )
    if count == SEED_COUNT:
        for index in range(start, last + 1):
            values[index] = 0.0


@kernel
def record_context(state: FeatureState) -> None:
    """Update the features' statistics, and add the columns that the current context needs."""
    for feature in range(state.feature_count):
        value = state.row[feature]
        if value == value and state.is_numeric[feature]:
            record_number(state, feature, value)
        elif value == value or (state.is_nonlinear and state.value_counts[feature] > 0.0):
            record_level(
                state, FIRST_FEATURE_GROUP + feature, value if value == value else MISSING_HASH
            )
