import numpy as np
import pytest

import bothworlds as bw
from tests.environments.helpers import record_losses

TRANSITIONS = np.array(
    [[[0.8, 0.2, 0], [0.1, 0.6, 0.3], [0.5, 0, 0.5]], [[0, 1, 0], [0, 0.5, 0.5], [0.9, 0.1, 0]]]
)
VALUES = np.array([0, 0.5, 1])
STATIONARY = np.linalg.matrix_power(TRANSITIONS, 1000)[:, 0]


def test_restless_transition_frequencies_match_matrices():
    losses = record_losses(bw.Markov(losses=VALUES, transitions=TRANSITIONS), 10_000)
    for states, expected in zip((2 * losses.T).astype(int), TRANSITIONS, strict=True):
        counts = np.zeros((3, 3))
        np.add.at(counts, (states[:-1], states[1:]), 1)
        assert counts / counts.sum(axis=1, keepdims=True) == pytest.approx(expected, abs=0.04)
        assert not counts[expected == 0].any()


def test_rested_chain_moves_only_after_its_arm_is_played():
    cycle = np.roll(np.eye(3), 1, axis=1)
    environment = bw.Markov(losses=VALUES, transitions=[cycle] * 2, rested=True, initial=0)
    losses = record_losses(environment, 6, [0, 0, 1, 0, 1, 1])
    assert losses.T.tolist() == [[0, 0.5, 1, 1, 0, 0], [0, 0, 0, 0.5, 0.5, 1]]


def test_rested_regret_is_on_stationary_means():
    environment = bw.Markov(losses=VALUES, transitions=TRANSITIONS, rested=True)
    result, means = bw.simulate("uniform", environment, 100, runs=1), STATIONARY @ VALUES
    assert result.regret[0, 0, -1] == pytest.approx(result.plays[0, -1] @ (means - means.min()))


def test_first_state_is_drawn_from_stationary_distribution():
    environment = bw.Markov(losses=VALUES, transitions=[TRANSITIONS[0]] * 2000)
    frequencies = np.bincount((2 * record_losses(environment, 1)[0]).astype(int)) / 2000
    assert frequencies == pytest.approx(STATIONARY[0], abs=0.04)


def test_outcomes_are_matched_to_transitions_by_name():
    transitions = {"a": TRANSITIONS[0], "b": TRANSITIONS[1]}
    environment = bw.Markov(losses={"b": [1, 1, 1], "a": VALUES}, transitions=transitions)
    assert environment.values.tolist() == [[0, 0.5, 1], [1, 1, 1]]
