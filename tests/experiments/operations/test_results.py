import json

import numpy as np
import pytest

import bothworlds as bw
from bothworlds.experiments.operations import analysis, decision_range
from tests.experiments.conftest import advance_time, get_fields, run_visitors


def get_means(result):
    return {estimate["arm"]: estimate["mean"] for estimate in result["estimates"]}


def assert_agrees_with_export(experiment, path):
    summary = experiment.summary()
    experiment.export(path)
    result = bw.evaluate(path, control=summary["baseline_arm"])
    assert result.verdict.winner == summary["winner"]
    assert {arm.arm: arm.mean for arm in result.report.arms} == pytest.approx(get_means(summary))
    for arm, lift in result.lifts.items():
        assert lift.interval == pytest.approx(summary["lifts"][arm]["interval"], rel=1e-5)


def test_control_gives_lifts_and_winner_that_agree_with_export(create, tmp_path):
    hero = create(["new", "old", "other"], control="old")
    for _ in range(3):
        run_visitors(hero, 1000, {"old": 0.2, "new": 0.35, "other": 0.2})
    summary = json.loads(json.dumps(hero.summary(), allow_nan=False))
    low, high = summary["lifts"]["new"]["relative_interval"]
    assert (summary["winner"], summary["goal"], summary["binary"]) == ("new", "winner", True)
    assert 0 < low < 0.75 < high
    assert hero.store.list_experiments()[0]["winner"] == "new"
    assert [point["settled"] for point in summary["timeline"]] == [1000, 2000, 3000]
    assert (
        summary["timeline"][-1]["lifts"]["new"]["interval"] == summary["lifts"]["new"]["interval"]
    )
    for series in (summary["traffic"]["counts"], summary["outcomes"]["counts"]):
        assert [sum(counts.values()) for counts in series if counts] == [1000] * 3
    assert sum(sum(one.values()) for one in summary["outcomes"]["totals"]) == summary["rewarded"]
    assert_agrees_with_export(hero, tmp_path / "log.csv")

    for arm in ("other", "old"):
        hero.remove_arm(arm)
        run_visitors(hero, 100, {"new": 0.35, "old": 0.2})
        assert get_fields(hero, "winner") == ("new",)
        assert list(get_means(hero.summary())) == ["new", "old", "other"]
        assert_agrees_with_export(hero, tmp_path / "log.parquet")


def test_removing_arms_keeps_multiplicity_correction(create_in_memory, tmp_path):
    winners = []
    for arm_count in (2, 30):
        hero = create_in_memory(arm_count, policy="uniform")
        rates = dict.fromkeys(range(arm_count), 0.138) | {0: 0.112, 1: 0.164}
        run_visitors(hero, 2000 * arm_count, rates)
        for arm in range(2, arm_count):
            hero.remove_arm(arm)
        winners += get_fields(hero, "winner")
    assert winners == ["1", None]
    assert_agrees_with_export(hero, tmp_path / "log.parquet")


@pytest.mark.parametrize(
    ("policy", "expected_floor"), [(None, 0), ("recommended", 1 / 6), ("exp3-p:horizon=99", 0)]
)
def test_control_makes_flexible_policy_explore(create_in_memory, policy, expected_floor):
    hero = create_in_memory(list("abc"), control="a", policy=policy)
    assert get_fields(hero, "floor") == pytest.approx((expected_floor,))
    assert (hero.bandit().policy == bw.TopTwo()) == (policy is None)


@pytest.mark.slow
@pytest.mark.parametrize("policy", [None, "recommended"])
def test_experiment_with_control_finishes_on_rare_clicks(create_in_memory, policy):
    rates, random, winners = {"a": 0.02, "b": 0.02, "c": 0.03}, np.random.default_rng(0), []
    for _ in range(20):
        hero = create_in_memory(list(rates), control="a", policy=policy)
        for _ in range(25):
            decisions = hero.decide_many(2000)
            hero.reward_many({one.id: 1 for one in decisions if random.random() < rates[one.arm]})
            advance_time(hero, 3602)
        winners += get_fields(hero, "winner")
    assert set(winners) <= {"c", None}
    assert winners.count("c") >= 17


def test_default_floor_follows_arm_count(create_in_memory):
    hero = create_in_memory(control="a", policy="recommended")
    for arm in "cdefgh":
        hero.add_arm(arm)
    run_visitors(hero, 4000, {"a": 0.9})
    assert min(hero.probabilities().values()) == pytest.approx(1 / 16)


@pytest.mark.parametrize("status", ["conflict", "late"])
@pytest.mark.parametrize(("favored_arm", "winner"), [("a", None), ("b", "b")])
def test_dropped_rewards_block_verdict_that_they_could_change(
    create_in_memory, status, favored_arm, winner
):
    hero = create_in_memory(policy="uniform")
    run_visitors(hero, 4000, {"a": 0.2, "b": 0.3})
    assert get_fields(hero, "winner") == ("b",)
    ids = hero.log().filter(arm=favored_arm, reward=int(status == "conflict"))["id"]
    dropped = dict.fromkeys(ids[:300], 0.9)
    assert set(hero.reward_many(dropped)) == {status}
    summary = hero.summary()
    (check,) = (check for check in summary["checks"] if not check["passed"])
    assert (summary["winner"], check["name"], check["value"]) == (winner, "dropped_rewards", 300)
    hero.settle()
    assert hero.store.list_experiments()[0]["winner"] == winner


