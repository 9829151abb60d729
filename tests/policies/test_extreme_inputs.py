"""The adversarial policies at extreme sizes, and invalid parameters of all policies."""

import numpy as np
import pytest

import bothworlds as bw
from bothworlds.conformance.stepped_run import SteppedRun
from bothworlds.policies import parse_policy
from tests.policies.harness import make_mixed_table

POLICIES = [
    *(bw.Hedge(1), bw.AdaHedge(), bw.Exp3P(1), bw.Exp3IX(1), bw.Exp3PlusPlus(), bw.Exp3S(10**4)),
    *(bw.LogBarrier(), bw.LogBarrier(1, 0), bw.LogBarrier(1, full_information=True)),
    *(bw.BroadOMD(1), bw.LBInf(1), bw.LBInfVMod(1), bw.DelayedTsallisInf()),
]


@pytest.mark.parametrize("policy", POLICIES, ids=str)
@pytest.mark.parametrize("arms", [1, 10_000])
def test_extreme_arm_counts_give_positive_probabilities(policy, arms):
    run = SteppedRun(policy, arms)
    distributions = run.play_rounds(np.random.default_rng(0).random((30, arms)))
    assert distributions.min() > 0
    assert all(np.isfinite(values).all() for values in run.state.serialize().values())


@pytest.mark.parametrize("policy", POLICIES, ids=str)
@pytest.mark.parametrize("rounds", [300_000, pytest.param(3 * 10**7, marks=pytest.mark.slow)])
def test_plays_best_arm_long_after_horizon(policy, rounds):
    environment = bw.Bernoulli(losses=[1, 0.1, 0.6])
    assert bw.simulate(policy, environment, rounds, 1, checkpoints=10).shares[0, -1, 1] > 0.97


@pytest.mark.parametrize("policy", POLICIES, ids=str)
def test_large_batches_do_not_converge_to_suboptimal_arm(policy):
    environment = bw.Delayed(bw.Bernoulli(losses=[0.9, 0.1, 0.6]), batch=1000)
    result = bw.simulate(policy, environment, 50_000, 32, checkpoints=2, workers=1)
    second_half = np.diff(result.regret[0]) / 25_000
    assert second_half.max() < 0.3  # a suboptimal arm costs 0.5, and uniform play 0.43


@pytest.mark.parametrize(
    "policy",
    [
        *("exp3:eta=1e12", "exp3-ix:eta=1e12,gamma=0", "hedge:eta=1e12", "log-barrier:eta=1e6"),
        *("tsallis-inf:alpha=0.001", "tsallis-inf:alpha=0.999", "ucb1:c=0", "corral:eta=1000"),
        *("thompson:alpha=0.05,beta=1e9", "discounted-thompson:gamma=1e-300"),
        *("sliding-window-ucb:window=1", "discounted-ucb:gamma=1e-300", "glr-kl-ucb:delta=1"),
    ],
)
def test_extreme_parameters_give_valid_distributions(policy):
    run = SteppedRun(parse_policy(policy), 3)
    distributions = run.play_rounds(np.vstack([make_mixed_table(200, 3), np.ones((100, 3))]))
    np.testing.assert_allclose(distributions.sum(axis=1), 1, 1e-6)


@pytest.mark.parametrize(
    ("cls", "parameters"),
    [
        (bw.Exp3P, {"horizon": None}),
        (bw.Exp3P, {"delta": 0, "horizon": 10}),
        (bw.Exp3S, {"switches": 0, "horizon": 10}),
        (bw.Exp3PlusPlus, {"beta": 0}),
        (bw.LogBarrier, {"best_loss": -1}),
        (bw.LogBarrier, {"full_information": "yes"}),
        (bw.BroadOMD, {"eta": 0.6}),
        (bw.LBInfVMod, {"eta": 0.5}),
        (bw.LBInfVMod, {"epsilon": 0}),
        (bw.Exp3, {"eta": 0}),
        (bw.Exp3, {"gamma": 1.5}),
        (bw.Hedge, {"eta": "fast"}),
        (bw.Exp3IX, {"gamma": -1}),
        (bw.Exp3P, {"gamma": 0, "horizon": 10}),
        (bw.Exp3P, {"alpha": -1, "horizon": 10}),
        (bw.LogBarrier, {"eta": 0.1, "best_loss": 5}),
        (bw.TsallisInf, {"alpha": 1}),
        (bw.UCB1, {"c": np.nan}),
        (bw.Thompson, {"beta": 0}),
        (bw.SlidingWindowUCB, {"window": 0.5}),
        (bw.DiscountedUCB, {"gamma": 0}),
        (bw.DiscountedThompson, {"gamma": 1.1}),
        (bw.GLRKLUCB, {"delta": 0}),
        (bw.GLRKLUCB, {"alpha": 2}),
        (bw.Corral, {"bases": []}),
        (bw.Corral, {"bases": ["exp3", "hedge"]}),
        (bw.Corral, {"bases": ["contextual"]}),
        (bw.Corral, {"eta": 0}),
    ],
)
def test_invalid_parameter_is_named_in_error(cls, parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        cls(**parameters)
