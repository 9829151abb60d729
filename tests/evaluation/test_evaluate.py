import json
import pickle

import numpy as np
import polars as pl
import pytest

import bothworlds as bw
from benchmarks.evaluate_logs import repeat_rows, simulate_split
from benchmarks.evaluate_validity import simulate_added_arm


def make_visitors(counts, **constants):
    """Return shuffled rows from {arm: (visitors, conversions)}."""
    rows = [(arm, int(index < k)) for arm, (n, k) in counts.items() for index in range(n)]
    frame = pl.DataFrame(rows, ["variant", "converted"], orient="row")
    constants = {name: pl.lit(value) for name, value in constants.items()}
    return frame.sample(fraction=1, shuffle=True, seed=0).with_columns(**constants)


def get_check(result, name):
    return next(check for check in result.checks if check.name == name)


def list_arms(result):
    return sorted((arm.arm, arm.plays, round(arm.mean, 9)) for arm in result.report.arms)


def test_every_shape_gives_same_lift():
    counts = {"old": (2000, 200), "new": (2000, 300)}
    totals = {"variant": ["old", "new"], "visitors": [2000, 2000]}
    variances = [rate * (1 - rate) * 2000 / 1999 for rate in (0.1, 0.15)]
    results = [
        bw.evaluate(source)
        for source in (
            make_visitors(counts),
            make_visitors(counts, probability=0.5),
            totals | {"conversions": [200, 300]},
            totals | {"mean": [0.1, 0.15], "variance": variances},
        )
    ]
    for result in results:
        assert list_arms(result) == [("new", 2000, 0.15), ("old", 2000, 0.1)]
        assert (result.verdict.winner, result.lifts["new"].relative) == ("new", pytest.approx(0.5))
        assert result.lifts["new"].interval == pytest.approx(results[0].lifts["new"].interval)
        assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
        json.dumps(result.to_dict(), allow_nan=False)


def test_report_opens_with_answer_and_shows_target_only_on_request():
    frame = make_visitors({"old": (2000, 200), "new": (2000, 300)})
    text = " ".join(str(bw.evaluate(frame)).split())
    assert text.startswith("'new' is the best arm")
    assert "'new' has 15.0% against 10.0% for 'old', a lift of +50.0%" in text
    assert "SNIPS" not in text
    assert "SNIPS" in str(bw.evaluate(frame, "uniform"))


def test_report_has_enough_digits_to_tell_arms_apart():
    means = {"arm": ["a", "b"], "n": [9, 9], "mean": [1000.9, 1001.1], "variance": [4e4, 4e4]}
    assert "1,000.9" in str(bw.evaluate(means))


def test_experiments_are_not_pooled():
    first = make_visitors({"control": (300, 60), "test": (300, 200)}, experiment="cart")
    second = make_visitors({"control": (300, 90), "test": (300, 15)}, experiment="search")
    result = bw.evaluate(pl.concat([first, second]), control="control")
    winners = {name: group.verdict.winner for name, group in result.groups.items()}
    assert (result.verdict.winner, winners) == (None, {"cart": "test", "search": "control"})


def test_segments_are_corrected_for_multiplicity():
    counts = {"a": (5000, 500), "b": (5000, 605)}
    frame = pl.concat([make_visitors(counts, device=device) for device in "wxyz"])
    group, alone = bw.evaluate(frame, by="device").groups["x"], bw.evaluate(make_visitors(counts))
    assert (group.verdict.winner, alone.verdict.winner) == (None, "b")
    expected = bw.evaluate(make_visitors(counts), level=1 - 0.05 / 4).lifts["b"].interval
    assert group.lifts["b"].interval == pytest.approx(expected)
    assert group.snips == pytest.approx(0.1105)


def test_repeat_visitor_counts_once():
    frame = make_visitors({"a": (30, 1), "b": (30, 0)}).with_row_index("user_id")
    result = bw.evaluate(pl.concat([frame, *[frame.filter(converted=1)] * 40]))
    assert list_arms(result) == [("a", 30, round(1 / 30, 9)), ("b", 30, 0)]
    assert result.verdict.winner is None


