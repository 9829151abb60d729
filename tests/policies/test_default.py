"""The documented behaviour of the recommended policy, whichever rule it is."""

import numpy as np
import pytest

import bothworlds as bw
from bothworlds.environments.scenarios import SCENARIOS


def simulate_regrets(policies, environment, rounds, runs=16, measure="regret", **options):
    result = bw.simulate(policies, environment, rounds, runs, checkpoints=1, workers=1, **options)
    return result.mean(measure)[:, -1]


def run_bandit(bandit, rates, batch_count, rng, batch_size=200):
    means, regret = np.array([rates[arm] for arm in bandit.arms]), 0.0
    for _ in range(batch_count):
        batch = bandit.choose_many(batch_size)
        bandit.update_many(batch, rewards=rng.random(batch_size) < means[batch.indices])
        regret += (means.max() - means[batch.indices]).sum()
    return regret


@pytest.mark.slow
def test_beats_lb_inf_v_on_each_scenario_and_thompson_on_average():
    policies = ["recommended", "lb-inf-v", "thompson"]
    scenarios = list(SCENARIOS.items())[:9]
    regrets = [simulate_regrets(policies, bw.scenario(name), s.rounds, 64) for name, s in scenarios]
    default, lb_inf_v, thompson = np.transpose(regrets)
    assert (default < 1.1 * lb_inf_v).all()
    assert np.exp(np.log(thompson / default).mean()) > 1.5


@pytest.mark.slow
def test_batches_add_little_regret():
    environments = [bw.Delayed(bw.scenario("rare-clicks"), batch=n) for n in (1, 1_000, 10_000)]
    immediate, small, large = (
        simulate_regrets("recommended", environment, 100_000, 256)[0]
        for environment in environments
    )
    assert small < 1.25 * immediate
    assert large < 2.75 * immediate  # the first batch alone, which is uniform, loses 90


def test_shared_level_cancels_with_delayed_feedback():
    environment = bw.Delayed(bw.scenario("experiment-3"), 1_000)
    default, thompson = simulate_regrets(["recommended", "thompson"], environment, 50_000)
    assert default < thompson / 4


@pytest.mark.parametrize(
    ("corrupted", "actual"),
    [
        ([0.9, 0.9, 0.9, 0.9, 0.5], [0.5, 0.9, 0.9, 0.9, 0.9]),
        ([0.7, 0.5, 0.5, 0.5, 0.5], [0.3, 0.5, 0.5, 0.5, 0.5]),
    ],
)
def test_recovers_from_corrupted_start_faster_than_lb_inf_v(corrupted, actual):
    environment = bw.Switching(losses=[corrupted, actual], at=[200])
    default, lb_inf_v = simulate_regrets(["recommended", "lb-inf-v"], environment, 20_000, 64)
    assert default < 0.6 * lb_inf_v


@pytest.mark.parametrize("half_life", [None, 2_000])
def test_tracks_switching_best_arm(half_life):
    policies = [bw.recommended(half_life), bw.Exp3S(50_000, 4)]
    environment = bw.scenario("switching")
    default, exp3_s = simulate_regrets(policies, environment, 50_000, measure="dynamic_regret")
    assert default < exp3_s / 3


@pytest.mark.parametrize(
    "adversary",
    [
        bw.Punishing(rewards=[0.6, 0.5, 0.5], strength=0.9, memory=30),
        bw.Fatigue(rewards=[0.6, 0.5, 0.5, 0.5, 0.5]),
    ],
    ids=["punishing", "fatigue"],
)
def test_stays_close_to_lb_inf_v_against_adaptive_adversary(adversary):
    default, lb_inf_v = simulate_regrets(["recommended", "lb-inf-v"], adversary, 30_000, 64)
    assert default < 1.5 * lb_inf_v


@pytest.mark.parametrize("bounds", [(0, 20_000), (-10_000, 10_000)])
def test_wide_bounds_add_little_regret(bounds):
    probabilities = [[1 - rate, rate] for rate in (0.05, 0.03, 0.02)]
    environments = [
        bw.Discrete(rewards=[0, 200], probabilities=probabilities, bounds=declared)
        for declared in ((0, 200), bounds)
    ]
    tight, wide = (simulate_regrets("recommended", e, 10_000)[0] for e in environments)
    assert wide < 1.2 * tight


