"""Properties of every environment."""

import math
import pickle

import numpy as np
import pytest

import bothworlds as bw
from bothworlds.simulation.execution.fingerprint import compute_fingerprint
from tests.environments.helpers import record_losses

ROW = np.array([0.25, 0.5, 0.875])
ROWS = np.array([ROW, ROW[::-1]])
TABLE = np.random.default_rng(0).integers(0, 9, (300, 3)) / 8
PROBABILITIES = [[0.5, 0.25, 0.25], [0, 1, 0], [0.1, 0.2, 0.7]]
RELEASED_FINGERPRINT = "f9d8544d034bfe21279b1b2942472c115627bf1cd0a1f76fbd9bb1e291f54ff9"

# Each takes outcomes as losses or as rewards, within bounds.
WITH_BOUNDS = {
    "beta": (bw.Beta, ROW, {"concentration": [0.5, 3, 40]}),
    "table": (bw.Table, TABLE, {}),
    "discrete": (bw.Discrete, ROW, {"probabilities": PROBABILITIES}),
    "resampled": (bw.Resampled, TABLE, {}),
    "switching": (bw.Switching, ROWS, {"every": 7}),
    "drifting": (bw.Drifting, ROWS, {"at": [90]}),
    "walk": (bw.RandomWalk, ROW, {"step": 0}),
    "restless": (bw.Markov, ROW, {"transitions": [PROBABILITIES] * 3, "initial": 0}),
    "fatigue": (bw.Fatigue, ROW, {}),
    "punishing": (bw.Punishing, ROW, {"memory": 3}),
    "bait": (bw.BaitAndSwitch, ROW, {"memory": 5, "trust": 0.6}),
}
ALL = {name: cls(losses=data, **options) for name, (cls, data, options) in WITH_BOUNDS.items()}
ALL |= {
    "bernoulli": bw.Bernoulli(losses=TABLE),
    "samples": bw.Resampled(losses={"a": [0.1, 0.3], "b": [1], "c": TABLE[:, 0]}),
    "walk": bw.RandomWalk(losses=ROW, step=0.05),
    "constrained": bw.StochasticallyConstrained(3),
    "gaussian": bw.Gaussian(losses=ROW, sd=[0.1, 0.5, 0]),
    "restless": bw.Markov(losses=ROW, transitions=[PROBABILITIES] * 3, initial=2),
    "rested": bw.Markov(losses=ROW, transitions=[[PROBABILITIES[0]] * 3] * 3, rested=True),
    "lower bound": bw.LowerBound(3, 30),
    "corrupted": bw.Corrupted(ALL["beta"], 20.5, after=5, decoy=2),
    "attacked": bw.Corrupted(ALL["bait"], 20, adaptive=True, strength=0.7, regret_on="corrupted"),
    "nested": bw.Delayed(bw.Corrupted(bw.Corrupted(ALL["fatigue"], 5), 9, adaptive=True), 3),
}


@pytest.mark.parametrize("name", ALL)
def test_run_is_identical_across_widths_and_after_pickling(name):
    narrow = bw.simulate("exp3", ALL[name], 300, runs=3, realised=True)
    wide = bw.simulate("exp3", pickle.loads(pickle.dumps(ALL[name])), 300, 40, realised=True)
    np.testing.assert_array_equal(narrow.regrets, wide.regrets[:, :, :3])
    assert np.isfinite(wide.regrets).all()
    assert len(np.unique(wide.realised_regret[0], axis=0)) > 30


@pytest.mark.parametrize("name", WITH_BOUNDS)
def test_rescaled_rewards_give_rescaled_regret(name):
    cls, data, options = WITH_BOUNDS[name]
    plain = bw.simulate("exp3", cls(losses=data, **options), 200, runs=2)
    scaled = cls(rewards=12 - 16 * data, bounds=(-4, 12), arms=["a", "b", "c"], **options)
    result = bw.simulate("exp3", scaled, 200, runs=2)
    np.testing.assert_allclose(result.regrets, 16 * plain.regrets)
    assert result.arms == ("a", "b", "c")


@pytest.mark.parametrize("name", WITH_BOUNDS)
def test_invalid_outcomes_raise(name):
    cls, data, options = WITH_BOUNDS[name]
    for arguments, message in [
        ({}, "exactly one"),
        ({"losses": data, "rewards": data}, "exactly one"),
        ({"losses": data + 1}, "bounds"),
        ({"rewards": data * math.nan}, "bounds"),
        ({"losses": "many"}, "must be a number"),
        ({"losses": []}, "shape"),
        ({"losses": data, "arms": ["a"]}, "1 names for 3 arms"),
        ({"losses": data, "arms": 3}, "list of 3 names"),
        ({"losses": data, "arms": ["a", "b", "a"]}, "two arms are named 'a'"),
        ({"losses": data, "bounds": (1, 0)}, "low < high"),
    ]:
        with pytest.raises(ValueError, match=message):
            cls(**arguments, **options)


@pytest.mark.parametrize("name", ["beta", "discrete", "samples", "walk", "restless", "corrupted"])
def test_oblivious_losses_depend_on_seed_but_not_plays(name):
    losses = record_losses(ALL[name], 100, [0])
    np.testing.assert_array_equal(losses, record_losses(ALL[name], 100, [2, 1]))
    assert (losses != record_losses(ALL[name], 100, [0], seed=1)).any()