def test_revenue_is_summed_per_visitor():
    orders = {"user_id": [1, 1, 2, 3, 4], "arm": list("aaabb"), "revenue": [10, 30, 0, 5, 0]}
    assert list_arms(bw.evaluate(orders)) == [("a", 2, 20), ("b", 2, 2.5)]


def test_visitors_in_several_arms_are_excluded_and_counted():
    frame = make_visitors({"a": (100, 10), "b": (100, 10)}).with_row_index("user_id")
    crossed = {
        "user_id": np.arange(80) // 2 + 500,
        "variant": ["a", "b"] * 40,
        "converted": [0, 1] * 40,
    }
    result = bw.evaluate(pl.concat([frame, pl.DataFrame(crossed, frame.schema)]))
    assert list_arms(result) == [("a", 100, 0.1), ("b", 100, 0.1)]
    assert get_check(result, "multiple_arms").value == 40


def test_rows_stay_units_if_each_was_randomised():
    frame = make_visitors({"a": (500, 50), "b": (500, 150)}, probability=0.5)
    result = bw.evaluate(frame.with_columns(user_id=pl.row_index() % 200))
    assert (result.rows, result.verdict.winner) == (1000, "b")


def test_duplicate_events_are_dropped_and_counted():
    frame = make_visitors({"a": (200, 20), "b": (200, 20)}).with_row_index("event_id")
    result = bw.evaluate(pl.concat([frame, *[frame.filter(variant="b", converted=1)] * 3]))
    assert list_arms(result) == [("a", 200, 0.1), ("b", 200, 0.1)]
    assert get_check(result, "duplicate_ids").value == 60


@pytest.mark.parametrize("constants", [{}, {"probability": 0.5}])
def test_sample_ratio_mismatch_blocks_verdict(constants):
    result = bw.evaluate(make_visitors({"a": (200, 20), "b": (300, 150)}, **constants))
    assert (result.verdict.winner, result.verdict.status) == (None, "blocked")
    assert get_check(result, "sample_ratio_mismatch").value == pytest.approx(7.74e-6, rel=0.01)


def test_stated_allocation_is_checked():
    frame = make_visitors({"a": (200, 20), "b": (300, 150)})
    assert bw.evaluate(frame, allocation={"a": 2, "b": 3}).verdict.winner == "b"
    counts = {"arm": ["a", "b"], "trials": [200, 300], "successes": [20, 150]}
    assert bw.evaluate(counts, allocation={"a": 1, "b": 1}).verdict.status == "blocked"
    unstated = bw.evaluate(counts)
    assert unstated.verdict.winner == "b"
    assert "sample ratio mismatch" in unstated.notes[0]


def test_filtered_adaptive_log_is_a_mismatch():
    rng = np.random.default_rng(0)
    run = simulate_split(repeat_rows([0.3, 0.3], 8000), rng.dirichlet([9, 9], 8000), rng)
    is_lost = (run.played == 1) & (run.rewards == 0) & (rng.random(8000) < 0.3)
    for with_distribution in (False, True):
        frame = run.to_frame(with_distribution)
        assert bw.evaluate(frame).verdict.status == "undecided"
        assert bw.evaluate(frame.filter(~is_lost)).verdict.status == "blocked"


@pytest.mark.parametrize("options", [{}, {"arms": ["control", "test"], "floor": 0.5}])
def test_spurious_arm_is_left_out(options):
    counts = {"control": (300, 15), "test": (300, 60), "tset": (2, 1)}
    result = bw.evaluate(make_visitors(counts, probability=0.5), **options)
    assert result.verdict.winner == "test"
    assert "'tset'" in result.notes[0]


def test_sample_ratio_check_ignores_arms_that_were_not_selected():
    frame = make_visitors({"control": (900, 45), "test": (900, 180), "holdout": (200, 9)})
    assert bw.evaluate(frame).verdict.status == "blocked"
    assert bw.evaluate(frame, arms=["control", "test"]).verdict.winner == "test"


