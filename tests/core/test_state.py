import json
from typing import Annotated, Any

import numpy as np
import pytest

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import truncate
from bothworlds.core.rings import locate_ring_entry, push_ring
from bothworlds.core.state import (
    WIDTH,
    ArmRing,
    Count,
    Index,
    PerArm,
    PerArmRing,
    Real,
    Ring,
    State,
    compile_for_python,
    declare_states,
)


class ChildState(State):
    total_loss: PerArm


class RingState(State):
    arm: Index
    loss: Real
    count: Count
    plays: PerArm
    evicted_loss: Real
    losses: Ring
    played_arms: ArmRing
    arm_losses: PerArmRing
    children: Annotated[Any, declare_states(ChildState)]


@kernel
def push_feedback(state: RingState):
    state.evicted_loss = push_ring(state.losses, state.count, state.loss)
    push_ring(state.played_arms, state.count, state.arm)
    entry = locate_ring_entry(state, state.arm_losses, state.arm, truncate(state.plays[state.arm]))
    state.arm_losses[entry] = state.loss
    state.plays[state.arm] += 1.0
    state.children[state.count % len(state.children)].total_loss[state.arm] += state.loss
    state.count += 1


def create_state(arm_count, width=1):
    state = RingState(arm_count, width)
    state.allocate_rings(losses=4, played_arms=4, arm_losses=3)
    state.children = [ChildState(arm_count, width) for _ in range(2)]
    return state


def push_all(state, arms, losses):
    for state.arm, state.loss in zip(arms, losses, strict=True):
        compile_for_python(push_feedback, state.width)(state.address)
    return state


def test_rings_hold_the_latest_values():
    state = push_all(create_state(2), [0, 1, 0, 0, 0], [1, 2, 3, 4, 5])
    assert state.losses.tolist() == [5, 2, 3, 4]
    assert state.evicted_loss == 1
    assert state.played_arms.tolist() == [0, 1, 0, 0]
    assert state.arm_losses.tolist() == [5, 3, 4, 2, 0, 0]
    assert [child.total_loss.tolist() for child in state.children] == [[9, 0], [4, 2]]


@pytest.mark.parametrize("arm_count", [2, 30])
def test_each_lane_matches_a_single_run(arm_count):
    rng = np.random.default_rng(0)
    arms, losses = rng.integers(arm_count, size=(50, WIDTH)), rng.random((50, WIDTH))
    vectorised = push_all(create_state(arm_count, WIDTH), arms, losses)
    for lane in (0, 13, WIDTH - 1):
        single = push_all(create_state(arm_count), arms[:, lane], losses[:, lane])
        for name in ("plays", *RingState.ring_names):
            assert (getattr(vectorised, name)[:, lane] == getattr(single, name)).all()


def test_serialize_and_snapshot_cover_rings_and_linked_states():
    state = push_all(create_state(2), [0, 1, 0], [1, 2, 3])
    saved, snapshot, restored = state.serialize(), state.take_snapshot(), create_state(2)
    restored.restore(json.loads(json.dumps(saved)))
    assert (
        push_all(restored, [1], [7]).serialize() == push_all(state, [1], [7]).serialize() != saved
    )
    state.restore_snapshot(snapshot)
    assert state.serialize() == saved


def test_restore_rejects_arm_index_out_of_range():
    saved = create_state(2).serialize() | {"played_arms": [0, 2, 0, 0]}
    with pytest.raises(ValueError, match="outside the 2 arms"):
        create_state(2).restore(saved)


def test_copy_learned_renumbers_arms():
    source, target = push_all(create_state(3), [2, 0, 1], [1, 2, 3]), create_state(2)
    target.copy_learned(source, np.array([1, 2]))
    assert target.played_arms.tolist() == [1, -1, 0, -1]
    assert target.arm_losses.tolist() == [3, 0, 0, 1, 0, 0]
    assert target.children[0].total_loss.tolist() == [3, 1]
    assert target.losses.tolist() == [1, 2, 3, 0]
