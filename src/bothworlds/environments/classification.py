"""A labelled table as a contextual bandit problem."""

from typing import Any

import numpy as np

from bothworlds.core.arm_names import validate_arm_names
from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import any_lane, derive, where
from bothworlds.core.state import Count, Index, Integers, Option, Real
from bothworlds.core.text import format_names
from bothworlds.environments.base import Dynamics
from bothworlds.environments.contextual import ContextRowState, ContextualEnvironment
from bothworlds.policies.contextual.base import MAX_ARMS
from bothworlds.policies.contextual.table import ContextTable, read_contexts

FEISTEL_ROUNDS = 6


class ClassificationState(ContextRowState):
    labels: Integers
    half_bits: Option  # of a row index; 0 keeps the rows in order


@kernel
def permute_row(state: Any, round_index: Count) -> Index:
    """Return a round's row in the run's permutation: a Feistel cipher with cycle walking."""
    row, mask = 0 * state.key + round_index, (1 << state.half_bits) - 1
    is_pending = row >= 0
    while state.half_bits > 0 and any_lane(is_pending):
        left, right = row >> state.half_bits, row & mask
        for step in range(FEISTEL_ROUNDS):
            left, right = right, left ^ (derive(derive(state.key, step), right) & mask)
        row = where(is_pending, (left << state.half_bits) | right, row)
        is_pending = row >= state.row_count
    return row


@kernel
def advance_label(state: Any) -> None:
    label = state.labels[permute_row(state, state.round)]
    for arm in range(state.arms):
        state.mean[arm] = where(label == arm, 0.0, 1.0)


@kernel
def get_loss(state: Any, arm: Index) -> Real:
    return state.mean[arm]


class Classification(ContextualEnvironment):
    """A table of features and labels, with an arm for each label and reward 1 for the right one.

    Each run shows each row at most once. Regret is the number of mistakes, so regret divided by
    rounds is the progressive validation loss.

    Args:
        frame: A polars or pandas data frame, or a list of mappings.
        label: The column of labels. All other columns are features.
        shuffle: Whether each run shows the rows in its own random order.

    Raises:
        ValueError: If `label` is not a column, has a missing value or has too many classes, or if
            a feature is invalid.

    Examples:
        >>> import bothworlds as bw
        >>> rows = [{"size": 1, "fruit": "plum"}, {"size": 9, "fruit": "melon"}]
        >>> bw.Classification(rows, label="fruit").arms
        ('melon', 'plum')
    """

    def __init__(self, frame: Any, *, label: str = "label", shuffle: bool = True) -> None:
        table = read_contexts(frame)
        columns = dict(table.columns)
        if label not in columns or not len(table):
            raise ValueError(
                f"label {label!r} must be a column with rows; "
                f"the columns are {format_names(list(columns))}"
            )
        column = columns.pop(label)
        if (is_missing := np.isnan(column.values)).any():
            raise ValueError(
                f"label {label!r} is missing in row {is_missing.argmax():,} (counting from 0)"
            )
        _, first_rows, indices = np.unique(column.values, return_index=True, return_inverse=True)
        if len(first_rows) > MAX_ARMS:
            raise ValueError(
                f"label {label!r} has {len(first_rows):,} classes; the limit is {MAX_ARMS:,}"
            )
        names = [column.get_value(row) for row in first_rows]
        names = [int(name) if type(name) is float and name.is_integer() else name for name in names]
        self.arms = validate_arm_names(sorted(names))
        self.labels = np.array([self.arms.index(name) for name in names], np.int64)[indices]
        self.contexts, self.rounds, self.shuffle = (
            ContextTable(columns, len(table)),
            len(table),
            bool(shuffle),
        )

    def dynamics(self) -> Dynamics:
        return Dynamics(ClassificationState, get_loss, advance_label)

    def start(self, state: Any, rounds: int) -> None:
        state.labels, state.row_count, state.select_row = self.labels, len(self.labels), permute_row
        state.half_bits = (len(self.labels).bit_length() + 1) // 2 if self.shuffle else 0
