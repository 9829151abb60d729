"""Modified decisions, corrupt documents and labelled data give a correct result or a ValueError."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest

import bothworlds as bw
from tests.bandit.helpers import copy_through_json, each_policy, get_probabilities, play_rounds


def assert_rejected_atomically(bandit, action, message=None):
    before = bandit.to_json()
    with pytest.raises(ValueError, match=message):
        action()
    assert bandit.to_json() == before


@pytest.mark.parametrize(
    "changes",
    [
        {"arm": "0"},
        {"arm": [0]},
        {"probability": None},
        {"probability": 1e-320},
        {"serial": None},
        {"serial": 2**70},
        {"feedback_count": None},
        {"bandit": None},
        {"distribution": {}},
        {"distribution": {"0": 0.5, "1": 0.5}},  # JSON converts keys to text
        {"distribution": {0: np.nan, 1: 0.5}},
        {"distribution": [[0, 0.5], [1, 0.5]]},
    ],
    ids=str,
)
def test_reject_modified_decision_and_accept_original(changes):
    bandit = bw.Bandit(3, seed=0)
    first, second = bandit.choose(), bandit.choose(among=[0, 1])
    modified = second._replace(**changes)
    assert_rejected_atomically(bandit, lambda: bandit.update(modified, reward=1))
    assert_rejected_atomically(
        bandit, lambda: bandit.update_many([first, modified], rewards=[1, 1])
    )
    bandit.update_many(pd.Series([first, second]), rewards=[1, 1])
    assert sum(row.outcomes for row in bandit.summary()) == 2


def test_reject_decision_without_required_distribution():
    bandit = bw.Bandit(3, bw.LBInf())
    incomplete = bw.Decision(*bandit.choose()[:5])
    assert_rejected_atomically(
        bandit, lambda: bandit.update(incomplete, reward=1), "needs the distribution"
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"indices": np.array([0, 1, 10**9])},
        {"indices": np.array([0, 1, -1])},
        {"probabilities": np.array([0.5])},
        {"serials": np.array([0])},
        {"serials": [0, 1, 2]},
        {"feedback_count": None},
        {"distribution": {"x": 1.0}},
    ],
    ids=str,
)
def test_reject_modified_batch(changes):
    bandit = bw.Bandit(3, seed=0)
    modified = dataclasses.replace(bandit.choose_many(3), **changes)
    assert_rejected_atomically(bandit, lambda: bandit.update_many(modified, rewards=[1, 1, 1]))


def test_reject_masked_and_overflowing_outcomes():
    bandit = bw.Bandit(3)
    batch, masked = bandit.choose_many(2), np.ma.array([1, 0], mask=[False, True])
    assert_rejected_atomically(bandit, lambda: bandit.update_many(batch, rewards=masked), "index 1")
    assert_rejected_atomically(bandit, lambda: bandit.update(batch[0], reward=10**400), "bounds")


def test_reject_booleans_as_arm_indices():
    for flags in ([False, False, True], np.array([False, False, True]), {0: False, 2: True}):
        with pytest.raises(ValueError, match="names"):
            bw.Bandit(3).choose(among=flags)
    assert bw.Bandit([False, True]).choose(among=iter([True])).arm is True


def test_warm_start_matches_series_by_label():
    def summarize_warm_start(arms, trials, rewards):
        bandit = bw.Bandit(arms)
        bandit.warm_start(trials, rewards=rewards)
        return [(row.plays, round(row.mean, 9)) for row in bandit.summary()]

    counts = pd.DataFrame({"trials": [100, 200], "clicks": [50, 20]}, index=["b", "a"])
    assert summarize_warm_start(["a", "b"], counts.trials, counts.clicks) == [
        (200, 0.1),
        (100, 0.5),
    ]
    counts.index = [1, 0]
    assert summarize_warm_start(2, counts.trials, counts.clicks) == [(200, 0.1), (100, 0.5)]
    assert summarize_warm_start(["a", "b"], counts.trials, counts.clicks) == [
        (100, 0.5),
        (200, 0.1),
    ]


def test_serialize_numpy_parameters():
    for policy in (bw.LBInfV(epsilon=np.float32(0.25)), bw.EpsilonGreedy(np.float32(0.25))):
        assert copy_through_json(bw.Bandit(2, policy)).policy == policy


def test_reject_loading_with_different_policy():
    saved = bw.Bandit(2, bw.Exp3(horizon=100)).to_json()
    for other in (bw.Exp3(), bw.Uniform()):
        with pytest.raises(ValueError, match="saved with the policy"):
            bw.Bandit.from_json(saved, other)


def test_reject_truncated_feedback_bitmap():
    bandit = bw.Bandit(2)
    bandit.update_many(bandit.choose_many(500)[1:], rewards=np.zeros(499))
    saved = json.loads(bandit.to_json())
    saved["feedback_bitmap"]["words"] = saved["feedback_bitmap"]["words"][:4]
    with pytest.raises(ValueError, match="corrupt"):
        bw.Bandit.from_json(json.dumps(saved))


@each_policy
def test_corrupt_field_raises_or_gives_valid_distribution(policy):
    bandit = bw.Bandit(3, policy, seed=0)
    play_rounds(bandit, [0.2, 0.5, 0.6], 30)
    bandit.probabilities()
    saved = json.loads(bandit.to_json())
    for key in ("runner", "state"):
        for name, value in saved[key].items():
            for invalid in (-5, np.inf):
                changes = {name: [invalid, *value[1:]] if isinstance(value, list) else invalid}
                try:
                    loaded = bw.Bandit.from_json(json.dumps(saved | {key: saved[key] | changes}))
                except ValueError:
                    continue
                assert get_probabilities(loaded).min() >= 0, changes
                assert get_probabilities(loaded).sum() == pytest.approx(1, abs=1e-4), changes


def test_batch_preserves_64_bit_arm_names():
    ids = [2**63 + 1, -1]
    assert set(bw.Bandit(ids, seed=0).choose_many(50).arms.tolist()) == set(ids)


def test_bounds_error_shows_all_digits():
    bandit = bw.Bandit(2, bounds=(0, 0.3))
    for reward, digits in ((0.1 + 0.2, "0.30000000000000004"), (np.float32(0.3), "0.30000001")):
        with pytest.raises(ValueError, match=digits):
            bandit.update(bandit.choose(), reward=reward)
