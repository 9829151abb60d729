"""The speed and memory of `evaluate`, against Open Bandit Pipeline and against reading the file.

OBP_PYTHON names an interpreter that has obp.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import bothworlds as bw
from benchmarks.timing import print_header, print_row
from bothworlds.evaluation import ArmTally

OBP_SCRIPT = """
import sys, time
import numpy as np
from obp import ope
log = dict(np.load(sys.argv[1]))
shape = len(log["action"]), log["action"].max() + 1, 1
log["action_dist"] = np.full(shape, 1 / shape[1])
means = np.bincount(log["action"], log["reward"]) / np.bincount(log["action"])
log["estimated_rewards_by_reg_model"] = np.broadcast_to(means[:, None], shape).copy()
start = time.process_time()
for estimator in (
    ope.InverseProbabilityWeighting, ope.SelfNormalizedInverseProbabilityWeighting, ope.DoublyRobust
):
    estimator().estimate_interval(**log, n_bootstrap_samples=100, random_state=0)
print(time.process_time() - start)
"""
# Linux only. Unlike getrusage, this does not inherit the parent's peak.
MEMORY_SCRIPT = """
import sys, bothworlds
bothworlds.evaluate(sys.argv[1])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def make_log(row_count, arm_count=10):
    """Return rare clicks from a logging policy that changes 100 times."""
    rng = np.random.default_rng(0)
    policies = 0.9 * rng.dirichlet(np.ones(arm_count), 100) + 0.1 / arm_count
    played = np.array([rng.choice(arm_count, row_count // 100, p=policy) for policy in policies])
    return pl.DataFrame(
        {
            "arm": pl.Series([f"arm-{arm}" for arm in range(arm_count)]).gather(played.ravel()),
            "reward": (rng.random(row_count) < 0.01).astype(int),
            "probability": np.take_along_axis(policies, played, axis=1).ravel().round(8),
        }
    )


def measure_cpu_seconds(*calls, repeats=3):
    """Return the best time of each call. They alternate, so that load affects them equally."""
    times = np.empty((repeats, len(calls)))
    for repeat, index in np.ndindex(times.shape):
        start = time.process_time()
        calls[index]()
        times[repeat, index] = time.process_time() - start
    return times.min(axis=0)


def run_script(interpreter, script, path):
    return float(subprocess.check_output([interpreter, "-c", script, path]))


def iterate_frame_rows(directory):
    log, obp_seconds = make_log(10**6), None
    if interpreter := os.environ.get("OBP_PYTHON"):
        actions = log["arm"].str.strip_prefix("arm-").cast(int)
        np.savez(directory / "log", action=actions, reward=log["reward"], pscore=log["probability"])
        obp_seconds = run_script(interpreter, OBP_SCRIPT, directory / "log.npz")
    for name, frame in (("Polars", log), ("pandas", pd.DataFrame(log.to_dict(as_series=False)))):
        (seconds,) = measure_cpu_seconds(lambda f=frame: bw.evaluate(f, "uniform"), repeats=7)
        ratio = f"obp takes {obp_seconds / seconds:.0f} times" if obp_seconds else "obp is skipped"
        yield f"10⁶ rows with a target, {name}", seconds, ratio
    rng, many_arms = np.random.default_rng(0), make_log(10**6, 1_000)
    rich = log.with_columns(**{f"x{index}": rng.normal(size=10**6) for index in range(5)})
    rich = rich.with_columns(segment=rng.integers(0, 20, 10**6))
    for name, call in (
        ("without a target", lambda: bw.evaluate(log)),
        ("1,000 arms", lambda: bw.evaluate(many_arms, "uniform")),
        ("20 segments", lambda: bw.evaluate(rich, by="segment")),
        ("a covariate", lambda: bw.evaluate(rich, covariate="x0")),
        ("5 context features", lambda: bw.evaluate(rich, context=rich.columns[3:8])),
        ("replay of LB-INF-V", lambda: bw.replay(log, "lb-inf-v", seed=0)),
    ):
        yield f"10⁶ rows, {name}", *measure_cpu_seconds(call, repeats=2), ""


def iterate_file_rows(path):
    make_log(10**7).write_csv(path)
    ours, reading = measure_cpu_seconds(lambda: bw.evaluate(path), lambda: pl.read_csv(path))
    memory = run_script(sys.executable, MEMORY_SCRIPT, path) / 1024
    yield "10⁷-row CSV", ours, f"{ours / reading:.2f} times `polars.read_csv`; {memory:,.0f} MiB"


def iterate_report_rows():
    for exponent in (4, 9):
        tally, rates = ArmTally(), np.linspace(0.05, 0.05 + 10 ** (-exponent / 2), 10)
        tally.add_aggregates(list("abcdefghij"), [10**exponent // 10] * 10, rates)
        yield f"A summary's report, {tally.rows:,} rows", *measure_cpu_seconds(tally.report), ""


def main():
    print("""# Speed of `evaluate`

CPU time with 10 arms, as the best of several runs. With a target, `evaluate` gives the lifts and
the verdict, three off-policy estimates and both of their intervals. Open Bandit Pipeline (obp)
gives the three estimates with 100 bootstrap samples each, from arrays that are built beforehand.
""")
    print_header("Job", "Time", "Comparison")
    with tempfile.TemporaryDirectory() as directory:
        for name, seconds, comparison in (
            *iterate_frame_rows(Path(directory)),
            *iterate_file_rows(Path(directory) / "log.csv"),
            *iterate_report_rows(),
        ):
            print_row(name, f"{seconds * 1000:,.1f} ms", comparison)


if __name__ == "__main__":
    main()
