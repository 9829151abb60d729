"""Running time of `bothworlds compare`, and the accuracy of its shrinkage on held-out traffic."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks.data import DATA_DIRECTORY
from benchmarks.timing import print_header, print_row
from bothworlds.comparison.shrinkage import compute_p_value, shrink_means
from bothworlds.tables import read_dataset

SPLIT_COUNT = 20
HEADLINE_TESTS = DATA_DIRECTORY / "upworthy" / "tests.csv"
CAPTIONS = DATA_DIRECTORY / "captions" / "540_summary_Random.csv"
CAPTION_FLAGS = ["--successes", "funny", "--rounds", "100000"]


def measure_command(cache_directory, *arguments):
    """Return the wall-clock and CPU seconds of the command."""
    environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
    command = [sys.executable, "-m", "bothworlds", "compare", *arguments]
    start, start_times = time.perf_counter(), os.times()
    subprocess.run(command, env=environment, capture_output=True, check=True)
    return time.perf_counter() - start, sum(os.times()[2:4]) - sum(start_times[2:4])


def estimate_winner_gains(tests):
    """Return the clicks by which the first half's winners beat an even split.

    The estimates come from the first half's raw rates, its shrunk rates, and the second half.
    """
    generator, totals = np.random.default_rng(0), np.zeros(3)
    for test in tests * SPLIT_COUNT:
        trials = test.counts // 2
        clicks = generator.hypergeometric(test.successes, test.counts - test.successes, trials)
        raw, shrunk = clicks / trials, shrink_means(trials, clicks, compute_p_value(trials, clicks))
        held_out = (test.successes - clicks) / (test.counts - trials)
        totals += [trials.sum() * (r[raw.argmax()] - r.mean()) for r in (raw, shrunk, held_out)]
    return totals / SPLIT_COUNT


def print_running_times():
    print(
        "## Running time\n\n`bothworlds compare` with its default policies and runs, including "
        "imports. The captions are New Yorker caption ratings (the NEXT project and The New "
        "Yorker, CC BY 4.0).\n"
    )
    print_header("Source", "Compile cache", "Wall-clock seconds", "CPU seconds")
    cases = [("The default scenario", "Empty", []), ("The default scenario", "Warm", [])]
    if CAPTIONS.exists():
        cases.append(("4,475 captions, 100,000 rounds", "Empty", [CAPTIONS, *CAPTION_FLAGS]))
    with tempfile.TemporaryDirectory() as directory:
        for source, cache_state, arguments in cases:
            seconds = measure_command(f"{directory}/{len(arguments)}", *arguments)
            print_row(source, cache_state, *(f"{value:.1f}" for value in seconds))


def print_shrinkage_accuracy():
    print("\n## Shrinkage\n")
    if not HEADLINE_TESTS.exists():
        print("Skipped: the Upworthy data are absent.")
        return
    tests = list(read_dataset(HEADLINE_TESTS).experiments.values())
    print(
        f"{len(tests)} headline tests from the Upworthy Research Archive (Matias, Munger, Aubin Le "
        "Quere and Ebersole 2021, CC BY 4.0). Each arm's visitors are split into random halves, "
        f"{SPLIT_COUNT} times. The table gives the clicks by which the first half's winners beat "
        "an even split, summed over the tests.\n"
    )
    print_header("Estimated from", "Clicks", "Ratio to held-out")
    gains = estimate_winner_gains(tests)
    names = "The first half, raw rates", "The first half, shrunk rates", "The held-out half"
    for name, gain in zip(names, gains, strict=True):
        print_row(name, f"{gain:,.0f}", f"{gain / gains[-1]:.2f}")


if __name__ == "__main__":
    print("# The compare command\n")
    print_running_times()
    print_shrinkage_accuracy()
