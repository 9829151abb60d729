"""Every explicit bound, against simulated regret on i.i.d. and adversarial instances."""

import functools

import numpy as np
import pytest

import bothworlds as bw
from bothworlds import bounds

T, K, RUNS = 20_000, 3, 32
WIDE_GAPS = [0.1, 0.6, 0.9]
SWITCH_ROWS = [[0.0, 1.0, 1.0], [1.0, 0.0, 1.0]]

IID = {
    "wide gaps": bw.Bernoulli(losses=WIDE_GAPS),
    "narrow gaps": bw.Bernoulli(losses=[0.5, 0.55, 0.6]),
    "rare rewards": bw.Bernoulli(rewards=[0.1, 0.03, 0.01]),
    "low variance": bw.Beta(losses=[0.4, 0.5, 0.6], sd=0.02),
    "constant": bw.Table(losses=np.tile([0.0, 1.0, 0.5], (T, 1))),
}
ENVIRONMENTS = IID | {
    "ties": bw.Bernoulli(losses=[0.2, 0.2, 0.8]),
    "high losses": bw.Bernoulli(losses=[0.9, 1.0, 1.0]),
    "lower bound": bw.LowerBound(K, T),
    "constrained": bw.StochasticallyConstrained(K, 0.2),
    "switch": bw.Switching(losses=SWITCH_ROWS, at=[T // 5]),
    "alternating": bw.Switching(losses=SWITCH_ROWS, every=1),
    "slow drift": bw.Drifting(losses=SWITCH_ROWS, every=T // 3, concentration=np.inf),
    "punishing": bw.Punishing(losses=[0.2, 0.3, 0.4], strength=1, memory=5),
    "bait and switch": bw.BaitAndSwitch(losses=[0.1, 0.4, 0.5]),
    "attack": bw.Corrupted(IID["wide gaps"], 500, adaptive=True, regret_on="corrupted"),
}
GAP_ADAPTIVE = [
    *(bw.LBInfV(T), bw.LBInfV(), bw.LBInfV(T, 0.5), bw.LBInfVMod(T), bw.LBInf(T)),
    *(bw.BroadOMD(T), bw.BroadOMD(T, 0.5), bw.TsallisInf("rv"), bw.TsallisInf("iw")),
]
ROBUST = [
    *GAP_ADAPTIVE,
    *(bw.Hedge(T), bw.Hedge(), bw.AdaHedge(), bw.Exp3(T), bw.Exp3(), bw.Exp3PlusPlus()),
    *(bw.Exp3P(T), bw.Exp3IX(T), bw.Exp3IX(), bw.Exp3S(T), bw.DelayedTsallisInf()),
    *(bw.LogBarrier(T), bw.LogBarrier(T, full_information=True), bw.GuardedV1(), bw.TrackingV1()),
    *(bw.Hedge(T // 10), bw.Exp3(T // 10), bw.LBInfV(T // 10), bw.LBInf(T // 10)),
    *(bw.Exp3(eta=0.001), bw.Exp3(eta=0.05, gamma=0.1), bw.Hedge(eta=0.5), bw.LogBarrier(eta=0.05)),
    *(bw.Exp3IX(eta=0.01, gamma=0.02), bw.Exp3P(T, eta=0.005, gamma=0.05, alpha=1)),
    *(bw.TsallisInf("iw", alpha=0.2), bw.TsallisInf("iw", alpha=0.9)),
]


def parametrize_environments(quick_names, all_names):
    """Parametrise over `all_names`, of which those not in `quick_names` are marked slow."""
    marks = {name: () if name in quick_names else pytest.mark.slow for name in all_names}
    return pytest.mark.parametrize(
        "name", [pytest.param(name, marks=marks[name]) for name in marks]
    )


@functools.cache
def measure_environment(name):
    return bw.measure(ENVIRONMENTS[name], T, runs=1)


def list_exceeding_policies(policies, environment, make_bound, kind="regret", **options):
    """List the policies whose mean regret exceeds their bound by three standard errors."""
    result = bw.simulate(policies, environment, T, RUNS, checkpoints=20, workers=1, **options)
    lowest_means = result.mean(kind) - 3 * result.stderr(kind)
    return [
        str(policy)
        for policy, mean in zip(policies, lowest_means, strict=True)
        if not np.all(mean <= make_bound(policy)(result.rounds))
    ]


@parametrize_environments(["rare rewards", "punishing", "switch"], ENVIRONMENTS)
def test_adversarial_bounds(name):
    """An adaptive environment's totals depend on the policy, so they are not passed."""
    adaptive = name in ("punishing", "bait and switch", "attack")
    instance = K if adaptive else measure_environment(name)
    assert not list_exceeding_policies(
        ROBUST, ENVIRONMENTS[name], lambda p: bounds.adversarial(p, instance)
    )


def test_greedy_policy_exceeds_adversarial_bound():
    greedy = [bw.EpsilonGreedy(0)]
    assert list_exceeding_policies(
        greedy, ENVIRONMENTS["switch"], lambda _: bounds.adversarial(bw.Exp3(), K)
    )


@parametrize_environments(["switch"], ["wide gaps", "constant", "switch", "high losses"])
@pytest.mark.parametrize("full_information", [False, True])
def test_log_barrier_bound_with_known_best_loss(name, full_information):
    policy = bw.LogBarrier(
        T, measure_environment(name).best_loss, full_information=full_information
    )
    assert not list_exceeding_policies(
        [policy], ENVIRONMENTS[name], lambda p: bounds.adversarial(p, K)
    )


@parametrize_environments(["wide gaps"], IID)
def test_stochastic_bounds(name):
    policies = [*GAP_ADAPTIVE, bw.UCB1(), bw.UCB1(c=1.2), bw.UCBV(), bw.KLUCB(), bw.MOSS(T)]
    assert not list_exceeding_policies(
        policies,
        ENVIRONMENTS[name],
        lambda p: bounds.stochastic(p, measure_environment(name)),
    )


def test_bounds_that_need_only_fixed_gaps():
    policies = [bw.TsallisInf("rv"), bw.TsallisInf("iw"), bw.LBInf(T), bw.BroadOMD(T, 0.5)]
    environment = bw.StochasticallyConstrained(K, 0.4)
    instance = bw.measure(environment, T, runs=1)
    assert not list_exceeding_policies(
        policies, environment, lambda p: bounds.stochastic(p, instance)
    )


@pytest.mark.parametrize("corruption", [pytest.param(0, marks=pytest.mark.slow), 600])
def test_self_bounding_constraint_and_bounds(corruption):
    environment = bw.SelfBounding([0.5, 0, 0.3], corruption)
    make_bound = functools.partial(bounds.self_bounding, gaps=environment)
    assert not list_exceeding_policies(GAP_ADAPTIVE, environment, make_bound)
    result = bw.simulate("exp3", environment, T, RUNS, checkpoints=20)
    slack = result.plays[0] @ environment.gaps - result.mean()[0]
    assert corruption / 10 - 1e-6 <= slack.max() <= corruption + 1e-6


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize("budget", [pytest.param(30, marks=pytest.mark.slow), 1000])
def test_bounds_under_corruption(adaptive, budget):
    environment = bw.Corrupted(IID["wide gaps"], budget, adaptive=adaptive, regret_on="corrupted")
    make_bound = functools.partial(bounds.stochastic, losses=WIDE_GAPS, corruption=budget)
    assert not list_exceeding_policies(GAP_ADAPTIVE, environment, make_bound)


@parametrize_environments(["switch"], ["wide gaps", "low variance", "switch", "constrained"])
def test_slate_bounds(name):
    make_bound = functools.partial(bounds.adversarial, instance=measure_environment(name), slate=2)
    assert not list_exceeding_policies(
        [bw.LBInfV(T), bw.LBInfVMod(T)], ENVIRONMENTS[name], make_bound, slate=2
    )


@parametrize_environments(["switch"], ["wide gaps", "switch", "constrained"])
@pytest.mark.parametrize("delay", [10, 1000])
def test_bound_under_delay(name, delay):
    make_bound = functools.partial(bounds.adversarial, instance=K, delay=delay)
    assert not list_exceeding_policies(
        [bw.DelayedTsallisInf()], bw.Delayed(ENVIRONMENTS[name], delay), make_bound
    )


def test_exp3_s_against_a_comparator_that_switches():
    environment = bw.Switching(losses=SWITCH_ROWS, every=T // 5)
    bound = bounds.adversarial(bw.Exp3S(T, 4), K)
    policies = [bw.Exp3S(T, 4), bw.Exp3(T)]
    assert list_exceeding_policies(policies, environment, lambda _: bound, "dynamic_regret") == [
        str(bw.Exp3(T))
    ]


@parametrize_environments(["switch"], ["wide gaps", "lower bound", "switch", "bait and switch"])
def test_high_probability_bounds_hold_at_their_rate(name):
    policies = [bw.Exp3P(T), bw.Exp3P(T, 1), bw.Exp3IX(T), bw.Exp3IX()]
    policies += [bw.Exp3P(T, gamma=0.05, alpha=1), bw.Exp3IX(eta=0.02, gamma=0.002)]
    result = bw.simulate(
        policies, ENVIRONMENTS[name], T, 128, checkpoints=4, realised=True, workers=1
    )
    for policy, regret in zip(policies, result.realised_regret, strict=True):
        for delta in (0.5, 0.05, 0.01):
            bound = bounds.high_probability(policy, K, delta)(result.rounds)
            assert np.all(np.mean(regret > bound, axis=0) <= delta), (policy, delta)


def test_regret_exceeds_minimax_lower_bound():
    environment = bw.LowerBound(5, 2000)
    policies = [bw.LBInfV(2000), bw.TsallisInf(), bw.Exp3(2000), bw.UCB1(), bw.Thompson()]
    result = bw.simulate(policies, environment, 2000, 128, checkpoints=4, workers=1)
    instance_bound = bounds.minimax_lower(5, environment.gap)(result.rounds)
    assert np.all(result.mean() >= instance_bound)
    assert instance_bound[-1] >= bounds.minimax_lower(5)(2000) == 5
