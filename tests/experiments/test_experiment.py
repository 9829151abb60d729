"""Decisions, rewards and settlement, through the public interface."""

import math
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import bothworlds as bw
from bothworlds.experiments import (
    DecisionRequest,
    ExperimentExists,
    NotRunning,
    Store,
    UnknownExperiment,
)
from bothworlds.experiments.operations import decision_range
from tests.experiments.conftest import (
    advance_time,
    count_learned_outcomes,
    get_fields,
    run_visitors,
)


def test_decision_is_durable_and_idempotent(create, store):
    with create(arms=50) as hero:
        first = hero.decide(id="request-1")
    assert first.probability == pytest.approx(0.02)
    assert first.arm in range(50)
    with bw.Experiment.open(store, "hero") as hero:
        assert hero.decide_many(["request-1", 7, "7", "request-1"])[::3] == [first, first]
        assert get_fields(hero, "decisions") == (2,)


def test_first_reward_wins(create):
    hero, inexact = create(), 0.1 + 0.2
    hero.decide_many(["x", "y"])
    statuses = [hero.reward("x", value) for value in (inexact, inexact, 0.3)]
    assert statuses == ["accepted", "duplicate", "conflict"]
    assert hero.reward("z", 1) == "unknown"
    advance_time(hero)
    statuses = hero.reward_many([("x", inexact), ("x", 0), ("y", 1), ("y", 0)])
    assert statuses == ["duplicate", "conflict", "late", "late"]
    assert hero.log()["reward"].to_list() == [inexact, 0]
    assert get_fields(hero, "rewarded", "defaulted", "late", "conflicts") == (1, 1, 1, 2)


def test_nothing_is_learned_or_logged_until_window_closes(create):
    hero = create()
    hero.reward_many({decision.id: 1 for decision in hero.decide_many(100)[:3]})
    advance_time(hero, 3500)
    assert hero.probabilities() == pytest.approx({"a": 0.5, "b": 0.5})
    assert hero.log().is_empty()
    advance_time(hero, 100)
    assert get_fields(hero, "pending", "settled", "defaulted") == (0, 100, 97)
    assert hero.log()["reward"].to_list() == [1] * 3 + [0] * 97


def test_reporting_only_clicks_finds_best_arm(create_in_memory):
    hero = create_in_memory(["mediocre", "best", "worst"], floor=0.05)
    for _ in range(10):
        run_visitors(hero, 400, {"mediocre": 0.1, "best": 0.5, "worst": 0.05})
    summary = hero.summary()
    assert summary["probabilities"]["best"] > 0.7
    assert min(summary["probabilities"].values()) >= 0.05 - 1e-12
    assert summary["leader"] == "best"


def test_learn_at_once_learns_each_outcome_once(create):
    hero = create(policy="thompson", learn_at_once=True)
    first, _, third = hero.decide_many(3)
    hero.reward_many([(first.id, 1), (first.id, 1), (third.id, 1)])
    assert count_learned_outcomes(hero) == 2
    assert hero.log()["id"].to_list() == [first.id]
    advance_time(hero)
    assert count_learned_outcomes(hero) == 3
    assert hero.log()["reward"].to_list() == [1, 0, 1]


def test_backlog_settles_in_bounded_transactions(create, monkeypatch):
    monkeypatch.setattr(decision_range, "MAX_DECISIONS", 10)
    hero = create()
    ids = [decision.id for decision in hero.decide_many(40)]
    advance_time(hero, 3602)
    assert hero.commit_group([[DecisionRequest()]]).settled_count == 10
    assert hero.reward(ids[-1], 1) == "late"
    assert hero.log()["id"].to_list() == ids
    assert sum(arm["plays"] for arm in hero.summary()["estimates"]) == 40
    assert get_fields(hero, "pending") == (1,)


