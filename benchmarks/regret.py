"""Regret of the default policy and the baselines on the built-in scenarios."""

import numpy as np

import bothworlds as bw
from benchmarks.timing import print_header, print_row
from bothworlds.environments.scenarios import SCENARIOS

BASELINES = ("lb-inf-v", "thompson", "gaussian-thompson", "kl-ucb", "ucb-v", "exp3", "tsallis-inf")
POLICIES = ("recommended", "guarded-v1", *BASELINES)
RUN_COUNT, SEED = 32, 2


def simulate_final_regrets(policies, environment, rounds, runs, seed, measure="regret", **options):
    """Return an array of shape (policies, runs)."""
    result = bw.simulate(
        policies, environment, rounds, runs, seed, checkpoints=1, progress=False, **options
    )
    return result.of(measure)[:, :, -1]


def print_regrets(label, regrets, digits=0):
    """Print each policy's mean, with the lowest in bold and the first one's standard error."""
    means = regrets.mean(axis=1)
    cells = [f"{mean:,.{digits}f}" for mean in means]
    cells[means.argmin()] = f"**{cells[means.argmin()]}**"
    cells[0] += f" ± {regrets[0].std(ddof=1) / np.sqrt(regrets.shape[1]):,.{digits}f}"
    print_row(label, *cells)
    return means


def print_page():
    print(
        "# Regret on the built-in scenarios\n\n"
        f"Mean regret against the best fixed arm over {RUN_COUNT} runs of each scenario's default "
        "length; following a switch makes it negative. The lowest of each row is bold, and ± is "
        "the standard error. The baselines have their standard tunings. The first nine scenarios "
        "and `many-arms` were among the environments that the default policy was tuned on.\n"
    )
    print_header("scenario", *POLICIES)
    means = []
    for name, scenario in SCENARIOS.items():
        environment = bw.scenario(name)
        regrets = simulate_final_regrets(POLICIES, environment, scenario.rounds, RUN_COUNT, SEED)
        means.append(print_regrets(name, regrets))
    geometric_means = np.exp(np.log(means[:9]).mean(axis=0))
    print_row("geometric mean of the first nine", *(f"{mean:.0f}" for mean in geometric_means))
    print("\n## Scenarios\n\nEach is a name for `bw.scenario` and `bothworlds compare`.\n")
    for name, scenario in SCENARIOS.items():
        print(f"- `{name}`, {scenario.rounds:,} rounds: {scenario.summary}.")


if __name__ == "__main__":
    print_page()