def test_floor_reveals_improved_arm():
    environment = bw.Switching(rewards=[[0.5, 0.2, 0.2], [0.5, 0.2, 0.6]], at=[60_000])
    options = {"checkpoints": [65_000, 66_000], "floor": 0.03, "workers": 1}
    result = bw.simulate("recommended", environment, 66_000, 16, **options)
    assert np.diff(result.dynamic_regret[0]).max() < 0.1 * 1_000 / 2


def test_learns_best_slate():
    environment = bw.Bernoulli(losses=np.linspace(0.2, 0.8, 7))
    default, uniform = simulate_regrets(["recommended", "uniform"], environment, 10_000, slate=3)
    assert default < uniform / 30


@pytest.mark.parametrize("arm_count", [1, 2, 9])
def test_new_arm_gets_even_share_until_first_feedback(arm_count):
    bandit, rates = bw.Bandit(arm_count, seed=0), dict.fromkeys(range(arm_count), 0.3) | {0: 0.6}
    run_bandit(bandit, rates, 20, np.random.default_rng(0))
    pending = bandit.choose_many(500)
    bandit.add_arm("new")
    assert bandit.probabilities()["new"] == pytest.approx(1 / (arm_count + 1), rel=0.02)
    bandit.update_many(pending, rewards=np.arange(500) % 9 == 0)
    assert bandit.probabilities()["new"] == pytest.approx(1 / (arm_count + 1), rel=0.02)


@pytest.mark.parametrize("reward", [0, 1])
def test_equal_outcomes_keep_distribution_uniform(reward):
    bandit = bw.Bandit(2, seed=0)
    for _ in range(50):
        bandit.update(bandit.choose(), reward=reward)
    assert bandit.probabilities() == pytest.approx({0: 0.5, 1: 0.5})


@pytest.mark.parametrize("change", [{"new": 0.7}, {"new": 0.3}, {"a": None}])
def test_change_of_arms_costs_little_more_than_restart(change):
    old_rates = {"a": 0.6, "b": 0.5, "c": 0.4, "d": 0.4}
    new_rates = {arm: rate for arm, rate in (old_rates | change).items() if rate}
    rng, continued, restarted = np.random.default_rng(0), 0.0, 0.0
    for seed in range(6):
        bandit = bw.Bandit(list(old_rates), seed=seed)
        run_bandit(bandit, old_rates, 20, rng, 5_000)
        (bandit.add_arm if "new" in change else bandit.remove_arm)(*change)
        continued += run_bandit(bandit, new_rates, 100, rng)
        restarted += run_bandit(bw.Bandit(list(new_rates), seed=seed), new_rates, 100, rng)
    assert continued < 1.5 * restarted


@pytest.mark.parametrize("key", [lambda pair: -pair[1], lambda pair: pair[0].arm])
def test_learns_from_single_updates_sorted_by_reward_or_arm(key):
    rng, rates, regret = np.random.default_rng(0), [0.1, 0.05, 0.05, 0.05], 0.0
    for seed in range(16):
        bandit = bw.Bandit(4, seed=seed)
        for _ in range(10):
            decisions = [bandit.choose() for _ in range(1_000)]
            clicks = [float(rng.random() < rates[decision.arm]) for decision in decisions]
            regret += sum(0.1 - rates[decision.arm] for decision in decisions) / 16
            for decision, click in sorted(zip(decisions, clicks, strict=True), key=key):
                bandit.update(decision, reward=click)
    assert regret < 375 / 2  # half of the uniform policy's regret


def test_mask_that_correlates_with_level_does_not_bias_estimates():
    rng, bandit = np.random.default_rng(0), bw.Bandit(3, seed=0)
    segments = [(None, [0.4, 0.1, 0.1]), ([1, 2], [0.0, 0.9, 0.8])]
    for segment in rng.integers(2, size=5_000):
        among, rates = segments[segment]
        decision = bandit.choose(among)
        bandit.update(decision, reward=float(rng.random() < rates[decision.arm]))
    assert bandit.probabilities()[0] > 0.9


def test_warm_start_favours_best_past_arm():
    bandit = bw.Bandit(3)
    bandit.warm_start([4_000, 40_000, 4_000], rewards=[40, 400, 80])
    assert bandit.probabilities()[2] > 0.9
