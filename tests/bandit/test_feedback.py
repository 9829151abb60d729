import math
import sys
import threading

import numpy as np
import pytest

import bothworlds as bw
from bothworlds.bandit import feedback_bitmap
from tests.bandit.helpers import (
    copy_through_json,
    each_common_policy,
    each_learning_policy,
    each_policy,
    get_probabilities,
    play_rounds,
)


@each_common_policy
@pytest.mark.parametrize("bad", [math.nan, math.inf, None, 37.5, -0.1, "1", [1.0]])
def test_invalid_reward_raises_and_leaves_state_unchanged(policy, bad):
    bandit = bw.Bandit(3, policy, seed=0)
    decision = bandit.choose()
    before = bandit.to_json()
    with pytest.raises(ValueError, match=r"bounds \[0, 1\]"):
        bandit.update(decision, reward=bad)
    assert bandit.to_json() == before
    bandit.update(decision, reward=1)
    assert bandit.summary()[decision.arm].outcomes == 1


def test_reject_both_reward_and_loss():
    bandit = bw.Bandit(2)
    with pytest.raises(ValueError, match="exactly one"):
        bandit.update(bandit.choose(), reward=1, loss=0)


@each_common_policy
def test_decisions_are_invariant_to_bounds_and_direction(policy):
    wide, unit, loss_based = (
        bw.Bandit(3, policy, seed=1, bounds=b) for b in [(-50, 50), *[(0, 1)] * 2]
    )
    for outcomes in np.random.default_rng(0).uniform(-50, [0, 20, 50], (300, 3)):
        first, second, third = wide.choose(), unit.choose(), loss_based.choose()
        assert first.arm == second.arm == third.arm
        wide.update(first, reward=outcomes[first.arm])
        unit.update(second, reward=(outcomes[first.arm] + 50) / 100)
        loss_based.update(third, loss=(50 - outcomes[first.arm]) / 100)
    assert get_probabilities(wide) == pytest.approx(get_probabilities(unit))
    assert wide.summary()[2].mean == pytest.approx(100 * unit.summary()[2].mean - 50)


def test_clip_and_count_outliers():
    clipping, reference = (
        bw.Bandit(2, seed=0, bounds=(0, 10), clip=clip) for clip in (True, False)
    )
    for bandit, outcomes in [(clipping, [99, -4, 3, 11]), (reference, [10, 0, 3, 10])]:
        bandit.update(bandit.choose(), reward=outcomes[0])
        bandit.update_many(bandit.choose_many(3), rewards=outcomes[1:])
    assert clipping.probabilities() == reference.probabilities()
    assert (clipping.clipped, copy_through_json(clipping).clipped, reference.clipped) == (3, 3, 0)
    with pytest.raises(ValueError, match="nan"):
        clipping.update(clipping.choose(), reward=math.nan)


def test_weight_delayed_feedback_by_its_propensity():
    bandit = bw.Bandit(["a", "b"], bw.Exp3(horizon=100), seed=0)
    rate, estimates = math.sqrt(math.log(2) / 100), {"a": 0.0, "b": 0.0}
    pending = []
    for round_number in range(40):
        decision = bandit.choose()
        if round_number % 2:
            pending.append(decision)
        else:
            bandit.update(decision, loss=0.5)
        estimates[decision.arm] += 0.5 / decision.probability
    for decision in reversed(pending):
        bandit.update(decision, loss=0.5)
    odds = math.exp(rate * (estimates["b"] - estimates["a"]))
    assert len({decision.probability for decision in pending}) > 10
    assert bandit.probabilities()["a"] == pytest.approx(odds / (1 + odds), rel=1e-12)