def test_key_has_one_decision_with_one_outcome(create):
    hero = create(arms=20)
    first, same_batch = hero.decide_many(["visit-1", None], keys=["user", "user"])
    again = hero.decide("visit-2", key="user")
    assert same_batch == first == hero.get_assignment("user")
    assert again == first._replace(id="visit-2")
    assert hero.reward_many([("visit-2", 1), ("visit-1", 0)]) == ["accepted", "conflict"]
    advance_time(hero)
    assert hero.decide(key="user") == first
    assert hero.log().select("id", "key", "reward").rows() == [("visit-1", "user", 1)]

    hero.remove_arm(first.arm)
    assert hero.get_assignment("user") is None
    moved = hero.decide(key="user")
    assert moved.arm != first.arm
    assert hero.decide(key="user") == moved
    assert hero.decide("visit-2", key="user") == again
    assert hero.decide(key="user", among={*range(20)} - {moved.arm}).arm != moved.arm
    checks = {check["name"]: check["value"] for check in hero.summary()["checks"]}
    assert (get_fields(hero, "decisions"), checks["reassigned_keys"]) == ((3,), 2)


def test_key_can_move_twice_in_one_batch(create_in_memory):
    hero = create_in_memory()
    hero.decide(key="user", among=["a"])
    requests = [DecisionRequest(key="user", among=frozenset(arm)) for arm in "ba"]
    assert [one.arm for one in hero.commit_group([requests]).decisions[0]] == ["b", "a"]


def test_returning_key_needs_no_write_lock(create, store):
    hero = create()
    first = hero.decide(key="user")
    with Store(store, timeout=0.05) as other, hero.repository.begin_write():
        assert bw.Experiment.open(other, "hero").decide(key="user") == first
        assert other.find_assignments("user") == {"hero": first}
        assert other.find_assignments("other") == {}


def test_draws_follow_reported_probabilities(create_in_memory):
    hero = create_in_memory(["a", "b", "c"], floor=0.1, learn_at_once=True)
    hero.reward_many({one.id: one.arm == "a" for one in hero.decide_many(300)})
    for among in (None, ["a", "c"]):
        expected = hero.probabilities(among)
        drawn = Counter((one.arm, one.probability) for one in hero.decide_many(5000, among=among))
        assert {arm for arm, _ in drawn} == set(among or "abc")
        for (arm, probability), count in drawn.items():
            assert probability == pytest.approx(expected[arm])
            assert count / 5000 == pytest.approx(probability, abs=0.04)


@pytest.mark.parametrize("new_arm", ["d", "b"])
def test_pending_rewards_of_removed_arm_are_logged_but_not_learned(create, new_arm):
    hero = create(["a", "b", "c"], policy="thompson")
    decisions = hero.decide_many(30, among=["b"])
    hero.remove_arm("b")
    hero.add_arm(new_arm)
    assert set(hero.reward_many({one.id: 1 for one in decisions})) == {"accepted"}
    advance_time(hero)
    assert hero.probabilities() == pytest.approx(
        dict.fromkeys(["a", "c", new_arm], 1 / 3), abs=0.01
    )
    assert hero.decide(among=["b", new_arm]).arm == new_arm
    assert hero.log().select("arm", "reward", "p:b", "p:a").unique().rows() == [("b", 1, 1, 0)]
    with pytest.raises(ValueError, match="already an arm"):
        hero.add_arm("a")
    with pytest.raises(ValueError, match="not an arm"):
        hero.remove_arm("z")


@pytest.mark.parametrize("learn_at_once", [False, True])
def test_slate_takes_reward_for_each_position(create, learn_at_once):
    hero = create(arms=10, slate=3, learn_at_once=learn_at_once)
    one, two = hero.decide_many(2)
    assert len(set(one.arms)) == 3
    assert one.inclusion_probabilities == pytest.approx([0.3] * 3)
    assert one.probability == pytest.approx(0.1)
    assert hero.reward(one.id, 1, arm=one.arms[1]) == "accepted"
    assert hero.reward(one.id, [1, 0, 1]) == "conflict"
    assert hero.reward(one.id, [None, 1, 0.5]) == "accepted"
    assert hero.track_event(0.25, id=two.id, arm=two.arms[2]) == "accepted"
    with pytest.raises(ValueError, match="3 position"):
        hero.reward(two.id, 1)
    with pytest.raises(ValueError, match="requires arm"):
        hero.track_event(id=two.id)
    with pytest.raises(ValueError, match="did not show"):
        hero.reward(two.id, 1, arm=min({*range(10)} - {*two.arms}))
    advance_time(hero)
    log = hero.log()
    assert log["arm"].to_list() == [str(arm) for arm in one.arms + two.arms]
    assert log["reward"].to_list() == [0, 1, 0.5, 0, 0, 0.25]
    assert log["position"].to_list() == [1, 2, 3] * 2
    probabilities = log.select("probability", "inclusion_probability", "p:0").row(0)
    assert probabilities == pytest.approx((0.1, 0.3, 0.1))
    assert count_learned_outcomes(hero) == 6


