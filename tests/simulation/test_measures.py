import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

import bothworlds as bw


def minimise_variation(losses):
    """Compute Q_inf as a smooth programme in the centre and each round's radius."""
    arms = losses.shape[1]

    def compute_slack(point):
        offsets, radii = losses - point[:arms], point[arms:, None]
        return np.append(radii - offsets, radii + offsets)

    start = np.ones(sum(losses.shape))
    inside = {"type": "ineq", "fun": compute_slack}
    return minimize(lambda x: (x[arms:] ** 2).sum(), start, constraints=inside, tol=1e-10).fun


@settings(max_examples=8)
@given(st.integers(2, 25), st.integers(1, 4), st.integers(0, 99))
def test_table_measures_match_definitions(rounds, arms, seed):
    losses = np.random.default_rng(seed).random((rounds, arms)) ** 3
    actual = bw.measure(bw.Table(rewards=50 - 50 * losses, bounds=(0, 50)), runs=1)
    totals = losses.sum(axis=0)
    assert actual.gaps == pytest.approx((totals - totals.min()) / rounds)
    assert (actual.best_arm, actual.span, actual.corruption) == (totals.argmin(), 50, 0)
    assert actual.best_loss == pytest.approx(totals.min())
    assert actual.path_length == pytest.approx(abs(np.diff(losses, axis=0)).sum())
    assert actual.variation == pytest.approx(minimise_variation(losses), rel=2e-3)


def test_bernoulli_measures_match_closed_forms():
    actual = bw.measure(bw.Bernoulli(losses={"a": 0.9, "b": 0.5}), 20_000)
    assert actual.gaps == pytest.approx([0.4, 0])
    assert actual.variances == pytest.approx([0.09, 0.25])
    assert actual.best_loss == pytest.approx(10_000)
    assert actual.path_length == pytest.approx(2 * 0.34 * 20_000, rel=0.01)
    assert actual.variation == pytest.approx(20_000 / 4, rel=0.01)
    assert actual.best_arm == "b"
    assert "L* = 10,000" in str(actual)


def test_gaps_are_per_run_when_the_best_arm_is_random():
    environment = bw.LowerBound(5, 10_000)
    for wrapped in environment, bw.Delayed(environment, 3):
        actual = bw.measure(wrapped, 10_000)
        assert sorted(actual.gaps) == pytest.approx([0] + [0.00559] * 4, abs=1e-6)
        assert bw.bounds.lai_robbins(actual)(10_000) == pytest.approx(3295, abs=0.5)
    assert bw.measure(bw.LowerBound(3, 100, gap=1), 100).variation == 0


def draw_permuted_means(past):
    return past.notes.setdefault("means", past.random.permutation([0.1, 0.5, 0.9]))


@pytest.mark.parametrize(
    "environment",
    [
        bw.RandomWalk(losses=[0.5, 0.5, 0.5], step=0.02),
        bw.Markov(losses=[0, 1], transitions=[[[0.99, 0.01], [0.01, 0.99]]] * 3),
        bw.Custom(3, losses=draw_permuted_means, concentration=0),
        bw.Corrupted(bw.LowerBound(3, 200, gap=0.4), 20, regret_on="corrupted"),
    ],
    ids=repr,
)
def test_mean_gap_of_random_instance_is_uniform_regret_per_round(environment):
    actual = bw.measure(environment, 200, runs=4)
    regrets = [bw.simulate("uniform", environment, 200, 1, seed).mean()[0, -1] for seed in range(4)]
    assert actual.gaps.mean() == pytest.approx(np.mean(regrets) / 200, rel=0.15)
    assert actual.best_loss == pytest.approx(200 * actual.means.min())


def test_variances_follow_the_rank_of_a_random_instance():
    actual = bw.measure(bw.Custom(3, losses=draw_permuted_means, concentration=0), 500, runs=4)
    assert actual.variances[actual.means.argsort()] == pytest.approx([0.09, 0.25, 0.09], abs=0.02)


def test_drift_separates_varying_means_from_varying_gaps():
    constant_gaps = bw.measure(bw.Switching(losses=[[0.1, 0.2], [0.5, 0.6]], every=10), 100, runs=1)
    assert (constant_gaps.mean_drift, constant_gaps.gap_drift) == pytest.approx((9 * 0.4, 0))
    swapped = bw.measure(bw.Switching(losses=[[0.1, 0.2], [0.2, 0.1]], at=[10]), 100, runs=1)
    assert (swapped.mean_drift, swapped.gap_drift) == pytest.approx((0.1, 0.2))


def test_variation_counts_rounds_that_were_not_sampled():
    losses = np.zeros((100_000, 2))
    losses[-30_000:] = 1
    assert bw.measure(bw.Table(losses=losses), runs=1).variation == pytest.approx(21_000, rel=1e-3)


def test_corruption_sums_actual_changes():
    inner = bw.Beta(losses=[0.4, 0.5], sd=0)
    twice = bw.Delayed(bw.Corrupted(bw.Corrupted(inner, 10), 5, after=50), 2)
    actual = bw.measure(twice, 100)
    assert actual.corruption == pytest.approx(15 * 0.6)
    assert actual.variances.tolist() == [0, 0]


def test_variance_is_around_each_rounds_mean():
    actual = bw.measure(bw.Switching(losses=[[0.1, 0], [0.9, 1]], every=10), 5000)
    assert actual.variances == pytest.approx([0.09, 0], abs=0.005)


def test_adaptive_environment_is_measured_under_given_policy():
    environment = bw.Fatigue(losses=[0, 0.9], strength=0.4, memory=10)
    assert bw.measure(environment, 3000, runs=2).means[0] == pytest.approx(0.2, abs=0.01)
    assert bw.measure(environment, 3000, runs=2, policy="exp3").means[0] > 0.36
