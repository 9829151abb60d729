import random
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bothworlds as bw
from bothworlds.simulation.execution import memory, progress, tasks

ENVIRONMENT = bw.Bernoulli(losses=[0.3, 0.5, 0.6])


@pytest.fixture(scope="module", name="reference")
def simulate_reference():
    return bw.simulate("exp3", ENVIRONMENT, 200, 100, seed=5, workers=1)


@given(st.integers(1, 100), st.integers(1, 5), st.booleans())
def test_run_depends_only_on_seed_and_index(reference, runs, workers, with_other_policy):
    policies = ["uniform", "exp3"] if with_other_policy else ["exp3"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tasks, "MIN_TASK_COST", 1)
        result = bw.simulate(policies, ENVIRONMENT, 200, runs, seed=5, workers=workers)
    np.testing.assert_array_equal(result.regret[-1], reference.regret[0, :runs])
    assert result.plays[-1, -1].sum() == pytest.approx(200)


def test_runs_and_seeds_differ(reference):
    other = bw.simulate("exp3", ENVIRONMENT, 200, 100, seed=6)
    assert len(np.unique([*reference.regret[0], *other.regret[0]], axis=0)) == 200


def test_seed_none_draws_and_records_a_seed():
    first, second = (bw.simulate("exp3", ENVIRONMENT, 200, 8, seed=None) for _ in range(2))
    assert first.seed != second.seed
    again = bw.simulate("exp3", ENVIRONMENT, 200, 8, seed=first.seed)
    np.testing.assert_array_equal(again.regret, first.regret)


def test_global_random_state_is_unchanged():
    def get_random_states():
        return random.getstate(), np.random.get_bit_generator().state["state"]["key"].tolist()

    before, position = get_random_states(), np.random.get_bit_generator().state["state"]["pos"]
    bw.simulate(["exp3", "thompson"], ENVIRONMENT, 50, 8, seed=None)
    assert get_random_states() == before
    assert np.random.get_bit_generator().state["state"]["pos"] == position


def test_checkpoints_are_sorted_and_end_at_last_round(reference):
    assert bw.simulate("exp3", ENVIRONMENT, 3).rounds.tolist() == [1, 2, 3]
    listed = bw.simulate("exp3", ENVIRONMENT, 200, seed=5, checkpoints=[50, 2, 50])
    assert listed.rounds.tolist() == [2, 50, 200]
    np.testing.assert_array_equal(listed.regret, reference.regret[..., [0, 24, 99]])


def test_memory_does_not_grow_with_rounds(reference):
    def measure_peak_bytes(rounds):
        tracemalloc.start()
        bw.simulate("exp3", ENVIRONMENT, rounds, 32, workers=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert measure_peak_bytes(200_000) < measure_peak_bytes(200) + 100_000


def test_oversized_job_is_rejected_with_its_size():
    with pytest.raises(ValueError, match=r"needs about 32,000\.\d GB"):
        bw.simulate("exp3", ENVIRONMENT, 1000, 10**10)
    with pytest.raises(ValueError, match="GB of memory"):
        bw.simulate("exp3", bw.Delayed(ENVIRONMENT, 10**11), 10**12)


def test_container_memory_limit_applies(monkeypatch, tmp_path):
    (tmp_path / "limit").write_text("1000\n")
    monkeypatch.setattr(memory, "CONTAINER_LIMIT", tmp_path / "limit")
    with pytest.raises(ValueError, match=r"0\.0 GB is free"):
        bw.simulate("exp3", ENVIRONMENT, 10)


def test_error_in_run_propagates_and_stops_threads():
    with pytest.raises(ZeroDivisionError):
        bw.simulate("exp3", bw.Custom(2, losses=lambda past: [0, 1 / (5 - past.round)]), 10)
    for thread in threading.enumerate():
        if thread.name == "bothworlds":
            thread.join(10)
            assert not thread.is_alive()


def test_progress_is_printed_to_stderr_only_on_request(capsys, monkeypatch):
    monkeypatch.setattr(progress, "LINE_INTERVAL_SECONDS", 0)
    bw.simulate("exp3", ENVIRONMENT, 10)
    assert capsys.readouterr() == ("", "")
    bw.simulate("exp3", ENVIRONMENT, 10, progress=True)
    out, err = capsys.readouterr()
    assert (out, err.split()[1], err.split()[-1]) == ("", "0%", "100%")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"policies": []}, "at least one policy"),
        ({"policies": bw.Exp3}, "pass an instance"),
        ({"policies": "nope"}, "unknown policy"),
        ({"environment": [0.1, 0.2]}, "expected an environment"),
        ({"environment": bw.Table(losses=[[0, 1]] * 9)}, "has 9 rows"),
        ({"rounds": None}, "rounds is required"),
        ({"rounds": 1.5}, "rounds must be"),
        ({"runs": 0}, "runs must be"),
        ({"seed": -1}, "seed must be"),
        ({"workers": 0}, "workers must be"),
        ({"checkpoints": [11]}, "checkpoint must be"),
        ({"floor": 0.4}, "floor"),
        ({"executor": "cluster"}, "executor must be"),
    ],
)
def test_invalid_argument_is_rejected(changes, message):
    with pytest.raises(ValueError, match=message):
        bw.simulate(**{"policies": "exp3", "environment": ENVIRONMENT, "rounds": 10} | changes)


def test_repeated_labels_get_a_suffix():
    assert bw.simulate(["exp3"] * 3, ENVIRONMENT, 10).policies == ("exp3", "exp3 (2)", "exp3 (3)")
    policies = {1: "exp3", "1": "uniform", "1 (2)": "uniform"}
    assert bw.simulate(policies, ENVIRONMENT, 10).policies == ("1", "1 (3)", "1 (2)")
