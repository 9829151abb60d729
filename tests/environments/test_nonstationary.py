import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bothworlds as bw
from tests.environments.helpers import record_losses

rows_of_means = st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=2, max_size=4)
lengths = st.lists(st.integers(1, 9), min_size=3, max_size=3)


@given(rows_of_means, lengths, st.booleans())
def test_switching_and_drifting_match_interpolation(rows, lengths, repeat):
    phases = 100 if repeat else len(rows)
    knots = np.append(0, np.resize(lengths, phases - 1).cumsum())
    means, rounds = np.resize(rows, (phases, 2)), np.arange(60)
    timing = {"every": lengths} if repeat else {"at": knots[1:]}
    options = {"losses": rows, "concentration": math.inf, **timing}
    piecewise_constant = means[np.searchsorted(knots, rounds, "right") - 1]
    np.testing.assert_array_equal(record_losses(bw.Switching(**options), 60), piecewise_constant)
    interpolated = np.transpose([np.interp(rounds, knots, column) for column in means.T])
    np.testing.assert_allclose(record_losses(bw.Drifting(**options), 60), interpolated, atol=1e-12)


def test_switching_matches_table_of_its_means():
    rows = [[0.2, 0.6], [0.7, 0.1]]
    table = bw.Bernoulli(losses=np.repeat(rows, [40, 60], axis=0))
    environments = table, bw.Switching(losses=rows, at=[40])
    written, computed = (
        bw.simulate("exp3", environment, 100, runs=2).regrets for environment in environments
    )
    np.testing.assert_array_equal(written, computed)


def test_memory_does_not_grow_with_the_rounds():
    environment = bw.Drifting(losses=[[0.2, 0.6], [0.7, 0.1]], every=3)
    bw.simulate("uniform", environment, 10, runs=1)
    tracemalloc.start()
    bw.simulate("uniform", environment, 2_000_000, runs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000


def test_random_walk_has_given_step_size_and_reflects():
    options = {"bounds": (0, 10), "concentration": math.inf}
    slow = 10 * record_losses(bw.RandomWalk(losses=[5, 4], step=0.01, **options), 3000)
    assert slow[0].tolist() == [5, 4]
    assert np.diff(slow, axis=0).std(axis=0) == pytest.approx(0.01, rel=0.04)
    assert abs(np.corrcoef(np.diff(slow.T))[0, 1]) < 0.08
    fast = record_losses(bw.RandomWalk(losses=[0, 10], step=5, **options), 3000)[1:]
    assert 0 < fast.min() < 0.01 < 0.99 < fast.max() < 1


def test_constrained_adversary_alternates_in_growing_phases():
    phases = [1, 2, 4, 7, 12, 20, 32, 52, 84, 135, 216, 346]
    high = np.repeat(np.arange(12) % 2 == 1, phases)
    environment = bw.StochasticallyConstrained(["a", "b", "c"], best="b")
    losses = record_losses(environment, len(high))
    assert (losses[~high, 1] == 0).all()
    assert (losses[high][:, [0, 2]] == 1).all()
    assert losses[high, 1].mean() == pytest.approx(0.9, abs=0.05)
    assert losses[~high][:, [0, 2]].mean() == pytest.approx(0.1, abs=0.05)
    result = bw.simulate("exp3", environment, 500, runs=1)
    assert result.regret[0, 0, -1] == pytest.approx(0.1 * (500 - result.plays[0, -1, 1]))


def test_lower_bound_draws_best_arm_per_run():
    environment = bw.LowerBound(4, 100, gap=1)
    best = [record_losses(environment, 2, seed=seed).sum(axis=0) for seed in range(20)]
    assert all(sorted(totals) == [0, 2, 2, 2] for totals in best)
    assert set(np.argmin(best, axis=1)) == {0, 1, 2, 3}
    assert bw.measure(bw.LowerBound(4, 100, best=2), 10).gaps == pytest.approx(
        [0.05, 0.05, 0, 0.05]
    )
