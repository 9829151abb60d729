"""# Case studies of convex bandits

## Two settings of a drifting service

A simulated service has a timeout and a batch size. The cost of each minute is noisy, follows the
daily traffic, and is minimal at settings that drift over a week. Random search and SPSA spend two
minutes on each step. Each method's parameters are the best of a grid on 3 seeds, and are scored on
20 others, by the mean cost above that of the optimal settings.
"""

import itertools
import math

import numpy as np
import polars as pl
from scipy.optimize import linprog

import bothworlds as bw
from benchmarks.continuous import format_mean
from benchmarks.data import DATA_DIRECTORY
from benchmarks.timing import print_header, print_row

LOW, HIGH, MINUTES = np.array([50, 8]), np.array([500, 128]), 10_080


class Service:
    def __init__(self, seed):
        self.rng, self.minute, self.excess_cost = np.random.default_rng(seed), 0, 0.0
        self.phase = self.rng.uniform(0, 2 * np.pi)

    def measure_cost(self, settings):
        angle = self.phase + 2 * np.pi * self.minute / MINUTES
        timeout = settings[0] / (250 + 120 * math.sin(angle))
        batch = settings[1] / (60 + 30 * math.cos(angle))
        excess = 10 * (timeout + 1 / timeout - 2) + 10 * (batch + 1 / batch - 2)
        self.minute, self.excess_cost = self.minute + 1, self.excess_cost + excess / MINUTES
        traffic = 5 * math.sin(2 * np.pi * self.minute / 1_440)
        return 40 + traffic + excess + self.rng.normal(0, 2)


def run_bandit(service, seed, policy_class=bw.HazanLevy, memory=None):
    policy = policy_class(memory=memory)
    optimiser = bw.Optimiser(bw.Box(LOW, HIGH), policy, bounds=(0, 500), seed=seed)
    for _ in range(MINUTES):
        decision = optimiser.choose()
        optimiser.update(decision, loss=service.measure_cost(decision.point))


def run_random_search(service, seed, spread):
    rng, best = np.random.default_rng([seed, 1]), (LOW + HIGH) / 2
    for _ in range(MINUTES // 2):
        trial = (best + spread * (HIGH - LOW) * rng.normal(size=2)).clip(LOW, HIGH)
        best = min(best, trial, key=service.measure_cost)


def run_spsa(service, seed, gain, probe, decay=0):
    rng, centre = np.random.default_rng([seed, 1]), np.full(2, 0.5)
    for step in range(MINUTES // 2):
        radius = probe / (1 + step) ** (0.101 * decay)
        centre, offset = centre.clip(radius, 1 - radius), radius * rng.choice([-1, 1], 2)
        up, down = (
            service.measure_cost(LOW + (HIGH - LOW) * (centre + s * offset)) for s in (1, -1)
        )
        centre -= gain / (1 + step / 500) ** (0.602 * decay) * (up - down) / (2 * offset)


def run_constant(service, seed):
    for _ in range(MINUTES):
        service.measure_cost((LOW + HIGH) / 2)


TUNING_SEEDS, SCORING_SEEDS = range(100, 103), range(20)
MEMORIES = [100, 200, 500, 1000, 2000]
METHODS = {
    "The centre of the box": (run_constant, {}),
    "Hazan-Levy, default": (run_bandit, {}),
    "Hazan-Levy": (run_bandit, {"memory": MEMORIES}),
    "One-point, default": (run_bandit, {"policy_class": [bw.OnePoint]}),
    "One-point": (run_bandit, {"policy_class": [bw.OnePoint], "memory": MEMORIES}),
    "Random search": (run_random_search, {"spread": [0.01, 0.02, 0.03, 0.05, 0.1]}),
    "SPSA, constant gains": (
        run_spsa,
        {"gain": [3e-5, 6e-5, 1e-4, 2e-4, 1e-3], "probe": [0.015, 0.025, 0.04, 0.07]},
    ),
    "SPSA, Spall's decay": (
        run_spsa,
        {"gain": [1e-4, 2e-4, 4e-4, 1e-3], "probe": [0.03, 0.05, 0.08, 0.13], "decay": [1]},
    ),
}
MIXES = (
    ("nat0.1", "nat0.5"),
    ("nat0.1", "nat0.9"),
    ("nat0.05", "nat0.5", "nat0.95"),
    ("nat0.5", "Ile_de_Fra0.5", "Bretagne0.5"),
)


def compute_excess_costs(run_method, options, seeds):
    services = [Service(seed) for seed in seeds]
    for service, seed in zip(services, seeds, strict=True):
        run_method(service, seed, **options)
    return [service.excess_cost for service in services]


def print_service_table():
    print_header("Method", "Best parameters", "Excess cost per minute", "Range over the grid")
    for name, (run_method, axes) in METHODS.items():
        grid = [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]
        costs = [np.mean(compute_excess_costs(run_method, point, TUNING_SEEDS)) for point in grid]
        best = grid[np.argmin(costs)]
        parameters = ", ".join(f"{key}={best[key]}" for key in axes if len(axes[key]) > 1)
        cost_range = f"{min(costs):.2f} to {max(costs):.2f}" if parameters else ""
        score = format_mean(compute_excess_costs(run_method, best, SCORING_SEEDS), 3)
        print_row(name, parameters, score, cost_range)


def learn_mix(errors, seed, policy):
    """Return the mean absolute error of the learned mix. `errors` is days x forecasts."""
    optimiser = bw.Optimiser(bw.Simplex(errors.shape[1]), policy, bounds=(0, 30_000), seed=seed)
    losses = []
    for row in errors:
        decision = optimiser.choose()
        losses.append(abs(decision.point @ row))
        optimiser.update(decision, loss=losses[-1])
    return np.mean(losses)


def solve_best_mix(errors):
    """Return the minimum mean absolute error of any fixed mix, by linear programming."""
    days, size = errors.shape
    constraints = np.block([[errors, -np.eye(days)], [-errors, -np.eye(days)]])
    is_weight = np.r_[np.ones(size), np.zeros(days)]
    return linprog((1 - is_weight) / days, constraints, np.zeros(2 * days), [is_weight], [1]).fun


def print_forecast_table():
    print(
        "\n## Mixing electricity forecasts\n\nThe mean absolute error in MW over 398 days and 200 "
        "seeds, when only the mix's own error is observed. The last two columns are chosen in "
        "hindsight. The data are from the R package opera (Gaillard, Goude and others, EDF R&D).\n"
    )
    if not (path := DATA_DIRECTORY / "electricity" / "forecasts.csv").exists():
        print("The data set is absent, so this is skipped.")
        return
    table = pl.read_csv(path)
    print_header("Forecasts", "Hazan-Levy", "One-point", "Equal weights", "Best one", "Best mix")
    for names in MIXES:
        errors = table.select(names).to_numpy() - table["load"].to_numpy()[:, None]
        learned = [
            format_mean([learn_mix(errors, seed, policy) for seed in range(200)])
            for policy in ("hazan-levy", "one-point")
        ]
        fixed = abs(errors.mean(axis=1)).mean(), abs(errors).mean(axis=0).min()
        fixed = [f"{error:,.0f}" for error in (*fixed, solve_best_mix(errors))]
        print_row(", ".join(names), *learned, *fixed)


if __name__ == "__main__":
    print(__doc__)
    print_service_table()
    print_forecast_table()
