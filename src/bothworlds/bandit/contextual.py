"""The state of a live bandit whose policy is contextual."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, Self, cast

import numpy as np

from bothworlds.bandit.arms import Arms
from bothworlds.bandit.decisions import Decision, DecisionColumns, Distribution
from bothworlds.bandit.state import BanditState, apply_feedback
from bothworlds.core.compilation import kernel
from bothworlds.core.state import Floats, Integers, Snapshot, compile_for_python
from bothworlds.policies.base import Policy
from bothworlds.policies.contextual.base import ContextualState, load_row
from bothworlds.policies.contextual.encoding import ContextEncoder
from bothworlds.policies.contextual.table import ContextTable, read_contexts
from bothworlds.policies.contextual.validation import validate_context
from bothworlds.policies.runner import PolicyRunner, refresh_distribution

CHUNK_ROWS = 2_048  # contexts that are encoded and passed to a kernel at once
MAX_BATCH_CELLS = 10**8  # decisions x arms


class ContextualBanditState(BanditState):
    def __init__(self, arms: Arms, policy: Policy, floor: float, slate: int) -> None:
        super().__init__(arms, policy, floor, slate)
        self.model = cast(Any, self.policy)
        self.encoder, self._row = ContextEncoder(), self.model.row.data
        self._loaded_context: Any = None  # the dict that `_row` encodes

    def load_context(self, context: Any) -> dict[str, Any]:
        """Make `context` the current one, and return a validated copy of it."""
        self._loaded_context = None
        copy = context.copy() if type(context) is dict else None
        if copy is None or not self.encoder.try_encode(copy, self._row):
            copy = validate_context({} if context is None else context)
            if not self.encoder.try_encode(copy, self._row):
                self._load_new_context(copy)
        if self.model.has_row_checks:
            self.model.check_rows(self.model.row[None], self.encoder)
        self._loaded_context = copy
        return copy

    def _load_new_context(self, context: dict[str, Any]) -> None:
        """Encode a valid context that has an unknown feature or an uncached level."""
        if not self.encoder.cache_levels(context):
            self.register_features(read_contexts([context]))
            self.encoder.cache_levels(context)
        known = {name: value for name, value in context.items() if value is not None}
        self.encoder.try_encode(known, self._row)

    def register_features(self, table: ContextTable) -> bool:
        """Validate `table` against the known features, and return whether it added any."""
        previous, encoder = self.encoder, self.encoder.extend_features(table)
        try:
            if encoder is not previous:
                self._set_encoder(encoder)
            if self.model.has_row_checks:
                self.model.check_rows(encoder.encode_table(table), encoder)
        except BaseException:
            self._set_encoder(previous)
            raise
        return encoder is not previous

    def _set_encoder(self, encoder: ContextEncoder) -> None:
        self.model.set_features(encoder.types, self.arm_names.names)
        self.encoder, self._loaded_context = encoder, None

    @contextlib.contextmanager
    def discard_changes(self) -> Iterator[None]:
        """Undo the effects of registering features and of solving, when the block ends."""
        snapshot, encoder = super().take_snapshot(), self.encoder
        try:
            yield
        finally:
            super().restore_snapshot(snapshot)
            if self.encoder is not encoder:
                self._set_encoder(encoder)

    def peek_distribution(self) -> np.ndarray:
        return self.peek_distributions(None, None)[0]

    def peek_distributions(self, contexts: Any, eligible: list[int] | None) -> np.ndarray:
        with self.discard_changes():
            if contexts is not None and not isinstance(contexts, Mapping):
                return self.solve_contexts(contexts, None, eligible)[0]
            self.load_context(contexts)
            if eligible is None:
                return self.compute_distribution()[None].copy()
            return super().peek_distributions(None, eligible)

    def solve_contexts(
        self, contexts: Any, count: int | None, eligible: list[int] | None
    ) -> tuple[np.ndarray, ContextTable]:
        """Return the distribution for each context, and the validated contexts."""
        if (count or 0) * self.arms > MAX_BATCH_CELLS:
            raise ValueError(
                f"count must be at most {MAX_BATCH_CELLS // self.arms:,} with {self.arms:,} arms"
            )
        self.register_features(table := read_contexts(contexts, count))
        runner = self if eligible is None else self.masked_solver.load_subset(self, eligible)
        distributions = np.zeros((len(table), self.arms))
        for chunk, rows in self._encode_chunks(table):
            distributions[chunk, eligible or slice(None)] = solve_rows(runner, rows)
        return distributions, table

    def _encode_chunks(self, table: ContextTable) -> Iterator[tuple[slice, np.ndarray]]:
        self._loaded_context = None
        for start in range(0, len(table), CHUNK_ROWS):
            chunk = slice(start, start + CHUNK_ROWS)
            yield chunk, self.encoder.encode_table(table[chunk])

    def load_decision(self, decision: Decision, arm: int) -> bool:
        if decision.context is None or decision.context is not self._loaded_context:
            self.load_context(decision.context)
        return False

    def load_distribution(self, distribution: Distribution, arm_indices: Any) -> bool:
        return False  # no contextual policy needs it

    def learn_columns(self, columns: DecisionColumns) -> None:
        self.register_features(table := read_contexts(columns.contexts, len(columns.serials)))
        self.compile_learn(self.definition)
        apply_rows = compile_for_python(apply_feedback_rows, nogil=True)
        for chunk, rows in self._encode_chunks(table):
            arrays = (array[chunk] for array in columns[:4])
            apply_rows(self.address, self.model.address, rows.ravel(), rows.shape[1], *arrays)

    def take_snapshot(self) -> Any:
        arrays = [(array, array.copy()) for array in self.model.get_arrays().values()]
        return super().take_snapshot() + arrays, self.encoder

    def restore_snapshot(self, snapshot: tuple[Snapshot, ContextEncoder]) -> None:  # type: ignore[override]
        self.model.clear_arrays()
        super().restore_snapshot(snapshot[0])
        self._set_encoder(snapshot[1])

    def serialize(self) -> dict[str, Any]:
        levels = self.model.list_common_levels(self.encoder)
        return super().serialize() | {"features": self.encoder.types, "levels": levels}

    def restore_run(self, runner_fields: Any, policy_fields: Any) -> None:
        self._set_encoder(ContextEncoder(runner_fields["features"]))
        for name, level in runner_fields["levels"]:
            self.encoder.cache_levels(validate_context({name: level}))
        super().restore_run(runner_fields, policy_fields)

    def _copy_with_arms(
        self, arms: Arms, kept_arms: np.ndarray, policy_fields: tuple[str, ...] | None = None
    ) -> Self:
        state = type(self)(arms, self.definition, self.floor, 1)
        state._set_encoder(self.encoder)
        self._copy_learned_to(state, kept_arms, policy_fields)
        state._set_encoder(self.encoder)  # checks that the larger model fits
        return state


def solve_rows(runner: PolicyRunner, rows: np.ndarray, *, predictions: bool = False) -> np.ndarray:
    """Return each arm's probability, or its predicted reward, for each encoded context."""
    output = np.empty((len(rows), runner.arms))
    solve = compile_for_python(_solve_rows, nogil=True)
    addresses = runner.address, runner.policy.address
    solve(*addresses, rows.ravel(), rows.shape[1], output.ravel(), predictions)
    return output


@kernel
def _solve_rows(
    runner: PolicyRunner,
    model: ContextualState,
    rows: Floats,
    row_length: int,
    output: Floats,
    predictions: bool,
) -> None:
    for index in range(len(output) // runner.arms):
        load_row(model, rows, index, row_length)
        runner.solved = 0
        distribution = refresh_distribution(runner)
        for arm in range(runner.arms):
            output[index * runner.arms + arm] = (
                model.prediction[arm] if predictions else distribution[arm]
            )


@kernel
def apply_feedback_rows(
    state: BanditState,
    model: ContextualState,
    rows: Floats,
    row_length: int,
    arms: Integers,
    probabilities: Floats,
    serials: Integers,
    losses: Floats,
) -> None:
    for index in range(len(arms)):
        load_row(model, rows, index, row_length)
        apply_feedback(
            state, serials[index], arms[index], losses[index], probabilities[index], 0, False
        )