def test_arguments_can_be_arrays_and_series(create_in_memory):
    hero = create_in_memory(np.int64(2), bounds=np.array([0, 1]), window=np.int64(60))
    hero.decide_many(np.array(["x", "y"]))
    assert hero.reward_many(pd.Series({"x": 1.0, "y": 0.0})) == ["accepted"] * 2
    assert hero.reward("x", np.array(1.0)) == hero.reward("y", np.zeros(1)) == "duplicate"
    with pytest.raises(ValueError, match="pairs"):
        hero.reward_many([1, 0])


def test_pause_rejects_only_new_decisions(create):
    hero = create()
    first = hero.decide("x", key="user")
    hero.pause()
    with pytest.raises(NotRunning, match="paused"):
        hero.decide_many(["x", "y"])
    assert hero.decide("x") == hero.decide(key="user") == first
    assert hero.decide("x2", key="user") == first._replace(id="x2")
    assert hero.reward("x2", 1) == "accepted"
    hero.resume()
    hero.decide("y")
    hero.archive()
    for operation in (hero.decide, hero.resume, lambda: hero.add_arm("c")):
        with pytest.raises(NotRunning, match="archived"):
            operation()
    advance_time(hero)
    assert hero.log()["id"].to_list() == ["x", "y"]


def test_experiments_in_one_store_are_independent(create, store):
    hero, footer = create(), create(["x", "y"], name="footer")
    hero.decide("same")
    assert footer.reward("same", 1) == "unknown"
    assert footer.decide("same").arm in "xy"
    with pytest.raises(ExperimentExists):
        create(["c", "d"])
    assert get_fields(hero, "arms", "decisions") == (["a", "b"], 1)
    with pytest.raises(UnknownExperiment, match="'other'"):
        bw.Experiment.open(store, "other")


@pytest.mark.parametrize(
    "reward",
    [math.nan, math.inf, None, 37.5, -0.1, "1", [], 10**400, {1: 0}, b"\0", Decimal("NaN")],
    ids=lambda reward: f"{reward!r:.12}",
)
def test_invalid_reward_rejects_its_whole_batch(create_in_memory, reward):
    hero = create_in_memory()
    hero.decide_many(["x", "y"])
    with pytest.raises(ValueError, match=r"^reward (must|is a list)"):
        hero.reward_many({"x": 1, "y": reward})
    assert hero.reward("x", 0) == "accepted"


def test_clip_applies_to_log_but_not_to_duplicate_detection(create_in_memory):
    hero = create_in_memory(clip=True, bounds=(0, 10))
    hero.decide("x")
    assert [hero.reward("x", r) for r in (37.5, 37.5, 11)] == ["accepted", "duplicate", "conflict"]
    advance_time(hero)
    assert hero.log()["reward"].to_list() == [10]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": None}, "window"),
        ({"window": 0}, "window"),
        ({"window": math.nan}, "window"),
        ({"default_reward": None}, "default_reward"),
        ({"default_reward": 2}, "default_reward must be within"),
        ({"arms": "ab"}, "list of names"),
        ({"arms": [1, "1"]}, "two arms are named '1'"),
        ({"arms": 10**12}, "1,?000"),
        ({"arms": ["a", "\0"]}, "cannot contain"),
        ({"arms": ["a", ".."]}, "URL"),
        ({"name": "a/b"}, "URL"),
        ({"floor": 0.6}, "floor"),
        ({"policy": "nonsense"}, "nonsense"),
        ({"contorl": "a"}, "contorl"),
        ({"control": "z"}, "control must be one of the arms"),
        ({"fallback": "z"}, "fallback must be one of the arms"),
        ({"allocation": {"a": 1}}, "weight for each"),
        ({"allocation": {"a": 0, "b": 0}}, "positive"),
        ({"guardrails": {"errors": "down"}}, "minimize"),
        ({"holdout": 0.1, "holdout_baseline": "control"}, "requires control"),
        ({"holdout": 0.1, "slate": 2}, "slate=1"),
        ({"retention": 0.5}, "at least window"),
        ({"auto_disable": True, "policy": "exp3-p:horizon=9"}, "auto_disable"),
    ],
)
def test_invalid_settings_create_nothing(tmp_path, options, message):
    options = {"name": "hero", "arms": ["a", "b"], "window": 1, "default_reward": 0, **options}
    with pytest.raises(ValueError, match=message):
        bw.Experiment.create(tmp_path / "site.db", **options)
    assert not list(tmp_path.iterdir())


