import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from bothworlds.evaluation import ArmTally
from bothworlds.evaluation.inference.boundary import compute_critical_value, compute_information
from bothworlds.evaluation.inference.lifts import find_control


def report_counts(counts, successes, **options):
    tally = ArmTally()
    tally.add_aggregates(list("abcd")[: len(counts)], counts, np.divide(successes, counts))
    return tally.report(**options)


def report_samples(control, treatment, losses=False, **options):
    tally, played = ArmTally(None, losses=losses), np.repeat([0, 1], [len(control), len(treatment)])
    tally.add(["a", "b"], played, np.bincount(played)[played] / len(played), [*control, *treatment])
    return tally.report(**options)


@pytest.mark.parametrize(("counts", "successes"), [([900, 300], [40, 30]), ([5000, 5000], [3, 9])])
def test_conversion_intervals_match_binomial_profile_likelihood(counts, successes):
    lift, rate = report_counts(counts, successes).lifts["b"], sum(successes) / sum(counts)
    threshold = compute_critical_value(compute_information(sum(counts), rate * (1 - rate)), 0.05)
    maximum = stats.binom.logpmf(successes, counts, np.divide(successes, counts)).sum()

    def compute_root_deviance(get_rate, low):
        result = optimize.minimize_scalar(
            lambda p: -stats.binom.logpmf(successes, counts, [p, get_rate(p)]).sum(),
            bounds=(low, 0.12 if rate > 0.01 else 0.005),
            options={"xatol": 1e-9},
        )
        return np.sqrt(2 * (maximum + result.fun))

    for limit, relative in zip(lift.interval, lift.relative_interval, strict=True):
        roots = [
            compute_root_deviance(lambda p, limit=limit: p + limit, max(-limit, 0)),
            compute_root_deviance(lambda p, relative=relative: p * (1 + relative), 0),
        ]
        assert roots == pytest.approx([threshold] * 2, rel=0.003)


def test_fixed_horizon_matches_welch_test():
    rng = np.random.default_rng(0)
    control, treatment = rng.lognormal(3, 1, 150), rng.lognormal(3.2, 1.2, 60)
    lift = report_samples(control, treatment, fixed_horizon=True, level=0.9).lifts["b"]
    expected = stats.ttest_ind(treatment, control, equal_var=False)
    assert lift.p_value == pytest.approx(expected.pvalue)
    assert lift.interval == pytest.approx(expected.confidence_interval(0.9))
    for limit in lift.relative_interval:  # Fieller's definition
        t_score = stats.ttest_ind(treatment, (1 + limit) * control, equal_var=False).statistic
        assert abs(t_score) == pytest.approx(stats.t.ppf(0.95, expected.df))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.integers(1, 10**7), st.integers(1, 10**4), st.floats(0, 1), st.floats(0, 1), st.booleans()
)
def test_intervals_contain_estimate_and_agree_with_verdict(first, second, p, q, fixed_horizon):
    successes = [round(first * p), round(second * q)]
    report = report_counts([first, second], successes, fixed_horizon=fixed_horizon)
    lift = report.lifts["b"]
    assert lift.interval[0] - 1e-12 <= lift.difference <= lift.interval[1] + 1e-12
    assert report.verdict.winner != "b" or (lift.interval[0] > 0 and lift.status == "better")
    assert report.verdict.winner != "a" or (lift.interval[1] < 0 and lift.status == "worse")
    json.dumps(report.to_dict(), allow_nan=False)
    assert "nan" not in str(report)


@pytest.mark.parametrize("fixed_horizon", [False, True])
def test_relative_lift_handles_zero_and_negative_control(fixed_horizon):
    lift = report_counts([500, 500], [0, 40], fixed_horizon=fixed_horizon).lifts["b"]
    assert (lift.difference, lift.relative, lift.relative_interval) == (0.08, None, None)
    noise = np.random.default_rng(0).normal(size=2000)
    noise -= noise.mean()
    lift = report_samples(noise - 10, noise - 9, fixed_horizon=fixed_horizon).lifts["b"]
    assert lift.relative == pytest.approx(0.1)
    assert 0.08 < lift.relative_interval[0] < 0.1 < lift.relative_interval[1] < 0.12
    lift = report_samples(noise + 0.01, noise + 1, fixed_horizon=fixed_horizon).lifts["b"]
    assert lift.relative_interval == (-np.inf, np.inf)


def test_difference_is_invariant_to_shift_scale_and_sign():
    control, treatment = np.random.default_rng(0).exponential([[1], [1.3]], (2, 2000))
    expected = np.array(report_samples(control, treatment).lifts["b"].interval)
    report = report_samples(1e9 - 5 * control, 1e9 - 5 * treatment, losses=True)
    assert report.lifts["b"].interval == pytest.approx(-5 * expected[::-1], rel=1e-4)
    assert (report.verdict.winner, report.lifts["b"].status) == ("b", "better")


def test_unbounded_outcome_with_few_events_has_infinite_interval():
    report = report_samples([0] * 999 + [40], [0] * 995 + [30] * 5)
    assert report.lifts["b"].interval == (-np.inf, np.inf)
    assert report.to_dict()["lifts"]["b"]["interval"] is None


def test_large_constant_outcome_has_no_winner():
    assert report_samples([1e17] * 50, [1e17] * 50).verdict.winner is None


def test_status_is_corrected_for_number_of_lifts():
    assert report_counts([5000] * 2, [500, 600]).lifts["b"].status == "better"
    assert report_counts([5000] * 4, [500, 600, 500, 500]).lifts["b"].status == "inconclusive"


@pytest.mark.parametrize(
    ("arms", "expected"),
    [
        (["test", "Control"], "Control"),
        (["bold", "old_page", "new_page"], "old_page"),
        (["A", "control group"], "control group"),
        (["Variant B", "Variant A"], "Variant A"),
        (["red", "uncontrolled"], "red"),
    ],
)
def test_control_is_recognised_by_name(arms, expected):
    assert find_control(arms) == expected
