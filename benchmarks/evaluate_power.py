"""True winners against GrowthBook's sequential test, TopTwo, and the accuracy of sample sizes."""

import numpy as np
import polars as pl
from scipy import stats

import bothworlds as bw
from benchmarks.data import DATA_DIRECTORY
from benchmarks.evaluate_logs import Looks, Run, repeat_rows, simulate_policy, simulate_split
from benchmarks.timing import print_header, print_row
from bothworlds.evaluation.inference.sums import PLAYS, YY, Y

RUN_COUNT = 300
# Rates, rows, allocation and the sigma of lognormal order values. The last arm is the best.
SPLIT_CASES = [
    ([0.005, 0.0065], 100_000, None, 0),
    ([0.01, 0.0115], 200_000, None, 0),
    ([0.02, 0.024], 50_000, None, 0),
    ([0.02, 0.032], 6_000, None, 0),
    ([0.05, 0.058], 30_000, None, 0),
    ([0.1, 0.115], 16_000, None, 0),
    ([0.2, 0.35], 600, None, 0),
    ([0.3, 0.34], 5_000, None, 0),
    ([0.6, 0.62], 20_000, None, 0),
    ([0.05, 0.06], 50_000, [0.9, 0.1], 0),
    ([0.05, 0.06], 50_000, [0.1, 0.9], 0),
    ([0.03, 0.03, 0.038], 40_000, None, 0),
    ([0.1, 0.1, 0.11, 0.11, 0.13], 30_000, None, 0),
    ([0.04] * 9 + [0.055], 50_000, None, 0),
    ([0.05, 0.06], 50_000, None, 1),
    ([0.1, 0.125], 40_000, None, 1.5),
]
TOP_TWO_CASES = [
    ([0.03, 0.035, 0.04, 0.045, 0.06], 80_000),
    ([0.1, 0.1, 0.1, 0.125, 0.15], 80_000),
    ([0.2, 0.22, 0.24, 0.26, 0.29, 0.33], 80_000),
    ([0.01, 0.012, 0.014, 0.016, 0.02, 0.028], 160_000),
    ([0.08, 0.09, 0.1, 0.11, 0.12, 0.14, 0.17], 100_000),
    ([0.2] * 5 + [0.25], 60_000),
]


def compute_growthbook_margin(variance, row_count, alpha=0.05, tuning=5000):
    """The half-width of gbstats' SequentialTwoSidedTTest with its default settings."""
    r = row_count * (-2 * np.log(alpha) + np.log(1 - 2 * np.log(alpha))) / tuning
    return np.sqrt(variance * 2 * (r + 1) / r * np.log(np.sqrt(r + 1) / alpha))


def compute_growthbook_intervals(counts, means, variances, baseline):
    """Return the estimate and half-width of the last arm's lift over each other arm.

    `baseline` is "other" or "last" for a lift relative to that arm, or None for an absolute one.
    """
    errors, difference = variances / counts, means[..., -1:] - means[..., :-1]
    variance = errors[..., -1:] + errors[..., :-1]
    if baseline:
        treatment, control = (slice(-1, None), slice(-1))[:: 1 if baseline == "other" else -1]
        ratio = means[..., treatment] / means[..., control]
        variance = (errors[..., treatment] + ratio**2 * errors[..., control]) / means[
            ..., control
        ] ** 2
        difference = difference / means[..., control]
    return difference, compute_growthbook_margin(variance, counts[..., -1:] + counts[..., :-1])


def find_growthbook_wins(looks, baseline):
    counts, totals, squares = (looks.totals[..., column] for column in (PLAYS, Y, YY))
    with np.errstate(all="ignore"):
        variances = (squares - totals**2 / counts) / (counts - 1)
        lift, margin = compute_growthbook_intervals(counts, totals / counts, variances, baseline)
    return (lift > margin).all(axis=1)


def check_against_gbstats():
    try:
        from gbstats.frequentist.tests import SequentialTwoSidedTTest
        from gbstats.models.statistics import SampleMeanStatistic
    except ImportError:
        return "gbstats is not installed, so this run did not check the transcription against it."
    arms = [
        SampleMeanStatistic(n=900, sum=300, sum_squares=700),
        SampleMeanStatistic(1100, 450, 990),
    ]
    moments = (np.array([getattr(arm, name) for arm in arms]) for name in ("n", "mean", "variance"))
    lift, margin = compute_growthbook_intervals(*moments, baseline="other")
    expected = SequentialTwoSidedTTest(*arms).compute_result().ci
    np.testing.assert_allclose([*(lift - margin), *(lift + margin)], expected)
    return "This run checked the transcription against the gbstats package."


