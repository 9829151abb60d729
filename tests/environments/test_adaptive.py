import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import bothworlds as bw
from tests.environments.helpers import record_losses

MEANS = np.array([0.5, 0.2, 0.7])
scripts = st.lists(st.integers(0, 2), min_size=1, max_size=40)


def generate_frequencies(script, memory):
    frequencies = np.zeros(3)
    for arm in script:
        yield frequencies
        frequencies = frequencies + (np.eye(3)[arm] - frequencies) / memory


def record_adversary(cls, script, **options):
    return record_losses(cls(losses=MEANS, concentration=math.inf, **options), len(script), script)


@given(scripts, st.floats(0, 1), st.integers(1, 20))
def test_fatigue_is_proportional_to_play_frequency(script, strength, memory):
    expected = [
        MEANS + strength * frequency * (1 - MEANS)
        for frequency in generate_frequencies(script, memory)
    ]
    actual = record_adversary(bw.Fatigue, script, strength=strength, memory=memory)
    np.testing.assert_allclose(actual, expected)


@given(scripts, st.integers(1, 20))
def test_punishing_changes_only_most_played_arm(script, memory):
    expected = [
        np.where((np.arange(3) == frequency.argmax()) & frequency.any(), (1 + MEANS) / 2, MEANS)
        for frequency in generate_frequencies(script, memory)
    ]
    np.testing.assert_allclose(record_adversary(bw.Punishing, script, memory=memory), expected)


def test_bait_and_switch_swaps_at_frequency_threshold():
    losses = record_adversary(bw.BaitAndSwitch, [0, 1, 1, 1, 2, 2, 2], memory=2, trust=0.7)
    assert losses.tolist() == [[0.5, 0.2, 0.7]] * 3 + [[0.5, 0.7, 0.2]] * 3 + [[0.2, 0.7, 0.5]]
    assert (record_adversary(bw.BaitAndSwitch, [0, 1, 2] * 9, memory=2, trust=0.7) == MEANS).all()
