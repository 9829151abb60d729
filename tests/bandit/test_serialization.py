import copy
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import bothworlds as bw
from tests.bandit.helpers import (
    COMMON_POLICIES,
    copy_through_json,
    each_common_policy,
    each_policy,
    get_probabilities,
    play_rounds,
)

RATES = [0.2, 0.5, 0.6]


@each_policy
@pytest.mark.parametrize(
    "clone", [copy_through_json, copy.deepcopy, lambda b: pickle.loads(pickle.dumps(b))]
)
def test_copy_with_pending_decisions_continues_identically(policy, clone):
    bandit = bw.Bandit(3, policy, seed=0)
    play_rounds(bandit, RATES, 60)
    single, batch = bandit.choose(), bandit.choose_many(20)
    bandit.update_many(batch[:9], rewards=np.full(9, 0.3))
    loaded = clone(bandit)
    bandit.update_many(batch[9:], rewards=np.ones(11))
    loaded.update_many(bw.Batch.from_json(batch[9:].to_json()), rewards=np.ones(11))
    bandit.update(single, reward=0.7)
    loaded.update(bw.Decision.from_json(single.to_json()), reward=0.7)
    assert play_rounds(loaded, RATES, 60) == play_rounds(bandit, RATES, 60)
    assert loaded.to_json() == bandit.to_json()


def test_subprocess_continues_identically():
    script = """
import json, sys, bothworlds as bw
for saved, pending in json.load(sys.stdin):
    bandit = bw.Bandit.from_json(saved)
    bandit.update(bw.Decision.from_json(pending), reward=1)
    print(bandit.choose_many(30).to_json())
"""
    sent, expected = [], []
    for policy in COMMON_POLICIES:
        bandit = bw.Bandit(3, policy)
        pending = bandit.choose(among=[0, 2])
        play_rounds(bandit, RATES, 40)
        sent.append([bandit.to_json(), pending.to_json()])
        bandit.update(pending, reward=1)
        expected.append(bandit.choose_many(30).to_json())
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=json.dumps(sent), text=True
    )
    assert output.splitlines() == expected


@each_common_policy
def test_saved_size_is_independent_of_round_count(policy):
    bandit, sizes = bw.Bandit(3, policy, seed=0), []
    bandit.choose()  # gets no feedback
    for batches in (1, 999):
        for _ in range(batches):
            batch = bandit.choose_many(1000)
            bandit.update_many(batch, rewards=batch.arms / 3)
        sizes.append(len(bandit.to_json()))
    assert sizes[1] < 1.5 * sizes[0]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda saved: saved.update(version=3), "upgrade"),
        (lambda saved: saved.update(format="other"), "format"),
        (lambda saved: saved.pop("state"), "lacks 'state'"),
        (lambda saved: saved["arms"].pop(), "wrong length"),
        (lambda saved: saved["state"].update(cumulative_loss=[0, None, 0]), "non-finite"),
        (lambda saved: saved["feedback_bitmap"].update(words="AAAA"), "corrupt"),
        (lambda saved: saved["policy"].update(name="nope"), "unknown policy"),
    ],
)
def test_corrupt_document_error_names_cause(corrupt, message):
    saved = json.loads(bw.Bandit(3).to_json())
    corrupt(saved)
    with pytest.raises(ValueError, match=message):
        bw.Bandit.from_json(json.dumps(saved))


class BanditStateMachine(RuleBasedStateMachine):
    """A bandit that is never saved must match a copy that is saved and loaded at random."""

    @initialize(policy=st.sampled_from(COMMON_POLICIES), floor=st.sampled_from([0, 0.05]))
    def create_bandits(self, policy, floor):
        self.bandit, self.floor = bw.Bandit(["a", "b", "c"], policy, seed=0, floor=floor), floor
        self.reloaded, self.pending, self.updated = copy_through_json(self.bandit), [], []
        self.outcomes = dict.fromkeys(self.bandit.arms, 0)

    @rule(data=st.data(), masked=st.booleans(), count=st.integers(1, 4))
    def choose_arms(self, data, masked, count):
        among = (
            data.draw(st.sets(st.sampled_from(self.bandit.arms), min_size=1)) if masked else None
        )
        reported = self.bandit.probabilities(among)
        assert reported == self.reloaded.probabilities(among)
        assert sum(reported.values()) == pytest.approx(1)
        assert all(reported[arm] >= self.floor for arm in among or reported)
        for decision in self.bandit.choose_many(count, among):
            assert decision == self.reloaded.choose(among)
            assert decision.probability == reported[decision.arm] > 0
            self.pending.append([decision, True])

    @precondition(lambda self: self.pending)
    @rule(data=st.data(), reward=st.floats(0, 1))
    def update_decision(self, data, reward):
        decision, counts = self.pending.pop(data.draw(st.integers(0, len(self.pending) - 1)))
        self.bandit.update(decision, reward=reward)
        self.reloaded.update_many([bw.Decision.from_json(decision.to_json())], rewards=[reward])
        self.updated.append(decision)
        if counts:
            self.outcomes[decision.arm] += 1

    @precondition(lambda self: self.updated)
    @rule(data=st.data())
    def repeat_feedback(self, data):
        with pytest.raises(bw.RefusedDecision):
            self.reloaded.update(data.draw(st.sampled_from(self.updated)), reward=1)

    @rule(arm=st.sampled_from("abcde"))
    def add_or_remove_arm(self, arm):
        if arm not in self.outcomes:
            self.bandit.add_arm(arm)
            self.reloaded.add_arm(arm)
            self.outcomes[arm] = 0
        elif len(self.outcomes) > 1:
            self.bandit.remove_arm(arm)
            self.reloaded.remove_arm(arm)
            del self.outcomes[arm]
            for entry in self.pending:
                entry[1] &= entry[0].arm != arm

    @rule()
    def reload_bandit(self):
        self.reloaded = copy_through_json(self.reloaded)

    @invariant()
    def check_states_match(self):
        assert self.reloaded.to_json() == self.bandit.to_json()
        loaded = copy_through_json(self.bandit)
        assert {row.arm: row.outcomes for row in loaded.summary()} == self.outcomes
        assert get_probabilities(loaded).sum() == pytest.approx(1)


TestBanditStateMachine = BanditStateMachine.TestCase
TestBanditStateMachine.settings = settings(max_examples=15, stateful_step_count=25)
