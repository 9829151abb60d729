"""The base classes of contextual policies and their states."""

import base64
import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.state import Floats, Option, Scratch, State
from bothworlds.policies.base import Policy, PolicyState
from bothworlds.policies.contextual.encoding import ContextEncoder
from bothworlds.policies.contextual.validation import MAX_FEATURES

MAX_ARMS = 1_000


class ContextualState(PolicyState):
    """A policy state with an encoded context, and learned arrays outside its memory block."""

    row: Floats  # the current context; see `ContextEncoder`
    feature_count: Option
    arm_index: Scratch  # into the arrays, since a mask renumbers the arms
    prediction: Scratch  # each arm's mean reward in the current context, if there is a model of it

    has_row_checks = False  # whether `check_rows` does anything

    def set_features(self, types: Mapping[str, str], arms: tuple[Any, ...]) -> None:
        """Prepare for rows with these features, or raise ValueError."""
        self.feature_count = len(types)

    def check_rows(self, rows: np.ndarray, encoder: ContextEncoder) -> None:
        """Raise ValueError if the policy cannot use these encoded contexts."""

    def list_common_levels(self, encoder: ContextEncoder) -> list[tuple[str, Any]]:
        """Return the (feature, level) pairs whose text is saved. Other levels are only hashes."""
        return []

    def clear_arrays(self) -> None:
        """Reset the used part of the learned arrays, before a smaller snapshot is restored."""
        for array in self.get_arrays().values():
            array.fill(0)

    def get_arrays(self) -> dict[str, np.ndarray]:
        """Return views of the used part of each learned array. Per-arm arrays are 2-dimensional."""
        raise NotImplementedError

    def serialize(self) -> dict[str, Any]:
        arrays = {
            name: base64.b64encode(array.astype(array.dtype.newbyteorder("<")).tobytes()).decode()
            for name, array in self.get_arrays().items()
        }
        return super().serialize() | arrays

    def restore(self, saved: Mapping[str, Any]) -> None:
        super().restore(saved)
        for name, array in self.get_arrays().items():
            values = np.frombuffer(base64.b64decode(saved[name]), array.dtype.newbyteorder("<"))
            if values.size != array.size or not np.isfinite(values).all():
                raise ValueError(f"{name!r} has the wrong length, or a non-finite value")
            array[...] = values.reshape(array.shape)

    def copy_learned(
        self, source: State, kept_arms: np.ndarray, only: Collection[str] | None = None
    ) -> None:
        assert isinstance(source, ContextualState)
        super().copy_learned(source, kept_arms, only)
        for array, values in zip(
            self.get_arrays().values(), source.get_arrays().values(), strict=True
        ):
            values = values[kept_arms] if values.ndim == 2 else values
            array[: len(values)] = values


@dataclasses.dataclass(frozen=True)
class ContextualPolicy(Policy):
    """The base class of policies whose distribution depends on a context."""

    contextual = moves_with_time = True
    vectorised = False
    fields_kept_without_leader = None

    def start(self, state: Any) -> None:
        if state.arms > MAX_ARMS:
            raise ValueError(f"{self} supports at most {MAX_ARMS:,} arms, not {state.arms:,}")
        state.row, state.arm_index = np.full(MAX_FEATURES, np.nan), np.arange(state.arms)


@kernel
def load_row(state: ContextualState, rows: Floats, index: int, row_length: int) -> None:
    """Make row `index` of the flattened matrix `rows` the current context."""
    for feature in range(row_length):
        state.row[feature] = rows[index * row_length + feature]
