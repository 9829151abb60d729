"""Regret against adaptive adversaries, relative to LB-INF-V's."""

import numpy as np

import bothworlds as bw
from benchmarks.regret import print_regrets, simulate_final_regrets
from benchmarks.timing import print_header, print_row

POLICIES = ("recommended", "guarded-v1", "lb-inf-v")
SETTING_COUNT, ROUNDS, RUN_COUNT, SEED = 24, 30_000, 32, 7
PARAMETER_RANGES = {
    bw.Punishing: ("strength", 0.2, 0.95),
    bw.Fatigue: ("strength", 0.2, 0.95),
    bw.BaitAndSwitch: ("trust", 0.6, 0.92),
}
EXAMPLES = {
    "`Punishing(rewards=[.6, .5, .5], strength=.9, memory=30)`": bw.Punishing(
        rewards=[0.6, 0.5, 0.5], strength=0.9, memory=30
    ),
    "`Fatigue(rewards=[.6, .5, .5, .5, .5])`": bw.Fatigue(rewards=[0.6, 0.5, 0.5, 0.5, 0.5]),
    "`BaitAndSwitch(rewards=[.6, .5, .5])`": bw.BaitAndSwitch(rewards=[0.6, 0.5, 0.5]),
}


def sample_adversary(adversary, rng):
    parameter, low, high = PARAMETER_RANGES[adversary]
    rewards = rng.uniform(0.15, 0.8) * np.r_[1, rng.uniform(0.5, 0.92, rng.integers(1, 8))]
    memory = 10 ** rng.uniform(1, 3.3)
    return adversary(rewards=rewards, memory=memory, **{parameter: rng.uniform(low, high)})


def simulate_adversary(environment):
    return simulate_final_regrets(POLICIES, environment, ROUNDS, RUN_COUNT, SEED)


def print_page():
    print(
        "# Regret against adaptive adversaries\n\n"
        f"Mean regret against the best fixed arm over {RUN_COUNT} runs of {ROUNDS:,} rounds. The "
        "lowest of each row is bold, and ± is the standard error. The default policy was tuned on "
        "these three adversaries, including the examples below.\n"
    )
    print_header("adversary", *POLICIES)
    for label, environment in EXAMPLES.items():
        print_regrets(label, simulate_adversary(environment))
    print(
        f"\nThe next table has {SETTING_COUNT} new random settings of each adversary: 2 to 8 arms, "
        "a memory of 10 to 2,000 rounds, and a strength of 0.2 to 0.95 or a trust of 0.6 to 0.92. "
        "Its ratios are of the default policy's regret to LB-INF-V's.\n"
    )
    print_header("adversary", *POLICIES, "median ratio", "largest ratio", "ratios over 1.5")
    rng = np.random.default_rng(SEED)
    for adversary in PARAMETER_RANGES:
        environments = [sample_adversary(adversary, rng) for _ in range(SETTING_COUNT)]
        regrets = np.transpose([simulate_adversary(e).mean(axis=1) for e in environments])
        ratios = regrets[0] / regrets[-1]
        means = (f"{mean:,.0f}" for mean in regrets.mean(axis=1))
        summary = f"{np.median(ratios):.2f}", f"{ratios.max():.2f}", (ratios > 1.5).sum()
        print_row(adversary.__name__, *means, *summary)


if __name__ == "__main__":
    print_page()
