"""An experiment against a model: dictionaries for the data, and a `Bandit` taught by `update`."""

import secrets
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import pytest
import sqlalchemy as sa
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import bothworlds as bw
from bothworlds.experiments import Store, StoredDecision, StoreUnavailable
from tests.experiments.conftest import ManualClock

WINDOW, DEFAULT_REWARD = 2500, 0.25
SOLVER_TOLERANCE = 1e-6  # a policy that moves with time is solved from another starting point
IDS = st.sampled_from(["1", "null", "a,b", 'q"\\', "'; --", "é😀\u2028", "id:1", " ", "%s:x"])
ARMS = st.sampled_from("abcd")
REWARDS = st.just(1.0) | st.floats(0, 1)
DELAYS = st.sampled_from([0, 1000, 2000, 86_400])


@dataclass
class Record:
    stored: StoredDecision
    decision: bw.Decision
    time: int
    reward: float | None = None


class ExperimentMachine(RuleBasedStateMachine):
    def __init__(self, location):
        super().__init__()
        self.location, self.name, self.clock = location, secrets.token_hex(8), ManualClock()
        self.store = Store(location, create=True, clock=self.clock)
        self.records, self.elapsed, self.settled_count = {}, 0, 0

    def teardown(self):
        self.store.close()

    @initialize(
        policy=st.sampled_from([None, "lb-inf-v", "thompson", "delayed-tsallis-inf"]),
        learn_at_once=st.booleans(),
    )
    def create_experiment(self, policy, learn_at_once):
        options = {"window": WINDOW, "default_reward": DEFAULT_REWARD, "floor": 0.02}
        self.hero = bw.Experiment.create(
            self.store, self.name, list("abc"), policy, learn_at_once=learn_at_once, **options
        )
        self.bandit, self.learn_at_once = self.hero.bandit(), learn_at_once

    @contextmanager
    def fail_commit(self, is_committed):
        """Raise from the commit, before it takes effect or after."""

        def raise_error(connection):
            connection.commit() if is_committed else connection.rollback()
            raise sa.exc.OperationalError("COMMIT", {}, OSError("connection lost"))

        patch = mock.patch.object(self.store.database, "commit_transaction", raise_error)
        with patch, pytest.raises(StoreUnavailable):
            yield

    @rule(ids=st.lists(IDS | st.none(), min_size=1, max_size=6), is_masked=st.booleans())
    def decide(self, ids, is_masked):
        among = self.bandit.arms[1:] if is_masked else None
        expected = self.bandit.probabilities(among)
        new = {}
        for decision in self.hero.decide_many(ids, among=among):
            if decision.id in self.records:
                assert decision == self.records[decision.id].stored
            else:
                assert new.setdefault(decision.id, decision) == decision
                assert decision.probability == pytest.approx(
                    expected[decision.arm], rel=SOLVER_TOLERANCE
                )
        draws = self.bandit.choose_many(len(new), among) if new else []
        for stored, own in zip(new.values(), draws, strict=True):
            decision = own._replace(arm=stored.arm, probability=stored.probability)
            self.records[stored.id] = Record(stored, decision, self.elapsed)

    @rule(id=IDS)
    def fail_decision_commit(self, id):
        with self.fail_commit(is_committed=False):
            self.hero.decide(id)

    def apply_reward(self, id, reward):
        """Update the model, and return the expected status."""
        if (record := self.records.get(id)) is None:
            return "unknown"
        if record.reward is not None:
            return "duplicate" if record.reward == reward else "conflict"
        if self.elapsed - record.time >= WINDOW:
            return "late"
        record.reward = reward
        if self.learn_at_once:
            self.bandit.update(record.decision, reward=reward)
        return "accepted"

    def select_id(self, index):
        return [*self.records, "unknown"][-1 - index % (len(self.records) + 1)]

    @rule(index=st.integers(0, 8), reward=REWARDS)
    def report_reward(self, index, reward):
        id = self.select_id(index)
        assert self.hero.reward(id, reward) == self.apply_reward(id, reward)

    @rule(index=st.integers(0, 8), reward=REWARDS, delay=DELAYS, is_committed=st.booleans())
    def retry_refused_reward(self, index, reward, delay, is_committed):
        id = self.select_id(index)
        with self.fail_commit(is_committed):
            self.hero.reward(id, reward)
        expected = self.apply_reward(id, reward)
        self.advance_clock(delay)
        self.reopen_store()
        self.hero.settle()
        if is_committed and expected == "accepted":
            expected = "duplicate"
        assert self.hero.reward(id, reward) == expected

    @rule(seconds=DELAYS)
    def advance_clock(self, seconds):
        self.clock.time += seconds
        self.elapsed += seconds

    @rule()
    def set_clock_back(self):
        self.decide([None], is_masked=False)
        self.clock.time -= 86_400

    @rule(arm=ARMS)
    def add_arm(self, arm):
        if arm not in self.bandit.arms:
            self.hero.add_arm(arm)
            self.bandit.add_arm(arm)

    @precondition(lambda self: len(self.bandit.arms) > 2)
    @rule(arm=ARMS, add_again=st.booleans())
    def remove_arm(self, arm, add_again):
        if arm in self.bandit.arms:
            self.hero.remove_arm(arm)
            self.bandit.remove_arm(arm)
            if add_again:
                self.add_arm(arm)

    @rule()
    def reopen_store(self):
        self.store.close()
        self.store = Store(self.location, clock=self.clock)
        self.hero = bw.Experiment.open(self.store, self.name)

    @invariant()
    def check_log_and_learner(self):
        records = list(self.records.values())
        for record in records[self.settled_count :]:
            is_learned = self.learn_at_once and record.reward is not None
            if self.elapsed - record.time < WINDOW and not is_learned:
                break
            self.settled_count += 1
            if not is_learned:
                reward = DEFAULT_REWARD if record.reward is None else record.reward
                self.bandit.update(record.decision, reward=reward)
        assert self.hero.log().select("id", "arm", "probability", "reward").rows() == [
            (
                *(record.stored.id, record.stored.arm, record.stored.probability),
                DEFAULT_REWARD if record.reward is None else record.reward,
            )
            for record in records[: self.settled_count]
        ]
        assert self.hero.probabilities() == pytest.approx(
            self.bandit.probabilities(), rel=SOLVER_TOLERANCE
        )


