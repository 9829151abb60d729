import numpy as np
import pytest

import bothworlds as bw
from benchmarks import evaluate_validity
from benchmarks.evaluate_logs import Looks, repeat_rows, simulate_policy, simulate_split
from bothworlds.evaluation import ArmTally

ROW_CASES = dict(evaluate_validity.list_row_cases())


def make_tally(rates, count=5000):
    tally = ArmTally()
    tally.add_aggregates(list(rates), [count] * len(rates), list(rates.values()))
    return tally


@pytest.mark.parametrize("sigma", [None, 0, 1])
def test_benchmark_looks_match_evaluate(sigma):
    rng, means = np.random.default_rng(0), repeat_rows([0.2, 0.1, 0.4], 2500)
    run = simulate_split(means, repeat_rows([0.4, 0.2, 0.4], 2500), rng, sigma)
    run = simulate_policy(means, rng, floor=0.2) if sigma is None else run
    winners = [bw.evaluate(run.to_frame()[:n]).verdict.winner for n in range(100, 2501, 300)]
    assert Looks(run).find_winners()[::3].tolist() == [int(winner or -1) for winner in winners]
    assert set(winners) == {None, "2"}


@pytest.mark.slow
@pytest.mark.parametrize("case", ROW_CASES)
def test_error_rates_under_peeking(case):
    rng = np.random.default_rng(0)
    results = [evaluate_validity.measure_row_case(ROW_CASES[case], rng) for _ in range(400)]
    assert np.mean(results, axis=0).max() <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / 400)


@pytest.mark.parametrize(
    "case",
    [
        "revenue from all, sigma 2, 90/10",
        "propensities differ by segment",
        "propensity 0.001 in the best segment",
        "propensity 0.02 in a small best segment",
        "ramp from 50/50 to 98/2",
        "LB-INF-V, equal arms, rates rise 5 times",
    ],
)
def test_confounded_and_skewed_logs_rarely_give_wrong_winner(case):
    rng = np.random.default_rng(0)
    results = [evaluate_validity.measure_row_case(ROW_CASES[case], rng) for _ in range(20)]
    assert np.sum(results, axis=0).max() <= 3


@pytest.mark.parametrize("with_distribution", [False, True])
def test_means_agree_with_verdict_under_simpsons_paradox(with_distribution):
    means = np.repeat([[0.2, 0.1], [0.8, 0.7]], 10_000, axis=0)
    distribution = np.repeat([[0.9, 0.1], [0.1, 0.9]], 10_000, axis=0)
    run = simulate_split(means, distribution, np.random.default_rng(0))
    report = bw.evaluate(run.to_frame(with_distribution), arms=[0, 1]).report
    assert report.arms[0].observed_mean < report.arms[1].observed_mean
    assert [arm.mean for arm in report.arms] == pytest.approx([0.5, 0.4], abs=0.02)
    assert report.verdict.winner == "0"


def test_unbeaten_rivals_are_listed_closest_first():
    verdict = make_tally({"a": 0.115, "b": 0.12, "c": 0.05, "d": 0.119}).report().verdict
    assert (verdict.winner, verdict.leader, verdict.unbeaten) == (None, "b", ["d", "a"])


def test_removed_arms_stay_in_multiplicity_correction():
    assert make_tally({"low": 0.1, "high": 0.122}).report().verdict.winner == "high"
    tally = make_tally({"low": 0.1, "high": 0.122} | {str(arm): 0.111 for arm in range(28)})
    assert tally.report(["low", "high"]).verdict.winner is None
    assert tally.report(["high"]).verdict.winner is None


def test_winner_survives_removal_of_beaten_arms():
    tally = make_tally({"a": 0.1, "b": 0.122, "c": 0.09})
    for among in (None, ["a", "b"], ["b"]):
        assert tally.report(among).verdict.winner == "b"


def test_dropped_rewards_block_only_if_they_could_change_verdict():
    tally = make_tally({"a": 0.1, "b": 0.13})
    assert tally.report(dropped={"a": 200, "b": 200}).verdict.winner == "b"
    assert tally.report(dropped={"a": 200}).verdict.status == "blocked"
    assert tally.report(dropped={"b": -200}).verdict.status == "blocked"


def test_blocked_arm_cannot_win():
    verdict = make_tally({"a": 0.1, "b": 0.13}).report(blocked={"b": "it harms 'speed'"}).verdict
    assert (verdict.winner, verdict.leader) == (None, "b")
    assert "harms 'speed'" in verdict.text


def test_forecast_is_where_same_rates_give_winner():
    rates = {"a": 0.1, "b": 0.11}
    count = 5000 + make_tally(rates).report().verdict.remaining_visitors // 2
    assert make_tally(rates, int(count * 1.03)).report().verdict.winner == "b"
    assert make_tally(rates, int(count * 0.9)).report().verdict.winner is None


def test_tiny_propensity_never_finishes():
    verdict = make_tally({"a": 0.1, "b": 0.11}).report(allocation={"a": 1e-4, "b": 1}).verdict
    assert verdict.remaining_visitors is None
    assert "never finish" in verdict.advice
    assert "floor" in verdict.advice