@pytest.mark.parametrize(("direction", "auto_disable"), [("minimize", True), ("maximize", False)])
def test_harmed_guardrail_blocks_verdict(create_in_memory, direction, auto_disable):
    settings = {"guardrails": {"metric": direction}, "auto_disable": auto_disable}
    hero = create_in_memory(list("abc"), control="a", fallback="b", **settings)
    decisions = hero.decide_many(3000)
    hero.reward_many({one.id: 1 for one in decisions[::2] if one.arm == "b"})
    rates = {"a": 5, "c": 5, "b": 2 if direction == "minimize" else 50}
    hero.track_events(
        {"id": one.id, "metric": "metric"}
        for index, one in enumerate(decisions)
        if index % rates[one.arm] == 0
    )
    advance_time(hero)
    summary = hero.summary()
    assert summary["winner"] is None
    assert summary["metrics"]["metric"]["harmed_arms"] == ["b"]
    assert summary["metrics"]["metric"]["lifts"]["b"]["status"] == "worse"
    if auto_disable:
        assert (summary["arms"], summary["fallback"]) == (["a", "c"], "a")
        assert summary["history"][-1]["details"] == {"arm": "b", "metric": "metric"}
        with pytest.raises(ValueError, match="harms a guardrail"):
            hero.add_arm("b")
    else:
        assert "harms the guardrail 'metric'" in summary["verdict"]


def test_segments_come_from_low_cardinality_features(create):
    hero = create(policy="uniform")
    for device, rates in (("phone", {"a": 0.1, "b": 0.4}), ("desktop", {"a": 0.4, "b": 0.1})):
        contexts = [{"device": device, "email": f"{i}@x", "age": 30} for i in range(1000)]
        run_visitors(hero, 1000, rates, context=contexts)
    segments, winner = get_fields(hero, "segments", "winner")
    assert (list(segments), winner) == (["device"], None)
    winners = {
        level: (one["winner"], one["decisions"]) for level, one in segments["device"].items()
    }
    assert winners == {"desktop": ("a", 1000), "phone": ("b", 1000)}
    assert segments["device"]["phone"]["lifts"]["b"]["difference"] == pytest.approx(0.3, abs=0.01)

    hero.update_settings(segment_by=["age", "email"])
    segments = hero.summary()["segments"]
    assert segments["age"]["30"]["decisions"] == 2000
    assert len(segments["email"]) == analysis.MAX_LEVELS + 1
    assert sum(level["decisions"] for level in segments["email"].values()) == 2000


@pytest.mark.parametrize(("baseline", "expected"), [("uniform", 0.2), ("control", 0.4)])
def test_holdout_measures_gain_over_baseline(create_in_memory, baseline, expected):
    settings = {"allocation": {"a": 0, "b": 1}, "holdout_baseline": baseline}
    hero = create_in_memory(control="a", holdout=0.25, **settings)
    hero.update_settings(allocation={"a": 1e-9, "b": 1})
    decisions = hero.decide_many(8000)
    hero.reward_many({one.id: 0.5 if one.arm == "b" else 0.1 for one in decisions})
    advance_time(hero)
    log, result = hero.log(), hero.summary()["holdout_result"]
    assert log["holdout"].mean() == pytest.approx(0.25, abs=0.025)
    assert log["p:a"][0] == pytest.approx(0.125 if baseline == "uniform" else 0.25)
    assert result["lift"]["difference"] == pytest.approx(expected, abs=0.025)
    assert get_means(result)["policy"] == pytest.approx(0.5)


def test_deferred_analysis_gives_same_summary(create_in_memory, monkeypatch):
    monkeypatch.setattr(decision_range, "MAX_DECISIONS", 150)
    hero = create_in_memory()
    hero.reward_many({one.id: 1 for one in hero.decide_many(100)[::3]})
    advance_time(hero)
    hero.commit_group(settle=True, serving=True)
    with hero.repository.begin_read() as transaction:
        assert (transaction.row.settled, transaction.row.analyzed) == (100, 0)
    estimates = hero.summary()["estimates"]
    hero.settle()
    assert hero.summary()["estimates"] == estimates
    assert sum(estimate["plays"] for estimate in estimates) == 100


def test_timeline_has_bounded_length(create_in_memory, monkeypatch):
    monkeypatch.setattr("bothworlds.experiments.operations.maintenance.MAX_PERIODS", 4)
    hero = create_in_memory()
    for _ in range(9):
        run_visitors(hero, 10, {})
    counts = [point["settled"] for point in hero.summary()["timeline"]]
    assert (len(counts), counts[0], counts[-1]) == (4, 10, 90)