@pytest.mark.parametrize("example_count", [3, pytest.param(150, marks=pytest.mark.slow)])
def test_experiment_loses_nothing_and_learns_like_bandit_update(store, example_count):
    options = settings(max_examples=example_count, stateful_step_count=25)
    run_state_machine_as_test(lambda: ExperimentMachine(store), settings=options)


@pytest.mark.parametrize(("policy", "arms"), [("lb-inf:horizon=1000", 40), ("lb-inf-v", 200)])
def test_overlapping_windows_are_learned_like_bandit_update(create_in_memory, policy, arms):
    clock = ManualClock()
    hero = create_in_memory(arms, policy=policy, window=25, bounds=(-5, 5), default_reward=-1)
    hero.store.database.clock = clock
    bandit, pending = hero.bandit(), []
    for _ in range(8):
        stored = hero.decide_many(40)
        rewards = [4.5 if one.arm % 2 else -1 for one in stored]
        hero.reward_many(reversed([(one.id, 4.5) for one in stored if one.arm % 2]))
        decisions = [
            own._replace(arm=one.arm, probability=one.probability)
            for own, one in zip(bandit.choose_many(40), stored, strict=True)
        ]
        pending.append(zip(decisions, rewards, strict=True))
        clock.time += 10
        for decision, reward in pending.pop(0) if len(pending) == 3 else ():
            bandit.update(decision, reward=reward)
        assert hero.probabilities() == pytest.approx(bandit.probabilities(), rel=1e-12)
