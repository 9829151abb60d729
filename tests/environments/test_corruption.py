import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bothworlds as bw
from tests.environments.helpers import record_losses

CLEAN = [0.5, 0.25, 0.75]
NOISELESS = bw.Beta(losses=CLEAN, sd=0)
INNER = [
    bw.Bernoulli(losses=CLEAN),
    bw.RandomWalk(losses=CLEAN, step=0.2, concentration=3),
    bw.Fatigue(losses=CLEAN, memory=2, concentration=math.inf),
    bw.Custom(3, losses=lambda past: past.random.random(3) * (past.played != 1)),
]


def test_oblivious_attack_corrupts_first_rounds():
    losses = record_losses(bw.Corrupted(NOISELESS, 2.5, after=1), 5)
    assert losses.tolist() == [CLEAN, [0, 1, 0], [0, 1, 0], [0.25, 0.625, 0.375], CLEAN]


def test_partial_strength_extends_attack_and_decoy_limits_it():
    losses = record_losses(bw.Corrupted(NOISELESS, 1, strength=0.5, decoy=2), 3)
    assert losses.tolist() == [[0.5, 0.625, 0.375]] * 2 + [CLEAN]


def test_adaptive_attack_follows_plays_of_the_best_arm():
    losses = record_losses(bw.Corrupted(NOISELESS, 2, adaptive=True), 8, [0, 1, 2, 0, 1, 1, 1, 1])
    assert np.flatnonzero(losses[:, 1] == 1).tolist() == [2, 5]


def test_attack_targets_current_best_arm():
    environment = bw.Switching(losses=[[0.2, 0.4], [0.6, 0.4]], every=1)
    assert record_losses(bw.Corrupted(environment, 3), 3).tolist() == [[1, 0], [0, 1], [1, 0]]


@given(
    st.sampled_from(INNER),
    st.floats(0, 20),
    st.floats(0.05, 1),
    st.booleans(),
    st.lists(st.integers(0, 2), min_size=1, max_size=9),
)
def test_total_corruption_is_at_most_budget(inner, budget, strength, adaptive, script):
    losses = record_losses(
        bw.Corrupted(inner, budget, adaptive=adaptive, strength=strength), 40, script
    )
    assert abs(losses - record_losses(inner, 40, script)).max(axis=1).sum() <= budget + 1e-9
    assert ((losses >= 0) & (losses <= 1)).all()


def test_regret_is_on_true_means_by_default():
    true, corrupted = (
        bw.simulate("exp3", bw.Corrupted(NOISELESS, 10, **options), 100, runs=1, realised=True)
        for options in ({}, {"regret_on": "corrupted"})
    )
    assert true.regret[0, 0, -1] == pytest.approx(true.plays[0, -1] @ [0.25, 0, 0.5])
    np.testing.assert_allclose(corrupted.regret, true.realised_regret)
    assert 0 < abs(true.regret - corrupted.regret).max() <= 20


def test_delay_and_corruption_combine_in_either_order():
    environments = (
        bw.Delayed(bw.Corrupted(NOISELESS, 9), 5),
        bw.Corrupted(bw.Delayed(NOISELESS, 5), 9),
    )
    outer, inner = (
        bw.simulate("exp3", environment, 100, runs=2).regret for environment in environments
    )
    np.testing.assert_array_equal(outer, inner)
    assert (outer != bw.simulate("exp3", bw.Corrupted(NOISELESS, 9), 100, runs=2).regret).any()
