import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bothworlds as bw
from benchmarks.evaluate_logs import compute_log_wealth, simulate_policy
from bothworlds.evaluation import blocks
from bothworlds.evaluation.off_policy.estimator import ALPHA_FRACTIONS

PROBABILITIES = np.array([0.2, 0.8, 0.0])
TARGET = dict(enumerate(PROBABILITIES))


def make_random_log(seed, rows=300, masked=False):
    """Return the log, and its rows x arms distribution."""
    rng = np.random.default_rng(seed)
    distribution = rng.dirichlet(np.full(3, 2), rows)
    if masked:
        distribution *= (rng.random((rows, 3)) < 0.6) | (np.arange(3) == 2)
        distribution /= distribution.sum(axis=1, keepdims=True)
    played = (rng.random((rows, 1)) > distribution.cumsum(axis=1)).sum(axis=1)
    propensities = distribution[np.arange(rows), played]
    return {"arm": played, "reward": rng.random(rows), "probability": propensities}, distribution


def compute_naive_estimates(log, targets):
    """Return IPS, SNIPS, DR and effective sample size, from each row's target distribution."""
    weights, rewards, terms, history = [], [], [], [[], [], []]
    for arm, reward, propensity, target in zip(*log.values(), targets, strict=True):
        model = np.array([np.mean(earlier) if earlier else 0 for earlier in history])
        history[arm].append(reward)
        if target.any():
            target = target / target.sum()
            weights.append(target[arm] / propensity)
            rewards.append(reward)
            terms.append(weights[-1] * (reward - model[arm]) + target @ model)
    total, weight = np.dot(weights, rewards), sum(weights)
    size = weight**2 / np.dot(weights, weights)
    return pytest.approx((total / len(weights), total / weight, np.mean(terms), size))


def get_estimates(estimate):
    return estimate.ips, estimate.snips, estimate.dr, estimate.effective_sample_size


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_estimates_match_their_definitions(seed):
    log, _ = make_random_log(seed, 100)
    for target, probabilities in (
        (TARGET, PROBABILITIES),
        ("uniform", np.ones(3)),
        (1, np.eye(3)[1]),
    ):
        assert get_estimates(bw.evaluate(log, target)) == compute_naive_estimates(
            log, np.tile(probabilities, (100, 1))
        )


def test_target_is_renormalised_over_eligible_arms():
    log, distribution = make_random_log(0, masked=True)
    listed = {"eligible": ["|".join(map(str, np.flatnonzero(row))) for row in distribution]}
    columns = {f"p:{arm}": column for arm, column in enumerate(distribution.T)}
    for eligibility in (listed, columns):
        estimate = bw.evaluate(log | eligibility, TARGET)
        assert get_estimates(estimate) == compute_naive_estimates(
            log, PROBABILITIES * (distribution > 0)
        )
        assert estimate.interval[0] < 0.5 < estimate.interval[1]
        assert any("none of the target's arms was eligible" in note for note in estimate.notes)


def test_eligible_arm_with_zero_propensity_stays_in_target():
    shown = np.arange(2000) > 0  # a greedy policy, which plays the better arm after one row
    log = {"arm": shown * 1, "reward": shown, "probability": np.ones(2000)}
    log |= {"p:0": ~shown, "p:1": shown}
    assert any(
        "In 2,000 rows some of the target's" in note for note in bw.evaluate(log, "uniform").notes
    )
    low, high = bw.evaluate(log | {"eligible": ["0|1"] * 2000}).interval
    assert low <= 0.5 <= high


def test_per_row_target_matches_fixed_target():
    log, _ = make_random_log(1)
    probabilities, fixed = PROBABILITIES[log["arm"]], bw.evaluate(log, TARGET)
    weights, rewards = probabilities / log["probability"], log["reward"]
    earlier = np.r_[0, rewards.cumsum()[:-1] / np.arange(1, len(rewards))]
    expected = fixed.ips, fixed.snips, np.mean(weights * (rewards - earlier) + earlier)
    for options in ({"target": "new"}, {"target_column": "new"}, {"target": probabilities}):
        estimate = bw.evaluate(log | {"new": probabilities}, **options)
        assert get_estimates(estimate)[:3] == pytest.approx(expected)
        assert estimate.interval == pytest.approx(fixed.interval)


@pytest.mark.parametrize(("rate", "centre"), [(0.05, None), (0.05, 0), (0.5, 0.5), (0.9, 1)])
def test_interval_limits_are_where_wealth_reaches_threshold(rate, centre):
    run = simulate_policy(np.full((3000, 3), rate), np.random.default_rng(0), floor=0.05)
    low, high = bw.evaluate(run.to_frame(centre is not None), TARGET).interval
    threshold = pytest.approx(-np.log(0.025 * ALPHA_FRACTIONS.get(centre, 1)), abs=1e-5)
    assert compute_log_wealth(run, PROBABILITIES, low, centre)[0, -1] == threshold
    assert compute_log_wealth(run, PROBABILITIES, high, centre)[1, -1] == threshold


def test_blocks_and_row_order_do_not_matter(monkeypatch):
    log, _ = make_random_log(2, 2000)
    first = bw.evaluate(log, floor=log["probability"].min())
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 7)
    assert get_estimates(bw.evaluate(log)) == pytest.approx(get_estimates(first))
    ordered = bw.evaluate(pl.DataFrame(log).sort("arm", "reward"), floor=log["probability"].min())
    assert ordered.interval == pytest.approx(first.interval)


