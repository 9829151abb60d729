import base64
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bothworlds as bw
from benchmarks.evaluate_logs import repeat_rows, simulate_policy, simulate_split
from bothworlds.evaluation import ArmTally


def serialize_tally(tally):
    return json.dumps(tally.to_dict(), allow_nan=False)


def simulate_masked_run(seed, row_count=400):
    rng = np.random.default_rng(seed)
    distribution = rng.dirichlet([3] * 3, row_count) * (rng.random((row_count, 3)) < [1, 0.7, 0.7])
    distribution /= distribution.sum(axis=1, keepdims=True)
    return simulate_split(repeat_rows([0.3, 0.5, 0.6], row_count), distribution, rng, sigma=0.5)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 9))
def test_lift_is_weighted_mean_over_common_rows_in_any_batches(seed, batch_count):
    run, tally = simulate_masked_run(seed), ArmTally(bounds=None)
    for rows in np.array_split(np.arange(400), batch_count)[::-1]:
        columns = run.played, run.probabilities, run.rewards, run.distribution
        tally.add(["a", "b", "c"], *(column[rows] for column in columns))
        tally = ArmTally.from_dict(json.loads(serialize_tally(tally)))
    is_common = run.distribution[:, 1:].all(axis=1)
    expected = [
        np.average(run.rewards, weights=is_common * (run.played == arm) / run.probabilities)
        for arm in (1, 2)
    ]
    lift = tally.report(control="b").lifts["c"]
    assert [lift.control_mean, lift.mean] == pytest.approx(expected)
    assert lift.interval == pytest.approx(
        bw.evaluate(run.to_frame(), control=1).lifts["2"].interval
    )


def test_added_arm_is_compared_only_with_concurrent_rows():
    tally = ArmTally(bounds=(0, 10))
    tally.add(["a", "b"], [0, 1] * 200, [0.5] * 400, [8, 2] * 200, [0.5, 0.5])
    assert tally.report().verdict.winner == "a"
    report = tally.report(["a", "new"])
    assert report.verdict.winner is None
    assert (report.arms[1].mean, report.arms[1].interval) == (None, (0, 10))
    assert tally.arms == ["a", "b"]
    tally.add(["new", "a"], [0, 1] * 200, [0.5] * 400, [6, 4] * 200, [0.5, 0.5])
    assert tally.report(["a", "new"]).verdict.winner == "new"
    assert tally.report(control="a").lifts["new"].difference == pytest.approx(2)
    assert tally.report().verdict.unbeaten == ["b"]


def test_outcomes_beyond_bounds_keep_their_value():
    tally = ArmTally(bounds=(0, 10))
    tally.add(["a"], [0, 0], [1, 1], [-5, 45])
    assert tally.report().arms[0].mean == 20


def test_empty_tally_has_no_verdict():
    assert ArmTally().report().arms == []
    assert "too few rows" in str(ArmTally().report(["a", "b"]))


def test_size_is_linear_in_arms_and_constant_in_rows():
    rng, tally, arms = np.random.default_rng(0), ArmTally(), list(map(str, range(500)))
    for _ in range(3):
        played = rng.integers(0, 500, 20_000)
        tally.add(arms, played, [0.002] * 20_000, rng.random(20_000), [0.002] * 500)
        assert len(serialize_tally(tally)) < 120 * 500
    assert ArmTally.from_dict(tally.to_dict()).report() == tally.report()


def test_too_many_partly_eligible_arms_block_verdict():
    tally = ArmTally()
    for first in range(0, 210, 30):
        tally.add_aggregates(list(map(str, range(first, first + 30))), [50] * 30, [0.1] * 30)
    assert "More than 200 arms" in ArmTally.from_dict(tally.to_dict()).report().verdict.text


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (([2], [0.5], [1], None), "indices"),
        (([-1], [0.5], [1], None), "indices"),
        (([0], [0], [1], None), "above 0"),
        (([0], [0.5], [np.nan], None), "finite"),
        (([0, 1], [0.5], [1], None), "one entry"),
        (([0], [0.5], [1], [1.0]), "2 columns"),
        (([0], [0.5], [1], [0.0, 1.0]), "arm played"),
    ],
)
def test_invalid_batch_changes_nothing(batch, message):
    tally = ArmTally()
    with pytest.raises(ValueError, match=message):
        tally.add(["a", "b"], *batch)
    assert serialize_tally(tally) == serialize_tally(ArmTally())


@pytest.mark.parametrize("damage", [{"version": 3}, {"arms": ["a"]}, {"totals": "AAAA"}])
def test_damaged_tally_is_refused(damage):
    with pytest.raises(ValueError, match="cannot load"):
        ArmTally.from_dict(ArmTally().to_dict() | damage)


def test_version_1_migrates_to_same_means_and_verdict():
    run = simulate_policy(repeat_rows([0.3, 0.1], 3000), np.random.default_rng(0), floor=0.2)
    saved = {"version": 1, "bounds": [2, 12], "slate": 1, "losses": False, "arms": ["0", "1"]}
    for name, weights in (("plain", 1.0), ("weighted", 1 / run.probabilities)):
        w, x = (run.played == [[0], [1]]) * weights, run.rewards
        moments = np.stack([w, w * x, w * w, w * w * x, (w * x) ** 2], axis=1).sum(axis=2)
        saved[name] = base64.b64encode(moments.astype("<f8").tobytes()).decode()
    current = ArmTally((2, 12))
    current.add(["0", "1"], run.played, run.probabilities, 2 + 10 * run.rewards)
    report = ArmTally.from_dict(saved).report()
    assert report.verdict.winner == "0"
    assert report.lifts["1"].interval == pytest.approx(current.report().lifts["1"].interval, 1e-3)


@pytest.mark.slow
def test_import_loads_no_reader_or_scipy_special():
    code = "import sys, bothworlds.evaluation; print({'polars', 'scipy.special'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
