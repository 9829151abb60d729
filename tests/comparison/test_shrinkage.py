import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bothworlds.comparison.shrinkage import (
    SIGNIFICANCE,
    compute_chi_squared_tail,
    compute_p_value,
    shrink_means,
)


def estimate_rates(trials, successes):
    return shrink_means(trials, successes, compute_p_value(trials, successes))


@pytest.mark.parametrize("degrees_of_freedom", [1, 2, 3, 10, 79, 4474])
@pytest.mark.parametrize("ratio", [0, 0.3, 1, 1.1, 4, 200])
def test_tail_agrees_with_scipy(degrees_of_freedom, ratio):
    expected = stats.chi2.sf(ratio * degrees_of_freedom, degrees_of_freedom)
    assert compute_chi_squared_tail(
        ratio * degrees_of_freedom, degrees_of_freedom
    ) == pytest.approx(expected, 1e-8, 1e-300)


def test_p_value_is_pearsons():
    trials, successes = np.array([900, 1000, 3000]), np.array([30, 48, 99])
    expected = stats.chi2_contingency([successes, trials - successes]).pvalue
    assert compute_p_value(trials, successes) == pytest.approx(expected)


@pytest.mark.parametrize(
    "trials",
    [
        [5000, 5000],
        [3000] * 8,
        [10, 10, 10, 10, 5000],
        pytest.param([60] * 20, marks=pytest.mark.slow),
    ],
)
def test_false_positive_rate_on_equal_arms(trials):
    trials = np.array(trials)
    draws = np.random.default_rng(0).binomial(trials, 0.01, (400, len(trials)))
    assert (
        np.mean([np.ptp(estimate_rates(trials, draw)) > 0 for draw in draws]) < SIGNIFICANCE + 0.025
    )


def test_shrinkage_removes_the_selection_bias():
    generator, trials, leads = np.random.default_rng(0), np.full(30, 2000), []
    for _ in range(300):
        true = generator.beta(20, 980, len(trials))
        successes = generator.binomial(trials, true)
        estimates = true, estimate_rates(trials, successes), successes / trials
        leads.append([rates[successes.argmax()] - rates.mean() for rates in estimates])
    true, shrunk, raw = np.mean(leads, axis=0)
    assert shrunk == pytest.approx(true, rel=0.08)
    assert raw > 1.35 * true


def test_arm_with_fewest_trials_is_shrunk_most():
    rates = estimate_rates(np.array([10, 10**5, 10**5, 10**5]), np.array([2, 1000, 2000, 3000]))
    assert rates[0] < 0.04
    assert rates[1:] == pytest.approx([0.01, 0.02, 0.03], rel=0.02)


@given(st.lists(st.tuples(st.integers(1, 2**53), st.floats(0, 1)), min_size=2, max_size=8))
def test_rates_stay_within_those_observed(arms):
    trials, successes = np.array([(count, int(count * rate)) for count, rate in arms]).T
    rates, observed = estimate_rates(trials, successes), successes / trials
    assert max(observed.min() - 1e-12, 0) <= rates.min()
    assert rates.max() <= min(observed.max() + 1e-12, 1)


def test_p_value_of_means_is_close_to_analysis_of_variance():
    samples = np.random.default_rng(0).gamma([[2], [2.1], [2]], 5, (3, 2000))
    p_value = compute_p_value(np.full(3, 2000), samples.sum(axis=1), samples.var(axis=1))
    assert p_value == pytest.approx(stats.f_oneway(*samples).pvalue, rel=0.02)
