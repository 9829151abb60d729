import numpy as np
import pytest

import bothworlds as bw
from tests.bandit.helpers import (
    copy_through_json,
    each_common_policy,
    each_learning_policy,
    get_probabilities,
    play_rounds,
)

RATES = {"a": 0.6, "b": 0.4, "c": 0.2, "new": 0.8}


def create_trained_bandit(policy, rounds=2000, seed=0, **options):
    bandit = bw.Bandit(["a", "b", "c"], policy, seed=seed, **options)
    play_rounds(bandit, RATES, rounds, seed)
    return bandit


@pytest.mark.parametrize(
    ("arms", "message"),
    [
        ([], "number of arms"),
        (0, "number of arms"),
        (10**9, "at most"),
        ("ab", "list of names"),
        (b"ab", "list of names"),
        ({"a", "b"}, "ordered"),
        ([float("nan")], "finite"),
        (["a", "a"], "two arms"),
        ([("a", 1)], "of type str or int or float"),
    ],
)
def test_reject_invalid_arms(arms, message):
    with pytest.raises(ValueError, match=message):
        bw.Bandit(arms)


@each_common_policy
def test_add_arm_to_single_arm_bandit(policy):
    bandit = bw.Bandit(["a"], policy, seed=0)
    assert set(play_rounds(bandit, RATES, 50)) == {"a"}
    assert bandit.probabilities() == {"a": 1}
    with pytest.raises(ValueError, match="must remain"):
        bandit.remove_arm("a")
    bandit.add_arm("new")
    assert set(play_rounds(bandit, RATES, 100)) == {"a", "new"}


@each_learning_policy
def test_added_best_arm_is_explored_and_selected(policy):
    bandit = create_trained_bandit(policy, 10_000)
    bandit.add_arm("new")
    chosen = play_rounds(bandit, RATES, 5000)
    assert chosen[:200].count("new") > 10
    assert chosen[-1000:].count("new") > 800


@pytest.mark.parametrize("policy", ["recommended", "lb-inf-v", "tsallis-inf", "exp3", "exp3-ix"])
def test_earlier_decisions_do_not_bias_added_arm(policy):
    bandit = create_trained_bandit(policy)
    pending = bandit.choose_many(5000)
    bandit.add_arm("new")
    before = bandit.probabilities()["new"]
    variates = np.random.default_rng(0).random(5000)
    bandit.update_many(pending, rewards=variates < [RATES[arm] for arm in pending.arms])
    assert 0.001 < bandit.probabilities()["new"] < max(0.9, before + 0.01)


@each_common_policy
def test_drop_feedback_for_removed_arm(policy):
    bandit = create_trained_bandit(policy, 5)
    single, batch = bandit.choose(["b"]), bandit.choose_many(5, ["b"])
    bandit.remove_arm("b")
    before = bandit.summary()
    bandit.update(single, reward=1)
    assert bandit.summary() == before
    bandit.add_arm("b")
    before = bandit.summary()
    bandit.update_many(batch, rewards=np.ones(5))
    assert bandit.summary() == before


@each_common_policy
def test_remap_pending_arm_indices_after_removal(policy):
    bandit = bw.Bandit(["a", "b", "c"], policy, seed=0)
    batch = bandit.choose_many(90)
    bandit.remove_arm("a")
    bandit.update_many(batch, rewards=batch.arms == "c")
    assert [(row.arm, row.mean) for row in bandit.summary()] == [("b", 0), ("c", 1)]


@each_learning_policy
def test_regret_after_removing_leader_matches_new_bandit(policy):
    after_removal = from_start = 0
    for seed in range(12):
        bandit = create_trained_bandit(policy, 3000, seed)
        bandit.remove_arm("a")
        after_removal += play_rounds(bandit, RATES, 2000, seed).count("c")
        from_start += play_rounds(
            bw.Bandit(["b", "c"], policy, seed=seed), RATES, 2000, seed
        ).count("c")
    assert after_removal < 1.5 * from_start


@each_common_policy
def test_masked_decision_reports_its_propensity(policy):
    bandit = create_trained_bandit(policy, 12)
    reported = bandit.probabilities(among=["b", "c"])
    decisions = [bandit.choose(among=["c", "b"]) for _ in range(3000)]
    assert reported["a"] == 0
    assert reported["b"] + reported["c"] == pytest.approx(1)
    assert all(decision.probability == reported[decision.arm] for decision in decisions)
    assert np.mean([d.arm == "b" for d in decisions]) == pytest.approx(reported["b"], abs=0.03)
    assert bandit.choose(["c"]).probability == 1
    for among, message in [([], "at least 1"), (["z"], "no arm 'z'"), ("a", "list of arms")]:
        with pytest.raises(ValueError, match=message):
            bandit.choose(among)