def simulate_looks(rates, row_count, rng, allocation=None, sigma=0):
    split = repeat_rows(allocation or [1 / len(rates)] * len(rates), row_count)
    return Looks(simulate_split(repeat_rows(rates, row_count), split, rng, sigma))


def count_rows_to_win(looks, wins=None):
    """Return the rows at the first look that the last arm wins, or infinity."""
    wins = looks.find_winners() == looks.means.shape[1] - 1 if wins is None else wins
    return looks.row_counts[wins.argmax()] if wins.any() else np.inf


def format_rates(rates):
    return ", ".join(f"{rate * 100:g}" for rate in rates) + "%"


def print_power(rng):
    print_header(
        "Rates",
        "Rows",
        "bothworlds",
        "GrowthBook",
        "GrowthBook, absolute lift",
        "GrowthBook, best arm as control",
    )
    powers = []
    for rates, row_count, allocation, sigma in SPLIT_CASES:
        wins = []
        for _ in range(RUN_COUNT):
            looks = simulate_looks(rates, row_count, rng, allocation, sigma)
            theirs = (
                find_growthbook_wins(looks, baseline).any() for baseline in ("other", None, "last")
            )
            wins.append([count_rows_to_win(looks) < np.inf, *theirs])
        powers.append(np.mean(wins, axis=0))
        name = format_rates(rates) + (f", split {format_rates(allocation)}" if allocation else "")
        name += f", revenue with sigma {sigma}" if sigma else ""
        print_row(name, f"{row_count:,}", *(f"{power:.0%}" for power in powers[-1]))
    print_row("Mean", "", *(f"{power:.1%}" for power in np.mean(powers, axis=0)))


def measure_covariate_gain(rng, effect, row_count):
    """Return the median rows to a verdict with a covariate, over GrowthBook's without one."""
    rows = []
    for _ in range(RUN_COUNT):
        played, (before, noise) = rng.integers(0, 2, row_count), rng.normal(size=(2, row_count))
        after = 5 + 0.7 * before + np.sqrt(0.51) * noise + effect * played
        # The slope is from the first look, which only understates the gain.
        adjusted = after - np.polyfit(before[:100], after[:100], 1)[0] * before
        half = repeat_rows([0.5, 0.5], row_count)
        ours, theirs = (Looks(Run(half, half, played, y)) for y in (adjusted, after))
        wins = find_growthbook_wins(theirs, baseline="other")
        rows.append([count_rows_to_win(ours), count_rows_to_win(theirs, wins)])
    return np.median(rows, axis=0)


def print_top_two(rng):
    print_header("Rates", "Even split", "TopTwo", "Ratio")
    ratios = []
    for rates, row_count in TOP_TWO_CASES:
        means, rows = repeat_rows(rates, row_count), []
        for _ in range(RUN_COUNT):
            adaptive = Looks(simulate_policy(means, rng, policy=bw.TopTwo()))
            rows.append(
                [
                    count_rows_to_win(simulate_looks(rates, row_count, rng)),
                    count_rows_to_win(adaptive),
                ]
            )
        even, top_two = np.median(rows, axis=0)
        ratios.append(top_two / even)
        print_row(format_rates(rates), f"{even:,.0f}", f"{top_two:,.0f}", f"{ratios[-1]:.2f}")
    print_row("Geometric mean", "", "", f"{stats.gmean(ratios):.2f}")


def print_completion(rng):
    print_header("Policy", "Runs with the right winner")
    means = repeat_rows([0.02, 0.02, 0.03], 50_000)
    for name, policy, floor in (
        ("Recommended, no floor", bw.recommended(), 0),
        ("Recommended, floor 0.5 / arms", bw.recommended(), 0.5 / 3),
        ("TopTwo", bw.TopTwo(), 0),
    ):
        runs = (Looks(simulate_policy(means, rng, floor, policy)) for _ in range(100))
        print_row(name, f"{np.mean([count_rows_to_win(run) < np.inf for run in runs]):.0%}")


