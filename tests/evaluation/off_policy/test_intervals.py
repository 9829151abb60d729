import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import bothworlds as bw
from benchmarks.evaluate_logs import detect_target_miss, simulate_policy
from bothworlds.evaluation.off_policy.intervals import (
    bound_log_wealth,
    compute_approximate_interval,
    compute_confidence_sequence,
)


def accumulate_moments(outcomes):
    ones = np.ones_like(outcomes)
    return np.stack([ones, outcomes, ones, outcomes, outcomes**2], axis=-1).cumsum(axis=-2)


@given(st.lists(st.floats(1e-3, 1e3) | st.just(0.0), min_size=1), st.floats(1e-4, 100))
def test_log_wealth_bound_is_a_lower_bound(values, bet):
    y = np.array(values)
    assert bound_log_wealth(y.sum(), y @ y, bet) <= np.log1p(bet * y).sum() * (1 + 1e-12)


@pytest.mark.parametrize("clicks", [0, 1, 7, 199, 200])
def test_unweighted_clicks_give_clopper_and_pearson(clicks):
    interval = compute_approximate_interval(
        accumulate_moments(1.0 * (np.arange(200) < clicks))[-1], 0.95
    )
    assert interval == pytest.approx(binomtest(clicks, 200).proportion_ci())


def test_low_variance_outcomes_give_narrow_intervals():
    low_variance, clicks = (
        accumulate_moments(np.tile(pair, 5000))[-1] for pair in ([0.49, 0.51], [0.0, 1.0])
    )
    for interval in (compute_confidence_sequence, compute_approximate_interval):
        assert np.ptp(interval(low_variance, 0.95)) < np.ptp(interval(clicks, 0.95)) / 8


def test_confidence_sequence_covers_drifting_mean():
    means = np.where(np.arange(400) < 200, 0.02, 0.4)
    clicks = 1.0 * (np.random.default_rng(0).random((100, 400)) < means)
    truth = (means.cumsum() / np.arange(1, 401))[::4]
    low, high = np.moveaxis(
        compute_confidence_sequence(accumulate_moments(clicks)[:, ::4], 0.95), -1, 0
    )
    assert ((low > truth) | (high < truth)).any(axis=1).mean() <= 0.05
    assert np.median(high[:, -1] - low[:, -1]) < 0.16


@pytest.mark.parametrize("runs", [20, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("with_distribution", [False, True])
def test_coverage_under_adaptive_logging_drift_and_peeking(runs, with_distribution):
    rng, target = np.random.default_rng(0), np.full(3, 1 / 3)
    means = np.where(np.arange(1500)[:, None] < 900, [0.1, 0.01, 0.01], [0.02, 0.01, 0.2])
    missed = [
        detect_target_miss(simulate_policy(means, rng), target, with_distribution)
        for _ in range(runs)
    ]
    assert np.mean(missed) <= 0.05


@pytest.mark.slow
def test_approximate_interval_covers_rare_clicks_on_adaptive_logs():
    rng, means = np.random.default_rng(0), np.tile([0.05, 0.005, 0.005], (3000, 1))
    logs = (simulate_policy(means, rng).to_frame(False) for _ in range(100))
    low, high = np.transpose([bw.evaluate(log).approximate_interval for log in logs])
    assert np.mean((low <= means.mean()) & (means.mean() <= high)) >= 0.95
