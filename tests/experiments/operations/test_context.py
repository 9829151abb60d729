"""An experiment with a contextual policy."""

import numpy as np
import polars as pl
import pytest

import bothworlds as bw
from tests.experiments.conftest import advance_time, get_fields

BEST_ARMS = {"phone": "a", "desktop": "b"}


def generate_contexts(random, count):
    devices = random.choice(list(BEST_ARMS), count)
    return pl.DataFrame({"device": devices, "age": random.normal(40, 10, count)})


@pytest.mark.parametrize("learn_at_once", [False, True])
def test_context_is_learned_like_bandit_update(create, store, learn_at_once):
    hero = create(list("abc"), policy="contextual", learn_at_once=learn_at_once)
    bandit, random = hero.bandit(), np.random.default_rng(0)
    for among in (None, ["a", "b"], None):
        frame = generate_contexts(random, 100)
        with bw.Experiment.open(store, "hero") as other:
            stored = other.decide_many(100, context=frame, among=among)
        expected = bandit.compute_probabilities(frame, among)
        own = bandit.choose_many(100, among, context=frame)
        rewards = [
            one.arm == BEST_ARMS[device]
            for one, device in zip(stored, frame["device"], strict=True)
        ]
        for one, decision, row, reward in zip(stored, own, expected, rewards, strict=True):
            assert one.probability == pytest.approx(row["abc".index(one.arm)])
            bandit.update(
                decision._replace(arm=one.arm, probability=one.probability), reward=reward
            )
        hero.reward_many({one.id: reward for one, reward in zip(stored, rewards, strict=True)})
        advance_time(hero)
        hero.settle()
    for device, arm in BEST_ARMS.items():
        probabilities = hero.probabilities(context={"device": device, "age": 40})
        assert probabilities == pytest.approx(
            bandit.probabilities(context={"device": device, "age": 40})
        )
        assert probabilities[arm] > 0.7


def test_export_gives_value_of_personalization(create_in_memory, tmp_path):
    hero, frame = create_in_memory(), generate_contexts(np.random.default_rng(0), 1000)
    decisions = zip(hero.decide_many(1000, context=frame), frame["device"], strict=True)
    hero.reward_many({one.id: one.arm == BEST_ARMS[device] for one, device in decisions})
    advance_time(hero)
    hero.export(tmp_path / "log.csv")
    groups = bw.evaluate(tmp_path / "log.csv", by="device").groups
    assert {device: result.verdict.winner for device, result in groups.items()} == BEST_ARMS


def test_feature_that_changes_type_is_rejected_in_every_process(create, store):
    hero = create(policy="contextual")
    hero.decide(context={"age": 31})
    with bw.Experiment.open(store, "hero") as other, pytest.raises(ValueError, match="'age'"):
        other.decide_many(2, context=[{"city": "Oslo"}, {"age": "old"}])
    hero.decide(context={"city": 7})
    hero.decide()
    advance_time(hero)
    assert get_fields(hero, "settled") == (3,)


def test_deleted_context_leaves_no_trace_in_model(create_in_memory):
    hero = create_in_memory(policy="contextual", holdout=0.2)
    for key in ("settled", "pending"):
        advance_time(hero)
        hero.decide(key=key, context={"email": f"secret-{key}"})
    hero.settle()
    hero.delete_keys(["settled", "pending"])
    advance_time(hero)
    assert get_fields(hero, "settled", "segments") == (2, {})
    assert "secret" not in hero.bandit().to_json()
