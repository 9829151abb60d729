import pickle

import numpy as np
import pytest

import bothworlds as bw
from tests.environments.helpers import record_losses


def compute_increasing_losses(past):
    past.notes["level"] = past.notes.get("level", 0) + past.random.random() / 100
    return [past.notes["level"], 0.2]


def test_function_receives_only_earlier_rounds():
    calls = []

    def record_past(past):
        calls.append((past.round, past.played, past.plays.tolist()))
        return [10 * past.round, 0]

    losses = record_losses(bw.Custom(["a", "b"], rewards=record_past, bounds=(0, 40)), 3, [1, 0, 0])
    assert calls == [(0, None, [0, 0]), (1, 1, [0, 1]), (2, 0, [1, 1])]
    assert losses[:, 0].tolist() == [1, 0.75, 0.5]


def test_notes_and_generator_are_per_run_and_common_to_policies():
    environment = pickle.loads(
        pickle.dumps(bw.Custom(2, losses=compute_increasing_losses, rounds=150))
    )
    first, second = bw.simulate(["uniform", "uniform"], environment, runs=5).regret
    np.testing.assert_array_equal(first, second)
    assert len(set(first[:, -1])) == 5


def test_concentration_adds_same_noise_as_built_in_environments():
    custom = bw.Custom(2, losses=lambda past: [0.3, 0.6], concentration=0)
    np.testing.assert_array_equal(
        record_losses(custom, 50), record_losses(bw.Bernoulli(losses=[0.3, 0.6]), 50)
    )


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [([0, 2], "loss 2 at index 1"), (None, "each of 2 arms"), ([0.5], "each of 2 arms")],
)
def test_invalid_outcome_error_names_round(outcomes, message):
    environment = bw.Custom(2, losses=lambda past: outcomes if past.round == 3 else [0, 1])
    with pytest.raises(ValueError, match=f"in round 3 .*{message}"):
        bw.simulate("uniform", environment, 10)


def test_error_in_wrapped_environment_stops_run():
    environment = bw.Corrupted(bw.Custom(2, losses=lambda past: [0, 1 // (3 - past.round)]), 1)
    with pytest.raises(ZeroDivisionError):
        bw.simulate("uniform", environment, 10**12)
