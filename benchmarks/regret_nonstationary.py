"""Normalized dynamic regret on random non-stationary environments."""

import numpy as np

from benchmarks.regret import print_regrets, simulate_final_regrets
from benchmarks.regret_families import HELD_OUT_FAMILIES, TUNING_FAMILIES, sample_environment
from benchmarks.timing import print_header

ENVIRONMENT_COUNT, SEED = 32, 7
POLICIES = (
    *("recommended", "guarded-v1", "thompson", "glr-kl-ucb"),
    "discounted-thompson:gamma=0.99997",
    "sliding-window-ucb:window=10000,c=0.03",
    "exp3-s:horizon=100000",
)


def score_family(family):
    """Return the normalized dynamic regrets, of shape (policies, environments), in percent."""
    scores = []
    for index in range(ENVIRONMENT_COUNT):
        rng = np.random.default_rng([SEED, index, *family.__name__.encode()])
        environment, horizon = sample_environment(family, rng)
        policies, seed = [*POLICIES, "uniform"], int(rng.integers(2**31))
        regrets = simulate_final_regrets(policies, environment, horizon, 1, seed, "dynamic_regret")
        scores.append(100 * regrets[:-1, 0] / regrets[-1, 0])
    return np.transpose(scores)


def print_table(title, families):
    print(f"\n## {title}\n")
    print_header("family", *(f"`{policy}`" for policy in POLICIES))
    scores = []
    for family in families:
        scores.append(score_family(family))
        print_regrets(family.__name__.removeprefix("make_").replace("_", " "), scores[-1], 1)
    print_regrets("mean", np.hstack(scores), 1)


def print_page():
    print(
        "# Regret in non-stationary environments\n\n"
        "Dynamic regret, against the best arm of each round, as a percentage of the uniform "
        f"policy's. Each family has {ENVIRONMENT_COUNT} random environments, run once each: 2 to "
        "12 arms, 25,000 to 200,000 rounds, a best mean of 2% to 80%, and Bernoulli or Beta "
        "rewards. `benchmarks/regret_families.py` defines them. The lowest of each row is bold, "
        "and ± is the standard error. The last three baselines have the best single setting that "
        "a coarse grid search found on the tuning families; the other policies have their defaults."
    )
    print_table("Families that played no part in tuning", HELD_OUT_FAMILIES)
    print_table("Tuning families, with new environments", TUNING_FAMILIES)


if __name__ == "__main__":
    print_page()