@pytest.mark.parametrize("policy", ["recommended", "lb-inf-v", "tsallis-inf"])
def test_limit_weight_of_delayed_low_propensity_rewards(policy):
    bandit = bw.Bandit(["good", "bad"], policy, seed=0)
    while bandit.probabilities()["bad"] > 1e-6:
        batch = bandit.choose_many(max(20, bandit.summary()[0].plays // 10))
        bandit.update_many(batch, rewards=batch.indices == 0)
    delayed = []
    while len(delayed) < 2:
        batch = bandit.choose_many(10**6)
        delayed += batch[batch.indices == 1]
    for decision in delayed[:2]:
        bandit.update(decision, reward=1)
    assert bandit.probabilities()["bad"] < 0.01
    assert get_probabilities(bandit).sum() == pytest.approx(1)


@each_policy
def test_update_many_learns_in_serial_order(policy):
    ordered = bw.Bandit(4, policy, seed=0)
    batch = ordered.choose_many(400)
    rewards = np.random.default_rng(0).random(400) < 0.2 * batch.arms
    order = np.lexsort((rewards, batch.arms))
    as_batch, as_list, one_by_one = (
        copy_through_json(ordered),
        copy_through_json(ordered),
        copy_through_json(ordered),
    )
    ordered.update_many(batch, rewards=rewards)
    as_batch.update_many(batch[order], rewards=rewards[order])
    as_list.update_many(list(batch[order]), rewards=rewards[order])
    for decision, reward in zip(batch, rewards, strict=True):
        one_by_one.update(decision, reward=reward)
    assert ordered.to_json() == as_batch.to_json() == as_list.to_json() == one_by_one.to_json()


@each_policy
def test_distribution_is_uniform_before_feedback(policy):
    bandit = bw.Bandit(10, policy, seed=0)
    decisions = [bandit.choose() for _ in range(10_000)]
    assert np.bincount([decision.arm for decision in decisions]) == pytest.approx([1000] * 10, 0.12)
    assert [d.probability for d in decisions[::100]] == pytest.approx([0.1] * 100, abs=1e-6)


@each_common_policy
def test_choose_many_matches_repeated_choose(policy):
    bandit = bw.Bandit(list("abcdefg"), policy, seed=3, floor=0.01)
    play_rounds(bandit, dict(zip("abcdefg", np.linspace(0, 1, 7), strict=True)), 100)
    other = copy_through_json(bandit)
    assert list(bandit.choose_many(500)) == [other.choose() for _ in range(500)]
    assert list(bandit.choose_many(50, ["a", "c"])) == [other.choose(["c", "a"]) for _ in range(50)]


@each_common_policy
def test_reject_duplicate_and_other_bandits_decisions(policy):
    bandit, other = bw.Bandit(2, policy, seed=0), bw.Bandit(2, policy, seed=0)
    decision, batch = bandit.choose(), bandit.choose_many(3)
    bandit.update(decision, reward=1)
    bandit.update(batch[2], reward=1)
    before = bandit.to_json()
    with pytest.raises(bw.RefusedDecision, match="already"):
        bandit.update(decision, reward=0)
    with pytest.raises(bw.RefusedDecision, match="another bandit"):
        bandit.update(other.choose(), reward=0)
    with pytest.raises(bw.RefusedDecision, match="another bandit"):
        bandit.update_many(other.choose_many(2), rewards=[0, 0])
    for repeated in (batch, batch[[0, 1, 0]], list(batch)):
        with pytest.raises(bw.RefusedDecision, match="already"):
            bandit.update_many(repeated, rewards=[0, 0, 0])
    with pytest.raises(ValueError, match="at index 1"):
        bandit.update_many(batch[:2], rewards=[0, 2])
    with pytest.raises(ValueError, match="shape"):
        bandit.update_many(batch[:2], rewards=[0])
    with pytest.raises(ValueError, match="probability"):
        bandit.update(batch[0]._replace(probability=0.0), reward=0)
    assert bandit.to_json() == before
    bandit.update_many(batch[:2], rewards=[0, 0])


def test_reject_decision_made_after_save():
    bandit = bw.Bandit(2)
    older = copy_through_json(bandit)
    with pytest.raises(bw.RefusedDecision, match="after the save"):
        older.update(bandit.choose(), reward=1)


def test_accept_feedback_up_to_max_lag(monkeypatch):
    monkeypatch.setattr(feedback_bitmap, "MAX_FEEDBACK_LAG", 50_000)
    bandit = bw.Bandit(2, "uniform")
    first, second = bandit.choose(), bandit.choose()
    bandit.update_many(bandit.choose_many(49_000), rewards=np.zeros(49_000))
    bandit.update(first, reward=1)
    bandit.update_many(bandit.choose_many(49_000), rewards=np.zeros(49_000))
    with pytest.raises(bw.RefusedDecision, match="expired"):
        bandit.update(second, reward=1)


@each_learning_policy
def test_learn_with_randomly_missing_feedback(policy):
    bandit, rng = bw.Bandit(3, policy, seed=0), np.random.default_rng(0)
    for _ in range(100):
        batch = bandit.choose_many(200)[rng.random(200) < 0.2]
        bandit.update_many(batch, rewards=rng.random(len(batch)) < 0.2 + 0.5 * (batch.arms == 1))
    assert bandit.probabilities()[1] > 0.9


@each_policy
def test_learn_beyond_horizon(policy):
    bandit = bw.Bandit(2, policy, seed=0)
    assert np.mean(play_rounds(bandit, [0.1, 0.9], 6000)[-2000:]) > (
        0.45 if policy.name == "uniform" else 0.6
    )


@each_common_policy
def test_learn_matches_update_many(policy):
    own = bw.Bandit(["a", "b", "c"], policy, seed=0)
    external = copy_through_json(own)
    for among in (None, ["a", "c"], None):
        distribution, batch = external.probabilities(among), own.choose_many(50, among)
        rewards = batch.arms == "c"
        own.update_many(batch, rewards=rewards)
        external.learn(batch.arms, batch.probabilities, rewards=rewards, distribution=distribution)
    assert get_probabilities(external) == pytest.approx(get_probabilities(own), abs=1e-7)
    assert [row[:4] for row in external.summary()] == [row[:4] for row in own.summary()]


def test_count_every_decision_under_concurrent_arm_changes():
    bandit, serials = bw.Bandit(["a", "b"], seed=0), []

    def make_decisions():
        for _ in range(300):
            decision, batch = bandit.choose(), bandit.choose_many(9, ["a", "b"])
            bandit.update(decision, reward=1)
            bandit.update_many(batch, rewards=np.ones(9))
            serials.extend([decision.serial, *batch.serials])

    def change_arms():
        for _ in range(200):
            bandit.add_arm("c")
            bandit.remove_arm("c")

    threads = [
        threading.Thread(target=work)
        for work in (make_decisions, make_decisions, make_decisions, change_arms)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(serials) == list(range(9000))
    assert all(row.plays == row.outcomes > 0 for row in bandit.summary())


@pytest.mark.parametrize("policy", ["lb-inf-v", "tsallis-inf"])
def test_adjust_delayed_weights_when_every_decision_is_masked(policy):
    """The adjustment needs the unmasked distribution, which no decision has computed."""

    def compute_worst_probability(among):
        bandit, variates = bw.Bandit(3, policy, seed=0), np.random.default_rng(0)
        for rates in [[0.9, 0.8, 0.1]] * 100 + [[0.0, 0.0, 1.0]] * 4:
            batch = bandit.choose_many(50, among)
            bandit.update_many(batch, rewards=variates.random(50) < np.take(rates, batch.indices))
        return bandit.probabilities()[2]

    assert compute_worst_probability([0, 1, 2]) == pytest.approx(
        compute_worst_probability(None), rel=0.2
    )


@each_policy
def test_reading_probabilities_has_no_side_effect(policy):
    inspected = bw.Bandit(3, policy, seed=0)
    uninspected = copy_through_json(inspected)
    for _ in range(3):
        batch = inspected.choose_many(30)
        assert list(uninspected.choose_many(30)) == list(batch)
        for decision in batch:
            inspected.update(decision, reward=decision.arm / 2)
            uninspected.update(decision, reward=decision.arm / 2)
            assert [row.probability for row in inspected.summary()] == list(
                get_probabilities(inspected)
            )
    assert inspected.to_json() == uninspected.to_json()


@each_common_policy
def test_learn_decisions_matches_update_across_arm_changes(policy):
    own = bw.Bandit(["a", "b", "c"], policy, seed=0)
    external, pending = copy_through_json(own), []
    for step in range(6):
        pending += [own.choose(among) for among in (None, ["a", "c"], None) * 4]
        external.advance_serial(pending[-1].serial + 1)
        if step == 2:
            for bandit in (own, external):
                bandit.remove_arm("c")
                bandit.add_arm("c")
        due, pending = pending[:8], pending[8:]
        rewards = [float(decision.arm == "c") for decision in due]
        for decision, reward in zip(due, rewards, strict=True):
            own.update(decision, reward=reward)
        external.learn_decisions([d._replace(bandit=None) for d in due], rewards=rewards)
        assert get_probabilities(external) == pytest.approx(get_probabilities(own), abs=1e-7)
    assert [row[2:4] for row in external.summary()] == [row[2:4] for row in own.summary()]


def report_outcomes(batch_size, select_reported, keyword="reward"):
    """Play 5% click rates, and report the decisions that `select_reported(clicks)` selects."""
    bandit, generator = bw.Bandit(3, seed=0), np.random.default_rng(0)
    for _ in range(3000 // batch_size):
        batch, clicks = bandit.choose_many(batch_size), generator.random(batch_size) < 0.05
        for index in select_reported(clicks):
            bandit.update(batch[index], **{keyword: clicks[index]})


@pytest.mark.parametrize("batch_size", [1, 1000])
@pytest.mark.parametrize("keyword", ["reward", "loss"])
def test_warn_once_if_only_clicks_are_reported(batch_size, keyword):
    with pytest.warns(UserWarning, match="told only of clicks") as caught:
        report_outcomes(batch_size, np.flatnonzero, keyword)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
def test_no_warning_if_non_clicks_are_reported_later_or_sampled():
    report_outcomes(1000, lambda clicks: np.argsort(~clicks))
    report_outcomes(100, lambda clicks: range(10))
    report_outcomes(100, lambda clicks: np.flatnonzero(~clicks)[:10])


@pytest.mark.parametrize(("policy", "among"), [("exp3", None), ("lb-inf", None), ("exp3", [0])])
def test_choose_and_update_leak_no_objects(policy, among):
    bandit = bw.Bandit(2, policy)
    play_rounds(bandit, [0.2, 0.5], 10, among=among)
    arms = bandit._state.arm_names
    before = sys.getallocatedblocks(), sys.getrefcount(bw.Decision), sys.getrefcount(arms)
    play_rounds(bandit, [0.2, 0.5], 3000, among=among)
    after = sys.getallocatedblocks(), sys.getrefcount(bw.Decision), sys.getrefcount(arms)
    assert after[0] < before[0] + 1000
    assert after[1:] == before[1:]
