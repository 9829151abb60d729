"""Validating decision records, and learning their outcomes atomically."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from bothworlds.bandit.base import Transaction
from bothworlds.bandit.decisions import (
    Batch,
    Decision,
    DecisionColumns,
    DecisionGroup,
    Distribution,
    check_batch,
)
from bothworlds.bandit.state import MIN_PROBABILITY, BanditState


def read_records(
    state: BanditState, records: Batch | Iterable[Decision], losses: np.ndarray, *, is_own: bool
) -> DecisionColumns:
    """Validate a batch or a list of decisions; with `is_own`, that `state` made them."""
    batch = records if isinstance(records, Batch) else None
    columns, owner_ids = (
        _read_batch(state, batch, losses)
        if batch is not None
        else _read_list(state, records, losses)
    )
    if is_own:
        for owner_id in owner_ids:
            state.bitmap.check_owner(owner_id)
        if batch is None or batch.choices is not state.arm_names:
            is_unknown = (columns.arm_indices < 0) & (columns.serials >= state.last_removal_serial)
            if is_unknown.any():
                serial = columns.serials[is_unknown][0]
                raise ValueError(f"decision {serial} names none of the arms {state.arm_names}")
        state.bitmap.check_pending(columns.serials, state.decisions)
    return columns


def _read_batch(
    state: BanditState, batch: Batch, losses: np.ndarray
) -> tuple[DecisionColumns, Iterable[int]]:
    check_batch(batch)
    check_shape("outcomes", losses, batch.indices.shape)
    arms, contexts = batch.indices.ravel(), batch.contexts
    if batch.choices is not state.arm_names:
        arms = np.array(state.arm_names.find_indices(batch.choices.names, missing_ok=True))[arms]
    probabilities, serials = validate_probabilities(batch.probabilities), batch.serials.ravel()
    arrays = [arms, probabilities, serials, losses.ravel()]
    if (serials[1:] < serials[:-1]).any():
        order = serials.argsort()
        arrays, contexts = [array[order] for array in arrays], contexts and contexts[order]
    group = DecisionGroup(len(arms), batch.feedback_count, batch.distribution)
    return DecisionColumns._make([*arrays, [group], contexts]), [batch.bandit]


def _read_list(
    state: BanditState, records: Any, losses: np.ndarray
) -> tuple[DecisionColumns, Iterable[int]]:
    decisions: list[Any] = list(records) if isinstance(records, Iterable) else [None]
    if not {Decision}.issuperset(map(type, decisions)):
        raise ValueError(f"expected a Batch or a list of Decisions, not {records!r:.60}")
    check_shape("outcomes", losses, (len(decisions),))
    serials = _validate_integers("serial", [decision.serial for decision in decisions])
    order = serials.argsort()
    fields = list(zip(*map(decisions.__getitem__, order.tolist()), strict=True)) or [()] * 7
    names, probabilities, _, counts, owner_ids, distributions, contexts = fields
    counts = _validate_integers("feedback_count", counts).tolist()
    groups, start = [], 0
    for _, group in itertools.groupby(zip(counts, map(id, distributions), strict=True)):
        groups.append(DecisionGroup(len(list(group)), counts[start], distributions[start]))
        start += groups[-1].size
    arms = np.array(state.arm_names.find_indices(names, missing_ok=True), np.int64)
    arrays = arms, validate_probabilities(probabilities), serials[order], losses[order]
    return DecisionColumns(*arrays, groups, contexts), (
        key for key, _ in itertools.groupby(owner_ids)
    )


def validate_probabilities(values: Any) -> np.ndarray:
    probabilities = np.asarray(values, np.float64).ravel()
    is_valid = (probabilities >= MIN_PROBABILITY) & (probabilities <= 1)
    if not is_valid.all():
        invalid = probabilities[~is_valid][0]
        expected = f"at least {MIN_PROBABILITY}" if 0 < invalid < 1 else "in (0, 1]"
        raise ValueError(f"a probability must be {expected}, not {invalid}")
    return probabilities


def _validate_integers(field_name: str, values: Any) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(f"a decision's {field_name} must be an integer; got {values!r:.60}")
    return array.astype(np.int64, copy=False)


def check_shape(name: str, values: Any, expected: tuple[int, ...]) -> None:
    if np.shape(values) != expected:
        raise ValueError(f"got {name} of shape {np.shape(values)} for decisions of {expected}")


def learn_atomically(state: BanditState, columns: DecisionColumns, *, is_own: bool) -> None:
    """Learn all of `columns` or none. External decisions' plays are counted only now."""
    snapshot = state.take_snapshot()
    try:
        state.learn_columns(columns)
        if is_own:
            state.bitmap.set_bits(columns.serials, True)
        else:
            _count_external_plays(state, columns)
    except BaseException:
        state.restore_snapshot(snapshot)
        if is_own:
            state.bitmap.set_bits(columns.serials, False)
        raise


def _count_external_plays(state: BanditState, columns: DecisionColumns) -> None:
    arms = columns.arm_indices
    is_current = (arms >= 0) & (columns.serials >= state.addition_serials[arms])
    np.add.at(state.plays, arms[is_current], 1)


def learn_draws(
    state: BanditState,
    names: Any,
    probabilities: Any,
    losses: np.ndarray,
    distribution: Distribution,
    pending_count: int,
    contexts: Any,
) -> None:
    """Learn draws without serials, as if they and `pending_count` more had just been made."""
    arms = np.array(state.arm_names.find_indices(names, missing_ok=True), np.int64)
    check_shape("outcomes", losses, arms.shape)
    check_shape("probabilities", probabilities, arms.shape)
    policy, count = state.policy, len(arms)
    feedback_count = state.feedbacks - (policy.slate if pending_count else 0)
    arrays = (
        arms,
        validate_probabilities(probabilities),
        np.full(count, state.decisions),
        losses.ravel(),
    )
    columns = DecisionColumns(
        *arrays, [DecisionGroup(count, feedback_count, distribution)], contexts
    )
    with Transaction(state):
        if not state.load_distribution(distribution, arms):
            state.compute_distribution()
        policy.decisions = policy.rounds + count + pending_count
        policy.waiting += count * pending_count + count * (count - 1) // 2
        _count_external_plays(state, columns)
        state.learn_columns(columns)
