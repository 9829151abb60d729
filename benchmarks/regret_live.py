"""Regret under live conditions: delays, changes of arms, floors, slates and wide bounds."""

import math

import numpy as np

import bothworlds as bw
from benchmarks.regret import print_regrets, simulate_final_regrets
from benchmarks.timing import print_header

POLICIES = ("recommended", "guarded-v1", "lb-inf-v")
RUN_COUNT, BATCH_SIZE, SEED = 32, 100, 2


def print_delays():
    schedules = {
        "no delay": {},
        "batches of 1,000": {"batch": 1_000},
        "batches of 10,000": {"batch": 10_000},
        "delay of 1,000": {"delay": 1_000},
        "random delays, mean 1,000": {"delay": np.random.default_rng(0).exponential(1e3, 500) // 1},
        "half never reported": {"delay": [0, math.inf]},
    }
    print("\n## Delayed feedback\n\nOver 100,000 rounds (`rare-clicks`) or 50,000.\n")
    print_header("scenario and feedback", *POLICIES)
    for name, rounds in (("rare-clicks", 100_000), ("experiment-3", 50_000)):
        for label, schedule in schedules.items():
            environment = bw.Delayed(bw.scenario(name), **schedule)
            regrets = simulate_final_regrets(POLICIES, environment, rounds, RUN_COUNT, SEED)
            print_regrets(f"{name}, {label}", regrets)


def run_bandit(bandit, rates, rng):
    """Return the regret of 100,000 decisions, with feedback after every `BATCH_SIZE`."""
    means, regret = np.array([rates[arm] for arm in bandit.arms]), 0.0
    for _ in range(100_000 // BATCH_SIZE):
        batch = bandit.choose_many(BATCH_SIZE)
        bandit.update_many(batch, rewards=rng.random(BATCH_SIZE) < means[batch.indices])
        regret += (means.max() - means[batch.indices]).sum()
    return regret


def compare_with_restart(old_rates, new_rates, seed):
    """Return the regrets after a change of arms, of the same bandit and of a new one."""
    rng, bandit = np.random.default_rng(seed), bw.Bandit(list(old_rates), seed=seed)
    run_bandit(bandit, old_rates, rng)
    for arm in new_rates.keys() - old_rates.keys():
        bandit.add_arm(arm)
    for arm in old_rates.keys() - new_rates.keys():
        bandit.remove_arm(arm)
    restarted = bw.Bandit(list(new_rates), seed=seed)
    return run_bandit(bandit, new_rates, rng), run_bandit(restarted, new_rates, rng)


def print_arm_changes():
    print(
        "\n## Changes of arms\n\nThe default policy over the 100,000 rounds after a change at "
        f"round 100,000, with feedback in batches of {BATCH_SIZE}.\n"
    )
    print_header("rates and change", "continuing", "restarting")
    for name, means, step in (
        ("10 rates of 1% to 2%", [0.02, 0.015, *[0.01] * 8], 0.01),
        ("4 rates of 40% to 60%", [0.6, 0.5, 0.4, 0.4], 0.1),
    ):
        rates = dict(enumerate(means))
        for label, new_rates in {
            "a better arm is added": rates | {99: rates[0] + step},
            "a worse arm is added": rates | {99: rates[0] - step},
            "the leader is removed": {arm: rate for arm, rate in rates.items() if arm != 0},
        }.items():
            regrets = [compare_with_restart(rates, new_rates, seed) for seed in range(16)]
            print_regrets(f"{name}, {label}", np.transpose(regrets))


def make_revenue_environment(upper_bound):
    probabilities = [[1 - rate, rate / 2, 0.4 * rate, 0.1 * rate] for rate in (0.05, 0.04, 0.03)]
    return bw.Discrete(
        rewards=[0, 20, 50, 200], probabilities=probabilities, bounds=(0, upper_bound)
    )


def print_options():
    print("\n## Floors, slates and bounds\n\nOver 50,000 rounds.\n")
    print_header("environment and option", *POLICIES)
    losses, clicks = np.linspace(0.3, 0.7, 10), np.linspace(0.01, 0.04, 10)
    for label, environment, options in (
        ("rare-clicks, floor 0.02", bw.scenario("rare-clicks"), {"floor": 0.02}),
        ("3 of 10 losses of 0.3 to 0.7", bw.Bernoulli(losses=losses), {"slate": 3}),
        ("3 of 10 click rates of 1% to 4%", bw.Bernoulli(rewards=clicks), {"slate": 3}),
        ("revenue up to 200, bounds (0, 200)", make_revenue_environment(200), {}),
        ("revenue up to 200, bounds (0, 20,000)", make_revenue_environment(20_000), {}),
    ):
        regrets = simulate_final_regrets(POLICIES, environment, 50_000, RUN_COUNT, SEED, **options)
        print_regrets(label, regrets)


if __name__ == "__main__":
    print(
        "# Regret under live conditions\n\nMean regret against the best fixed arm. The lowest of "
        "each row is bold, and ± is the standard error."
    )
    print_delays()
    print_arm_changes()
    print_options()