def test_floor_narrows_interval_of_rare_clicks():
    run = simulate_policy(np.full((20_000, 3), 0.01), np.random.default_rng(0), floor=0.1)
    plain, floored = (bw.evaluate(run.to_frame(False), 0, floor=f).interval for f in (0, 0.1))
    assert 0.01 < floored[1] < plain[1] / 2


def test_estimates_scale_with_bounds():
    log, _ = make_random_log(3)
    unit = bw.evaluate(log)
    costs = {"arm": log["arm"], "cost": 100 * log["reward"] - 50, "pscore": log["probability"]}
    scaled = bw.evaluate(costs, bounds=(-50, 50))
    assert scaled.outcome == "loss"
    assert scaled.interval == pytest.approx(100 * np.array(unit.interval) - 50)
    assert scaled.snips == pytest.approx(100 * unit.snips - 50)
    assert scaled.ips == pytest.approx(np.mean(costs["cost"] / log["probability"]) / 3)


@pytest.mark.parametrize("clicks", [0, 1])
@pytest.mark.parametrize("rows", [2, 1000])
def test_intervals_are_wide_without_clicks(clicks, rows):
    log = {"arm": np.arange(rows) % 2, "click": np.arange(rows) < clicks, "pscore": [0.5] * rows}
    estimate = bw.evaluate(log, 0)
    for low, high in (estimate.interval, estimate.approximate_interval):
        assert 0 <= low <= estimate.snips <= high <= 1
        assert high > 3 / (rows + 2)
    assert estimate.verdict.status == "insufficient_data"
    assert "too few events" in estimate.notes[0]
    json.dumps(estimate.to_dict(), allow_nan=False)


def test_tiny_probabilities_stay_finite():
    log = {"arm": ["a", "b"] * 500, "reward": [1, 0] * 500, "probability": [1e-30, 1] * 500}
    estimate = bw.evaluate(log)
    json.dumps(estimate.to_dict(), allow_nan=False)
    assert estimate.interval == (0, 1)


def test_integer_arms_are_names():
    log = {"item_id": [3, 90] * 20, "click": [1, 0] * 20, "pscore": [0.5] * 40}
    estimate = bw.evaluate(log)
    assert (estimate.arms, estimate.ips) == (["3", "90"], 0.5)
    assert estimate.target == "uniform over 2 arms"
    assert bw.evaluate(log, arms=[3]).ips == 1
    for options in ({"target": {3: 0.5, 4: 0.5}}, {"target": "4"}, {"arms": [3, 4, 90]}):
        with pytest.raises(ValueError, match=r"never shows? '4'"):
            bw.evaluate(log, **options)


def test_unplayed_eligible_arm_widens_interval():
    log = {"arm": ["a"] * 50, "reward": [0] * 50, "probability": [0.999] * 50}
    estimate = bw.evaluate(log | {"p:a": [0.999] * 50, "p:b": [0.001] * 50}, "uniform")
    assert estimate.interval[1] > 0.5
    assert any("never played 'b'" in note for note in estimate.notes)


def test_inconsistent_propensities_give_uninformative_interval():
    log = {"arm": [0, 1] * 500, "reward": [0, 0, 1, 1] * 250, "probability": [0.1] * 1000}
    estimate = bw.evaluate(log)
    assert estimate.interval == (0, 1)
    assert "weights average 5 and not 1" in str(bw.evaluate(log, "uniform"))


def test_slate_counts_as_one_decision():
    """Rows that repeat one visitor's outcome add no confidence."""
    single = {"arm": [0, 1] * 200, "reward": [1, 0, 0, 0] * 100, "probability": [0.5] * 400}
    slates = {name: np.repeat(column, 2) for name, column in single.items()}
    slates |= {"id": np.arange(800) // 2, "position": [1, 2] * 400}
    expected = pytest.approx(bw.evaluate(single).interval)
    assert bw.evaluate(slates).interval == expected
    assert bw.evaluate(slates, position=2).interval == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": {0: 0.5, 1: 0.2}}, "add up to 0.7"),
        ({"target": {0: 1.5, 1: -0.5}}, "probability of 0 must"),
        ({"target": [0.5, 0.5]}, "each of the 300 rows"),
        ({"target": np.full(300, 2)}, "row 1 is not a probability"),
        ({"target": np.zeros(300)}, "cannot estimate"),
        ({"target": 0, "target_column": "reward"}, "not both"),
        ({"target": 2, "arms": [0, 1]}, "not among the arms"),
        ({"arms": "012"}, "list of names"),
        ({"level": 95}, "level"),
        ({"bounds": (1, 0)}, "bounds"),
    ],
)
def test_invalid_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bw.evaluate(make_random_log(0)[0], **options)


@pytest.mark.parametrize(
    ("campaign", "ips", "snips", "size"),
    [("men", 0.0030086, 0.0031894, 655.7), ("all", 0.0023596, 0.0023337, 340.4)],
)
def test_open_bandit_estimates_match_reference(campaign, ips, snips, size, real_data):
    estimate = bw.evaluate(real_data / "open_bandit" / f"bts_{campaign}.csv")
    assert (estimate.ips, estimate.snips) == pytest.approx((ips, snips), abs=5e-8)
    assert estimate.effective_sample_size == pytest.approx(size, abs=0.05)
    truth = pl.read_csv(real_data / "open_bandit" / f"random_{campaign}.csv")["click"].mean()
    assert estimate.interval[0] < truth < estimate.interval[1] < 0.17
    assert estimate.approximate_interval[0] < truth < estimate.approximate_interval[1] < 0.02
