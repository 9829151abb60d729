"""Regret in environments built from public data sets."""

import numpy as np
import polars as pl

import bothworlds as bw
from benchmarks.data import DATA_DIRECTORY
from benchmarks.regret import POLICIES, print_regrets, simulate_final_regrets
from benchmarks.timing import print_header

MAX_ASOS_ROUNDS = 100_000
UPWORTHY_TUNING_STRIDE = 12  # every twelfth test was used to tune the default policy
SOURCES = """
| Rows | Source | Environment |
|---|---|---|
| Upworthy | Matias, Munger, Aubin Le Quere and Ebersole, The Upworthy Research Archive (2021), \
CC BY 4.0 | Each test at its observed click rates and length, except the 79 of 943 used in tuning |
| Captions | The NEXT project and The New Yorker, CC BY 4.0 | Ratings drawn from each caption's \
counts, for 10,000 rounds (50,000 for the large contest) |
| ASOS | Liu, Cardoso, Couturier and McCoy, ASOS Digital Experiments (2021), CC BY 4.0 | Each \
variant against its control, at the rates between snapshots, scaled to about 100,000 rounds |
| Electricity | Gaillard, Goude et al., R package opera, EDF R&D, LGPL | 398 days of 65 \
forecasts' absolute errors, one observed a day |"""


def simulate_upworthy(runs):
    """Return the regrets of shape (policies, runs), each averaged over the tests."""
    regrets = []
    for seed, test in enumerate(read_table("upworthy/tests.csv").partition_by("test")):
        if seed % UPWORTHY_TUNING_STRIDE:
            environment = bw.Bernoulli(rewards=(test["clicks"] / test["impressions"]).to_numpy())
            rounds = int(test["impressions"].sum())
            regrets.append(simulate_final_regrets(POLICIES, environment, rounds, runs, seed))
    return np.mean(regrets, axis=0)


def simulate_captions(file_name, rounds, runs):
    counts = read_table(f"captions/{file_name}").select("unfunny", "somewhat_funny", "funny")
    counts = np.random.default_rng(0).permutation(counts.to_numpy())  # the file is sorted by rank
    probabilities = counts / counts.sum(axis=1, keepdims=True)
    environment = bw.Discrete(rewards=[1, 2, 3], probabilities=probabilities, bounds=(1, 3))
    return simulate_final_regrets(POLICIES, environment, rounds, runs, 0)


def simulate_asos(runs):
    table, regrets = read_table("asos/conversions.csv").sort("time_since_start"), []
    for seed, test in enumerate(table.partition_by("experiment_id", "variant_id")):
        counts = test.select("count_c", "count_t").to_numpy()
        totals = counts * test.select("mean_c", "mean_t").to_numpy()
        users, converted = np.diff(counts, axis=0, prepend=0), np.diff(totals, axis=0, prepend=0)
        # Earlier users continue to convert, so a period with few new ones can exceed a rate of 1.
        is_valid = ((users > 0) & (converted >= 0) & (converted <= users)).all(axis=1)
        if is_valid.sum() >= 2:
            sizes = users[is_valid].sum(axis=1)
            lengths = np.ceil(sizes * min(1, MAX_ASOS_ROUNDS / sizes.sum()))
            environment = bw.Switching(rewards=converted[is_valid] / users[is_valid], every=lengths)
            rounds = int(lengths.sum())
            regrets.append(simulate_final_regrets(POLICIES, environment, rounds, runs, seed))
    return np.mean(regrets, axis=0)


def simulate_electricity(runs):
    errors = read_table("electricity/forecast_errors.csv").drop("date").to_numpy()
    environment = bw.Table(losses=errors, bounds=(0, errors.max()))
    return simulate_final_regrets(POLICIES, environment, len(errors), runs, 0) / len(errors)


def read_table(relative_path):
    return pl.read_csv(DATA_DIRECTORY / relative_path)


def print_page():
    print("# Regret on real data\n")
    if not DATA_DIRECTORY.is_dir():
        print("Skipped: set BOTHWORLDS_DATA to the directory of the data sets.")
        return
    print(
        "Mean regret against the best fixed arm. The lowest of each row is bold, and ± is the "
        "standard error. None of these environments played a part in tuning the default policy.\n"
    )
    print_header("data", *POLICIES)
    print_regrets("Upworthy, clicks a test", simulate_upworthy(2), 1)
    small = simulate_captions("509-round2_summary_RoundRobin.csv", 10_000, 64)
    print_regrets("27 captions, rating points", small)
    large = simulate_captions("540_summary_Random.csv", 50_000, 2)
    print_regrets("4,475 captions, rating points", large)
    print_regrets("ASOS, conversions a test", simulate_asos(2), 1)
    print_regrets("Electricity, MW a day", simulate_electricity(256))
    print(SOURCES)


if __name__ == "__main__":
    print_page()