def test_rounded_propensities_are_a_fixed_split():
    counts = dict.fromkeys("abcde", (300, 6)) | {"f": (300, 60)}
    result = bw.evaluate(make_visitors(counts, probability=0.17), dict.fromkeys(counts, 0.17))
    assert (result.verdict.winner, result.snips) == ("f", pytest.approx(0.05))


def test_subsampled_rows_are_weighted():
    frame = make_visitors({"a": (19, 10), "b": (19, 10)}, probability=0.5)
    result = bw.evaluate(frame.with_columns(pdrop=0.9 * (1 - pl.col("converted"))))
    assert (result.snips, result.ips, result.report.arms[0].mean) == pytest.approx([0.1] * 3)


def test_arm_added_half_way_is_compared_with_concurrent_rows():
    frame, options = simulate_added_arm(np.random.default_rng(0))
    result = bw.evaluate(frame, **options)
    assert result.verdict.status == "undecided"
    assert result.lifts["2"].control_mean == pytest.approx(0.4, abs=0.05)


def test_sorting_by_arm_does_not_look_like_added_arms():
    frame = make_visitors({"a": (500, 50), "b": (500, 150)}, probability=0.5)
    assert bw.evaluate(frame.sort("variant")).verdict.winner == "b"


@pytest.mark.parametrize("with_distribution", [False, True])
def test_removed_arm_need_not_be_beaten(with_distribution):
    distribution = np.repeat([[1 / 3] * 3, [0.5, 0.5, 0]], [90, 3000], axis=0)
    run = simulate_split(repeat_rows([0.1, 0.3, 0.3], 3090), distribution, np.random.default_rng(0))
    verdict = bw.evaluate(run.to_frame(with_distribution)).verdict
    assert verdict.winner == "1"
    assert "best remaining arm" in verdict.text


def test_daily_counts_with_a_ramp_are_stratified():
    counts = {
        "date": ["2026-01-01"] * 2 + ["2026-01-02"] * 2,
        "variant": ["a", "b"] * 2,
        "visitors": [9000, 1000, 1000, 9000],
        "conversions": [900, 50, 600, 4950],
    }
    result = bw.evaluate(counts)
    assert list_arms(result) == [("a", 10_000, 0.35), ("b", 10_000, 0.3)]
    assert result.verdict.winner == "a"


def test_covariate_narrows_interval_and_must_be_balanced():
    rng = np.random.default_rng(0)
    arm, (before, noise) = np.arange(6000) % 2, rng.normal(size=(2, 6000))
    after = 10 + 0.7 * before + np.sqrt(0.51) * noise + 0.1 * arm
    frame = pl.DataFrame({"arm": arm, "reward": after, "before": before})
    plain, adjusted = (bw.evaluate(frame, covariate=name).lifts["1"] for name in (None, "before"))
    assert np.ptp(adjusted.interval) / np.ptp(plain.interval) == pytest.approx(0.714, abs=0.02)
    assert adjusted.interval[0] < 0.1 < adjusted.interval[1]
    leaked = frame.with_columns(before=before + arm)
    assert bw.evaluate(leaked, covariate="before").verdict.status == "blocked"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control": "c"}, "control 'c' is not one of the arms 'a', 'b'"),
        ({"arms": ["a", "c"]}, "never show 'c'"),
        ({"target": "a"}, "needs a row per decision"),
    ],
)
def test_invalid_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bw.evaluate({"arm": ["a", "b"], "trials": [9, 9], "successes": [1, 2]}, **options)


@pytest.mark.parametrize("outcome", ["reward", "loss"])
def test_report_says_when_lower_is_better(outcome):
    report = str(bw.evaluate({"arm": list("abab"), outcome: [0, 1, 0, 1]}))
    assert ("Lower is better" in " ".join(report.split())) == (outcome == "loss")