def test_released_environments_keep_their_resume_fingerprints():
    environments = [ALL[name] for name in sorted(ALL.keys() - {"gaussian", "restless", "rested"})]
    environments.append(bw.Custom(2, losses=abs))
    assert compute_fingerprint(environments) == RELEASED_FINGERPRINT


def test_mapping_names_the_arms():
    assert bw.Bernoulli(rewards={"a": 0.25, "b": 0.5}).means.tolist() == [[0.75, 0.5]]
    table = bw.Table(losses={"a": [0, 0.5, 1], "b": [1, 1, 0]})
    assert table.arms == bw.Discrete(losses=[0], probabilities={"a": [1], "b": [1]}).arms
    assert table.arms == ("a", "b")
    assert record_losses(table, 3).tolist() == [[0, 1], [0.5, 1], [1, 0]]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: bw.Table(losses={"a": [0, 0], "b": [0, 2]}), "arm 'b': loss 2 at index 1"),
        (lambda: bw.Table(losses={"a": [0, 0], "b": [0]}), "same number of values"),
        (lambda: bw.measure(ALL["beta"], 5, policy=["exp3", "uniform"]), "expected a policy"),
        (lambda: bw.Beta(losses=ROW), "exactly one of sd and concentration"),
        (lambda: bw.Beta(losses=ROW, sd=0.4), "arm 2 can have an sd of at most 0.3307"),
        (lambda: bw.Beta(losses=ROWS, sd=0.1), "one row of means"),
        (lambda: bw.Beta(losses=ROW, concentration=[1, 2]), "each of the 3 arms"),
        (lambda: bw.Beta(losses=ROW, concentration=math.nan), "at least 0"),
        (lambda: bw.Discrete(losses=[0, 1], probabilities=[[1, 0], [0.5, 0.4]]), r"row at \[1\]"),
        (lambda: bw.Discrete(losses=[0, 1], probabilities=[[1.5, -0.5]]), "at least 0"),
        (lambda: bw.Discrete(losses=[0, 1], probabilities=[[1], [0.5, 0.5]]), "equal length"),
        (lambda: bw.Resampled(losses={"a": [0.5], "b": []}), "arm 'b' requires"),
        (lambda: bw.Resampled(losses={"a": [0.5], "b": [0, 7]}), "arm 'b': loss 7"),
        (lambda: bw.Switching(losses=ROWS), "exactly one of every"),
        (lambda: bw.Switching(losses=ROWS, every=0), "every must be"),
        (lambda: bw.Switching(losses=ROWS, every=[]), "empty"),
        (lambda: bw.Switching(losses=ROWS, at=[1, 2]), "each row but the first"),
        (lambda: bw.Drifting(losses=TABLE[:3], at=[5, 5]), "strictly increasing"),
        (lambda: bw.RandomWalk(losses=ROW, step=0.6), "step"),
        (lambda: bw.Fatigue(losses=ROW, strength=2), "strength"),
        (lambda: bw.BaitAndSwitch(losses=ROW, trust=1), "trust"),
        (lambda: bw.Punishing(losses=ROW, memory=0), "memory"),
        (lambda: bw.StochasticallyConstrained(1), "arms must be"),
        (lambda: bw.StochasticallyConstrained(gap=0), "gap"),
        (lambda: bw.LowerBound(5, 4), "horizon"),
        (lambda: bw.LowerBound(2, 40, best=2), "best must be one of the arms"),
        (lambda: bw.Corrupted(ROW, 1), "expected an environment"),
        (lambda: bw.Corrupted(ALL["beta"], -1), "budget"),
        (lambda: bw.Corrupted(ALL["beta"], 1, decoy="x"), "decoy"),
        (lambda: bw.Corrupted(ALL["beta"], 1, regret_on="clean"), "regret_on"),
        (lambda: bw.Delayed(ROW, 1), "expected an environment"),
        (lambda: bw.Delayed(ALL["beta"], -1), "delay"),
        (lambda: bw.Delayed(ALL["nested"], 1), "delayed already"),
        (lambda: bw.Custom(2, losses=[0, 1]), "function"),
        (lambda: bw.Gaussian(losses=ROW, sd=-1), "sd must be"),
        (lambda: bw.Gaussian(losses=ROW, sd=math.inf), "sd must be"),
        (lambda: bw.Gaussian(losses=[0, math.nan], sd=1), "nan"),
        (lambda: bw.Gaussian(rewards=[0, 2], sd=1, bounds=(0, 1)), "bounds"),
        (lambda: bw.Markov(losses=ROW, transitions=PROBABILITIES), "a matrix for each arm"),
        (lambda: bw.Markov(losses=[0, 1], transitions=[PROBABILITIES]), "shapes"),
        (lambda: bw.Markov(losses=ROW, transitions=[np.eye(3)]), "no unique stationary"),
        (lambda: bw.Markov(losses=ROW, transitions=[np.eye(3)], initial=3), "initial"),
        (lambda: bw.SelfBounding([0.1, 0.2]), "gaps must be"),
    ],
)
def test_invalid_parameter_is_named_in_error(build, message):
    with pytest.raises(ValueError, match=message):
        build()
