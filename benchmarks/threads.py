"""# Threads, scaling and memory

`simulate` on Bernoulli arms. This needs an idle Unix machine with at least two cores.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import bothworlds as bw
from benchmarks.timing import measure_seconds_per_item, print_header, print_row

POLICIES = ("lb-inf-v", "exp3", "thompson")
ROUNDS, RUNS = 5_000, 1_024
BASE_SIZE = {"rounds": 2_000, "runs": 64, "arms": 10}
SPAWN = multiprocessing.get_context("spawn")


def run_simulation(policy, rounds=ROUNDS, runs=RUNS, arms=5, **options):
    environment = bw.Bernoulli(losses=[0.5] + [0.55] * (arms - 1))
    bw.simulate(policy, environment, rounds, runs, progress=False, **options)


def run_half(policy):
    run_simulation(policy, runs=RUNS // 2, workers=1)


def measure_throughput(function):
    timings = []
    for _ in range(3):
        start = time.perf_counter()
        function()
        timings.append(time.perf_counter() - start)
    return f"{ROUNDS * RUNS / min(timings) / 1e6:.1f}"


def print_throughput_row(policy, pool):
    functions = [
        lambda: run_simulation(policy, workers=1),
        lambda: run_simulation(policy, workers=2),
        lambda: list(pool.map(run_half, [policy] * 2)),
        lambda: run_simulation(policy, executor=pool),
    ]
    print_row(f"`{policy}`", *map(measure_throughput, functions))


def print_scaling_row(policy):
    def measure_time(size):
        return measure_seconds_per_item(lambda _: run_simulation(policy, **size, workers=1), 0)

    base_time = measure_time(BASE_SIZE)
    times = [measure_time(BASE_SIZE | {key: 10 * value}) for key, value in BASE_SIZE.items()]
    print_row(f"`{policy}`", *(f"{seconds / base_time:.1f}x" for seconds in times))


def measure_peak_megabytes(rounds):
    run_simulation("exp3", rounds, 256)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def print_page():
    print(__doc__)
    # This is first, since a new process inherits its parent's peak. The first one fills the cache.
    with ProcessPoolExecutor(1, SPAWN, max_tasks_per_child=1) as pool:
        _, short, long = pool.map(measure_peak_megabytes, [10, 5_000, 500_000])
    print(f"256 runs peak at {short:.0f} MB for 5,000 rounds, and {long:.0f} MB for 500,000.")
    print(f"\nMillion rounds per second, for {RUNS:,} runs of {ROUNDS:,} rounds on 5 arms:\n")
    print_header("Policy", "1 thread", "2 threads", "2 independent processes", "`executor=`")
    with ProcessPoolExecutor(2, SPAWN) as pool:
        for policy in POLICIES:
            print_throughput_row(policy, pool)
    print(
        "\nCPU time relative to {runs} runs of {rounds:,} rounds on {arms} arms:\n".format(
            **BASE_SIZE
        )
    )
    print_header("Policy", *(f"10 times the {key}" for key in BASE_SIZE))
    for policy in POLICIES:
        print_scaling_row(policy)


if __name__ == "__main__":
    print_page()
