import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bothworlds as bw
from bothworlds.conformance.stepped_run import SteppedRun
from tests.policies.harness import make_mixed_table

POLICIES = [bw.AdaHedge(), bw.Hedge(50), bw.LogBarrier(full_information=True)]
TABLE = make_mixed_table(80, 3)


@pytest.mark.parametrize("policy", POLICIES, ids=str)
def test_update_and_update_many_match_policy_weights(policy):
    expected, single = SteppedRun(policy, 3).play_rounds(TABLE), bw.Experts(3, policy)
    for losses, weights in zip(TABLE, expected, strict=True):
        assert list(single.probabilities().values()) == weights.tolist()
        single.update(losses=losses)
    batched = bw.Experts(3, policy).update_many(losses=np.asfortranarray(TABLE))
    np.testing.assert_array_equal(batched, expected)
    assert single.regret == pytest.approx(np.sum(expected * TABLE) - TABLE.sum(axis=0).min())


@pytest.mark.parametrize("policy", POLICIES, ids=str)
def test_choices_match_first_simulated_run(policy):
    experts, plays = bw.Experts(3, policy, seed=7), np.zeros(3)
    for losses in TABLE:
        plays[experts.choose()] += 1
        experts.update(losses=losses)
    simulated = bw.simulate(policy, bw.Table(losses=TABLE), runs=1, seed=7)
    np.testing.assert_array_equal(simulated.plays[0, -1], plays)


@pytest.mark.parametrize("policy", POLICIES, ids=str)
@pytest.mark.parametrize("method", ["json", "pickle"])
def test_saved_copy_continues_identically(policy, method):
    experts = bw.Experts(["a", "b", 3], policy, bounds=(0, 0.9), clip=True)
    experts.update_many(rewards=TABLE[:50])
    experts.choose()
    saved = experts.to_json()
    copy = bw.Experts.from_json(saved) if method == "json" else pickle.loads(pickle.dumps(experts))
    for rewards in TABLE[50:]:
        assert copy.choose() == experts.choose()
        copy.update(rewards=rewards)
        experts.update(rewards=rewards)
    assert copy.to_json() == experts.to_json()
    assert copy.clipped == np.count_nonzero(TABLE > 0.9) > 0


def test_load_version_1_document():
    experts = bw.Experts.from_json(
        """{"format":"bothworlds.experts","version":1,"arms":["a","b"],
        "policy":{"name":"ada-hedge"},"options":{"bounds":[0,1],"clip":false},"clipped":0,
        "player":{"key":1,"decisions":0,"feedbacks":1,"solved":0,"floored":[0,0],
        "solved_loss":[0,0],"own_loss":0.5,"total_loss":[0,1]},
        "state":{"distribution":[0.5,0.5],"sensitivity":[0,0],"multiplier":0,
        "cumulative_loss":[0,0],"key":2,"rounds":1,"decisions":0,"serial":0,"waiting":0,
        "mixability_gap":0.5,"lag":[0,1],"weight":[1,0.25]}}"""
    )
    assert experts.probabilities() == pytest.approx({"a": 0.8, "b": 0.2})
    assert (experts.rounds, experts.regret) == (1, 0.5)


def test_rescale_rewards_by_bounds():
    reference, scaled = bw.Experts(3), bw.Experts(3, bounds=(-10, 40))
    reference.update_many(losses=TABLE)
    scaled.update_many(rewards=40 - 50 * TABLE)
    assert scaled.probabilities() == pytest.approx(reference.probabilities())
    assert scaled.regret == pytest.approx(50 * reference.regret)


@pytest.mark.parametrize("labelled", [dict, pd.DataFrame, pl.DataFrame])
def test_match_columns_by_label(labelled):
    shuffled = labelled({"c": TABLE[:, 2], "a": TABLE[:, 0], "b": TABLE[:, 1]})
    weights = bw.Experts(["a", "b", "c"]).update_many(losses=shuffled)
    np.testing.assert_array_equal(weights, bw.Experts(3).update_many(losses=TABLE))


@pytest.mark.parametrize("labelled", [dict, pd.Series])
def test_match_single_round_by_label(labelled):
    experts = bw.Experts(["a", "b"])
    experts.update(losses=labelled({"b": 1, "a": 0}))
    assert experts.probabilities() == pytest.approx({"a": 0.8, "b": 0.2})


@pytest.mark.parametrize(
    ("method", "outcomes", "message"),
    [
        ("update", {}, "exactly one"),
        ("update", {"losses": 0.5}, "an outcome for each"),
        ("update", {"losses": [0, 1, 0]}, "an outcome for each"),
        ("update", {"losses": [0, np.nan]}, "nan"),
        ("update", {"rewards": {"a": 1}}, "'b' has none"),
        ("update", {"rewards": {"a": 1, "b": 0, "c": 1}}, "no arm 'c'"),
        ("update_many", {"losses": [0, 1]}, "a table"),
        ("update_many", {"losses": [[0, 1], [1, 2]]}, "row 1, column 1"),
        ("update_many", {"losses": {"a": [0, 1], "b": [1]}}, "same number"),
    ],
)
def test_invalid_outcomes_leave_state_unchanged(method, outcomes, message):
    experts = bw.Experts(["a", "b"])
    before = experts.to_json()
    with pytest.raises(ValueError, match=message):
        getattr(experts, method)(**outcomes)
    assert experts.to_json() == before


def test_reject_policy_of_other_feedback_type():
    with pytest.raises(ValueError, match="Bandit"):
        bw.Experts(2, "exp3")
    with pytest.raises(ValueError, match="Experts"):
        bw.Bandit(2, "hedge")
    with pytest.raises(ValueError, match="cannot load the saved experts"):
        bw.Experts.from_json(bw.Bandit(2, "exp3").to_json())


def test_count_every_round_under_concurrent_updates():
    experts = bw.Experts(3, bw.Hedge())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda losses: experts.update(losses=losses), TABLE))
    in_order = bw.Experts(3, bw.Hedge())
    in_order.update_many(losses=TABLE)
    assert experts.probabilities() == pytest.approx(in_order.probabilities())