def test_invalid_requests_name_their_cause(create_in_memory):
    hero = create_in_memory()
    for options, message in [
        ({"id": ""}, "1 to 256"),
        ({"id": "x" * 257}, "1 to 256"),
        ({"id": "a\nb"}, "cannot contain"),
        ({"id": ".."}, "URL"),
        ({"key": 1.5}, "text or an integer"),
        ({"among": ["z"]}, "'z'"),
        ({"among": []}, "among"),
        ({"among": "a"}, "among must be a list"),
        ({"context": {"nested": {"a": 1}}}, "nested"),
        ({"context": {"age": math.inf}}, "age"),
        ({"context": {f"f{index}": "x" * 200 for index in range(200)}}, "context"),
    ]:
        with pytest.raises(ValueError, match=message):
            hero.decide(**options)
    with pytest.raises(ValueError, match=r"100,?000"):
        hero.decide_many(10**9)
    assert get_fields(hero, "decisions") == (0,)


def test_invalid_batch_does_not_affect_its_group(create):
    valid, invalid = DecisionRequest("x"), DecisionRequest("z", None, frozenset("z"))
    hero = create()
    error, answers = hero.commit_group([[DecisionRequest("y"), invalid], [valid]]).decisions
    assert isinstance(error, ValueError)
    assert answers == [hero.decide("x")]
    assert hero.reward("y", 1) == "unknown"


def test_concurrent_callers_agree_and_each_outcome_is_learned_once(create, store):
    hero = create(window=0.02)

    def run_client(_):
        with bw.Experiment.open(store, "hero") as own:
            return [(own.decide(id), own.reward(id, 1)) for id in range(25)]

    with ThreadPoolExecutor(4) as pool:
        answers_by_id = list(zip(*pool.map(run_client, range(4)), strict=True))
    time.sleep(0.02)
    for answers, reward in zip(answers_by_id, hero.log()["reward"], strict=True):
        decisions, statuses = zip(*answers, strict=True)
        assert len(set(decisions)) == 1
        assert statuses.count("accepted") == reward
    assert count_learned_outcomes(hero) == 25


def test_concurrent_creators_create_one_experiment(store):
    def try_create(_):
        try:
            bw.Experiment.create(store, "hero", 2, window=1, default_reward=0).close()
        except ExperimentExists:
            return False
        return True

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(try_create, range(4))) == 1


def test_new_default_policy_does_not_change_existing_experiment(create, store, monkeypatch):
    original = create().bandit().policy
    assert original == bw.recommended()
    monkeypatch.setattr("bothworlds.policies.registry.recommended", bw.Uniform)
    assert create(name="newer").bandit().policy == bw.Uniform()
    with bw.Experiment.open(store, "hero") as hero:
        assert hero.bandit().policy == original


def test_decision_unpacks_to_three_fields(create_in_memory):
    decision = create_in_memory().decide("x", among=["a"])
    assert (tuple(decision), decision.reason) == (("x", ("a",), (1.0,)), "split")


def test_key_may_be_a_relative_path_segment(create_in_memory):
    hero = create_in_memory()
    assert hero.decide(key="..") == hero.get_assignment("..")


def test_estimates_follow_order_of_active_arms(create_in_memory):
    hero = create_in_memory(["a", "b", "c"])
    hero.remove_arm("a")
    hero.add_arm("d")
    hero.remove_arm("b")
    hero.add_arm("b")
    arms, estimates = get_fields(hero, "arms", "estimates")
    assert [estimate["arm"] for estimate in estimates] == [*arms, "a"] == ["c", "d", "b", "a"]
