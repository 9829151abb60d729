"""# Speed against the first release

CPU time of this checkout and of commit fff132d, each in its own process on one thread. Workloads
alternate between the two, and the best of five counts. The cold timings start with an empty compile
cache, and a multiple is of importing Numba and compiling a trivial function.
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from benchmarks.timing import print_header, print_row

ROOT, RELEASE = Path(__file__).parents[1], "fff132d"

# Reads statements, and prints the CPU seconds of each. It uses only the release's public names.
WORKER = """
import sys, time
def simulate(policy, arms, rounds, runs, delay=0):
    environment = bw.Bernoulli(losses=[0.5] + [0.55] * (arms - 1))
    environment = bw.Delayed(environment, delay) if delay else environment
    bw.simulate(policy, environment, rounds, runs, workers=1, progress=False)
def run_live(learner):
    for index in range(2000):
        learner.update(learner.choose(), loss=index * 0.618 % 1)
for line in sys.stdin:
    start = time.process_time()
    exec(line)
    print(time.process_time() - start, flush=True)
"""
TRIVIAL = "import numba; numba.njit(lambda x: x + 1)(1)"
COLD = {
    "First decision": "import bothworlds as bw; b = bw.Bandit(5); d = b.choose()",
    "Its feedback": "b.update(d, reward=1)",
    "Then `compare`": "bw.compare('rare-clicks', rounds=1000, workers=1, progress=False)",
}
SETUP = (
    "exp3 = bw.Bandit(10_000, 'exp3:horizon=1000000'); box = bw.Optimiser(bw.Box([0] * 5, 1)); "
    "actions = bw.Optimiser(bw.Actions([[i % 3, i % 5, i] for i in range(20)]))"
)
WARM = {
    "LB-INF-V, 5 arms": "simulate('lb-inf-v', 5, 10_000, 64)",
    "LB-INF-V, 100 arms": "simulate('lb-inf-v', 100, 2_000, 32)",
    "LB-INF-V, 5,000 arms": "simulate('lb-inf-v', 5_000, 1_000, 1)",
    "Thompson, 5,000 arms": "simulate('thompson', 5_000, 3_000, 1)",
    "Tsallis-INF, 5 arms": "simulate('tsallis-inf', 5, 10_000, 64)",
    "EXP3, 5 arms": "simulate('exp3', 5, 10_000, 128)",
    "EXP3, fixed delay": "simulate('exp3', 5, 10_000, 128, 100)",
    "EXP3, random delays": "simulate('exp3', 5, 10_000, 128, range(200))",
    "Fixed-rate EXP3, live, 10,000 arms": "run_live(exp3)",
    "`Optimiser`, live, box": "run_live(box)",
    "`Optimiser`, live, 20 actions": "run_live(actions)",
}


def start_worker(source, cache_directory):
    variables = os.environ | {"PYTHONPATH": str(source), "NUMBA_CACHE_DIR": str(cache_directory)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", WORKER], env=variables, text=True, **pipes)


def time_statement(worker, statement):
    print(statement, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def print_times(label, released, current):
    print_row(label, f"{released:.4g}", f"{current:.4g}", f"{released / current:.1f}x")


def print_table(directory):
    with (
        start_worker(directory, directory / "unused") as trivial,
        start_worker(directory / "src", directory / "released") as released,
        start_worker(ROOT / "src", directory / "current") as current,
    ):
        workers, unit = (released, current), time_statement(trivial, TRIVIAL)
        print_header("Work", "Release", "Now", "Speed-up")
        for index, (label, statement) in enumerate(COLD.items()):
            times = [time_statement(worker, statement) for worker in workers]
            print_times(f"{label}, cold (s)", *times)
            if index == 0:
                print_times(f"{label}, cold (multiple)", *(seconds / unit for seconds in times))
        for worker in workers:
            time_statement(worker, SETUP)
        for label, statement in WARM.items():
            repeats = [[time_statement(worker, statement) for worker in workers] for _ in range(5)]
            print_times(
                f"{label} (ms)", *(1e3 * min(times) for times in zip(*repeats, strict=True))
            )


if __name__ == "__main__":
    print(__doc__)
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        print(f"This checkout lacks commit {RELEASE}, so the comparison is skipped.")
    else:
        with (
            tempfile.TemporaryDirectory() as name,
            tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar,
        ):
            tar.extractall(name)
            print_table(Path(name))