@each_learning_policy
def test_masking_does_not_bias_estimates(policy):
    bandit = create_trained_bandit(policy)
    play_rounds(bandit, RATES, 5000, among=["a", "b"])
    assert play_rounds(bandit, RATES, 500).count("a") > 400


@each_common_policy
def test_probabilities_respect_floor(policy):
    bandit = create_trained_bandit(policy, floor=0.1)
    assert get_probabilities(bandit).min() >= 0.1
    assert get_probabilities(bandit).sum() == pytest.approx(1)
    assert get_probabilities(bandit, ["a", "c"])[2] >= 0.1
    assert min(bandit.choose_many(1000).probabilities) >= 0.1


def test_reject_floors_that_sum_above_one():
    with pytest.raises(ValueError, match="adds up"):
        bw.Bandit(4, floor=0.3)
    full = create_trained_bandit("lb-inf-v", 200, floor=1 / 3)
    with pytest.raises(ValueError, match="adds up"):
        full.add_arm("new")
    assert get_probabilities(full) == pytest.approx([1 / 3] * 3)


def test_reject_options_that_policy_does_not_support():
    bandit = bw.Bandit(3, bw.BroadOMD())
    for action in [
        lambda: bandit.choose([0]),
        lambda: bandit.add_arm(3),
        lambda: bandit.remove_arm(0),
        lambda: bandit.warm_start([1, 1, 1], rewards=[0, 0, 0]),
        lambda: bw.Bandit(3, bw.BroadOMD(), floor=0.1),
        lambda: bw.Bandit(3, bw.Exp3(), slate=2),
    ]:
        with pytest.raises(ValueError, match="does not support"):
            action()
    with pytest.raises(ValueError, match="Experts"):
        bw.Bandit(3, bw.Hedge())


@each_learning_policy
@pytest.mark.parametrize("trials", [20_000, 10**10])
def test_warm_start_selects_arm_with_best_mean(policy, trials):
    bandit = bw.Bandit(["a", "b", "c"], policy)
    bandit.warm_start([trials, trials // 2, trials], rewards=[0.1 * trials, 0.1 * trials, 0])
    assert bandit.probabilities()["b"] > 0.9
    assert [row.mean for row in bandit.summary()] == pytest.approx([0.1, 0.2, 0], abs=1e-12)


@each_learning_policy
def test_warm_start_explores_arm_without_trials(policy):
    bandit = bw.Bandit(["a", "b", "new"], policy, seed=0)
    bandit.warm_start({"a": 5000, "b": 5000}, rewards={"a": 3000, "b": 500})
    assert play_rounds(bandit, RATES, 200).count("new") > 10


def test_warm_start_gives_thompson_exact_counts():
    warm_started, updated = bw.Bandit(2, "thompson"), bw.Bandit(2, "thompson")
    warm_started.warm_start([7, 3], rewards=[2, 3])
    updated.learn([0] * 7 + [1] * 3, [0.5] * 10, rewards=[0] * 5 + [1] * 5)
    assert get_probabilities(warm_started) == pytest.approx(get_probabilities(updated))


def test_warm_start_rejects_more_successes_than_trials():
    bandit = bw.Bandit(["a", "b"])
    before = copy_through_json(bandit).to_json()
    with pytest.raises(ValueError, match="arm 'b' over 10 trials"):
        bandit.warm_start({"a": 10, "b": 10}, rewards={"a": 1, "b": 11})
    assert bandit.to_json() == before


def test_repr_escapes_control_characters():
    bandit = bw.Bandit(["\x1b[2J", "b"], "exp3")
    assert "\x1b" not in repr(bandit) + repr(bandit.summary())
    assert "exp3" in repr(bandit)


def test_set_floor_applies_to_next_decision():
    bandit = create_trained_bandit("lb-inf-v")
    assert get_probabilities(bandit, ["a", "c"])[2] < 0.2
    bandit.set_floor(0.2)
    assert get_probabilities(bandit).min() == get_probabilities(bandit, ["a", "c"])[2] == 0.2
    assert copy_through_json(bandit).probabilities() == bandit.probabilities()
    with pytest.raises(ValueError, match="adds up"):
        bandit.set_floor(0.4)