def print_sample_sizes(rng):
    print_header("Baseline", "Lift", "Arms", "Estimate", "Simulated", "Ratio")
    for rate, lift, arm_count in ((0.005, 0.6, 2), (0.05, 0.2, 3), (0.2, 0.3, 10), (0.6, 0.05, 2)):
        estimate = bw.estimate_sample_size(rate, lift, arm_count)
        rates = [rate] * (arm_count - 1) + [rate * (1 + lift)]
        runs = (simulate_looks(rates, estimate * 3 // 200 * 100, rng) for _ in range(2 * RUN_COUNT))
        simulated = np.quantile(list(map(count_rows_to_win, runs)), 0.8, method="higher")
        cells = f"{estimate:,}", f"{simulated:,.0f}", f"{estimate / simulated:.2f}"
        print_row(f"{rate:.1%}", f"{lift:.0%}", arm_count, *cells)


def iterate_real_tests():
    """Yield a data set's name, `evaluate`'s input, and the arms' means, deviations and counts."""
    for test in pl.read_csv(DATA_DIRECTORY / "upworthy" / "tests.csv").partition_by("test"):
        counts, clicks = test["impressions"].to_numpy(), test["clicks"].to_numpy()
        rates, arms = clicks / counts, list(map(str, range(len(test))))
        deviations = np.sqrt(rates * (1 - rates) * counts / (counts - 1))
        yield (
            "Upworthy",
            {"arm": arms, "trials": counts, "clicks": clicks},
            rates,
            deviations,
            counts,
        )
    asos = pl.read_csv(DATA_DIRECTORY / "asos" / "conversions.csv").sort("time_since_start")
    for row in (
        asos.group_by("experiment_id", "variant_id").last().drop_nulls().iter_rows(named=True)
    ):
        counts, means, variances = (
            np.array([row[f"{name}_c"], row[f"{name}_t"]]) for name in ("count", "mean", "variance")
        )
        table = {"arm": ["0", "1"], "count": counts, "mean": means, "variance": variances}
        yield "ASOS", table, means, np.sqrt(variances), counts


def print_fixed_horizon():
    errors = {}
    for name, table, *moments in iterate_real_tests():
        for arm, lift in bw.evaluate(table, control=0, fixed_horizon=True).lifts.items():
            samples = (values[index] for index in (int(arm), 0) for values in moments)
            expected = stats.ttest_ind_from_stats(*samples, equal_var=False).pvalue
            errors.setdefault(name, []).append(abs(lift.p_value - np.nan_to_num(expected, nan=1)))
    print_header("Data", "Lifts", "Largest difference in p-value")
    for name, values in errors.items():
        print_row(name, f"{len(values):,}", f"{max(values):.0e}")


def main():
    rng = np.random.default_rng(2026)
    print(f"""# Power of the verdict

Each case has {RUN_COUNT} runs, with a look every 100 rows at the 95% level.

## True winners on fixed splits

A run counts if the best arm beats every other arm at some look. All columns use the same runs.
GrowthBook's rule is its sequential test with default settings: relative lifts, a tuning parameter
of 5,000, and no correction for several arms. {check_against_gbstats()}
The other two columns are variants. Its relative statistic is not symmetric: it finds fewer
treatments that beat the control, and more controls that beat a treatment.
""")
    print_power(rng)
    print("""
## A covariate with correlation 0.7

The median rows to a verdict on normal outcomes, against GrowthBook's rule without the covariate.
""")
    print_header("Effect, in standard deviations", "bothworlds", "GrowthBook", "Ratio")
    for effect, row_count in ((0.1, 8_000), (0.04, 50_000)):
        ours, theirs = measure_covariate_gain(rng, effect, row_count)
        print_row(effect, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}")
    print("""
## TopTwo

The median rows to the right verdict. In the last case all rivals are equally close, so that no
allocation can save much.
""")
    print_top_two(rng)
    print("\nWith rates of 2%, 2% and 3%, in 100 runs of 50,000 rows:\n")
    print_completion(rng)
    print(f"""
## Sample size

`estimate_sample_size` against the rows by which 80% of {2 * RUN_COUNT:,} runs had the right winner.
""")
    print_sample_sizes(rng)
    if DATA_DIRECTORY.is_dir():
        print("""
## Fixed horizon against SciPy

`fixed_horizon=True` against Welch's test in SciPy, on the Upworthy Research Archive (Matias,
Munger, Aubin Le Quere and Ebersole, 2021) and on the last checkpoints of the ASOS Digital
Experiments Dataset (Liu, Cardoso, Couturier and McCoy, 2021).
""")
        print_fixed_horizon()


if __name__ == "__main__":
    main()
