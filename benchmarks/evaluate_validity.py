"""Wrong winners and the coverage of lifts, with a look every 100 rows."""

import numpy as np
import polars as pl

import bothworlds as bw
from benchmarks.evaluate_logs import (
    LOOK_INTERVAL,
    Looks,
    repeat_rows,
    simulate_policy,
    simulate_split,
)
from benchmarks.timing import print_header, print_row
from bothworlds.evaluation import ArmTally

RUN_COUNT = 500
FILE_RUN_COUNT = 100
FILE_ROWS = 1600


def make_split(rates, round_count, allocation=None, sigma=0.0):
    allocation = repeat_rows(allocation or [1 / len(rates)] * len(rates), round_count)
    return lambda rng: simulate_split(repeat_rows(rates, round_count), allocation, rng, sigma)


def make_segments(fraction, rates, propensities, round_count):
    """Two segments, each with its own rates and its own propensity of arm 0."""

    def simulate(rng):
        segment = (rng.random(round_count) > fraction).astype(int)
        distribution = np.column_stack([propensities, 1 - np.array(propensities)])
        return simulate_split(np.array(rates)[segment], distribution[segment], rng)

    return simulate


def make_adaptive(means, floor, policy=None):
    return lambda rng: simulate_policy(means, rng, floor, policy)


def simulate_different_tails(rng):
    run = make_split([0.1, 0.1], 20_000)(rng)
    sigma = np.where(run.played, 1.5, 0.5)
    run.rewards *= rng.lognormal(-(sigma**2) / 2, sigma)
    return run


def simulate_mismatch(rng):
    run = make_split([0.9, 0.9], 50_000, [0.51, 0.49])(rng)
    run.distribution = repeat_rows([0.5, 0.5], 50_000)
    return run


def list_row_cases():
    yield "2 equal arms at 0.5%", make_split([0.005] * 2, 100_000)
    yield "2 equal arms at 5%", make_split([0.05] * 2, 50_000)
    yield "2 equal arms at 60%", make_split([0.6] * 2, 50_000)
    yield "2 equal arms at 30%, 1,000 rows", make_split([0.3] * 2, 1000)
    yield "2 equal arms at 1%, 98/2 split", make_split([0.01] * 2, 50_000, [0.98, 0.02])
    yield "2 equal arms at 90%, split 51/49, logged as 50/50", simulate_mismatch
    yield "3 equal arms at 10%", make_split([0.1] * 3, 30_000)
    yield "10 equal arms at 10%", make_split([0.1] * 10, 30_000)
    yield "5 arms, the best 2 equal", make_split([0.05, 0.05, 0.05, 0.1, 0.1], 50_000)
    yield "2% against 4%", make_split([0.02, 0.04], 30_000)
    yield "revenue, equal arms", make_split([0.05] * 2, 50_000, sigma=1.0)
    yield "revenue, sigma 2, equal arms", make_split([0.05] * 2, 50_000, sigma=2.0)
    yield "revenue, sigma 1.5, 90/10 split", make_split([0.05] * 2, 50_000, [0.9, 0.1], 1.5)
    yield "revenue from all, sigma 2, 90/10", make_split([1, 1], 10_000, [0.9, 0.1], 2.0)
    yield "revenue, sigma 1.5, lift of 50%", make_split([0.04, 0.06], 30_000, sigma=1.5)
    yield "revenue, equal means, sigma 0.5 against 1.5", simulate_different_tails
    rates = [[0.05, 0.1], [0.15, 0.08]]
    yield "propensities differ by segment", make_segments(0.8, rates, [0.05, 0.5], 50_000)
    rates = [[0.05, 0.08], [0.3, 0.08]]
    yield "propensity 0.001 in the best segment", make_segments(0.8, rates, [0.5, 0.001], 20_000)
    rates = [[0.02, 0.04], [0.6, 0.04]]
    yield "propensity 0.02 in a small best segment", make_segments(0.95, rates, [0.5, 0.02], 10_000)
    means = np.repeat([[0.16, 0.08], [0.05, 0.08]], [10_000, 40_000], axis=0)
    ramp = np.repeat([[0.5, 0.5], [0.98, 0.02]], [10_000, 40_000], axis=0)
    yield "ramp from 50/50 to 98/2", lambda rng: simulate_split(means, ramp, rng)
    drift = np.repeat([[0.02] * 2, [0.1] * 2], 10_000, axis=0)
    yield "LB-INF-V, equal arms, rates rise 5 times", make_adaptive(drift, 0)
    yield "LB-INF-V, floor 0.1, rates fall 5 times", make_adaptive(drift[::-1], 0.1)
    yield "LB-INF-V, 3 arms at 10% to 20%", make_adaptive(repeat_rows([0.2, 0.15, 0.1], 20_000), 0)
    yield "Thompson, equal arms", make_adaptive(repeat_rows([0.1] * 2, 5000), 0, bw.Thompson())
    means_of_five = repeat_rows([0.1, 0.05, 0.05, 0.05, 0.1], 30_000)
    yield "TopTwo, 5 arms, the best 2 equal", make_adaptive(means_of_five, 0, bw.TopTwo())


def measure_row_case(simulate, rng):
    """Return whether any look names a wrong winner, and whether each interval ever misses."""
    looks = Looks(simulate(rng))
    winners, truth = looks.find_winners(), looks.compute_true_means()
    runner_up = np.sort(truth, axis=1)[:, -2]
    is_wrong = (winners >= 0) & (truth[np.arange(len(truth)), winners] <= runner_up + 1e-12)
    return is_wrong.any(), *looks.detect_misses(truth.shape[1] - 1)


def simulate_added_arm(rng):
    distribution = np.repeat([[0.5, 0.5, 0], [1 / 3] * 3], FILE_ROWS // 2, axis=0)
    means = np.repeat([[0.1] * 3, [0.4] * 3], FILE_ROWS // 2, axis=0)
    return simulate_split(means, distribution, rng).to_frame(False), {"floor": 0.3}


def simulate_repeat_visitors(rng):
    visitor = rng.integers(0, 200, FILE_ROWS)
    revenue = (rng.random(FILE_ROWS) < rng.beta(0.3, 1, 200)[visitor]) * 20.0
    arm = rng.integers(0, 2, 200)[visitor]
    return pl.DataFrame({"user_id": visitor, "arm": arm, "revenue": revenue}), {}


def simulate_segments(rng):
    frame = make_split([0.3, 0.3], FILE_ROWS)(rng).to_frame(False)
    return frame.with_columns(country=rng.choice(list("abcd"), FILE_ROWS)), {"by": "country"}


def detect_any_winner(frame, options):
    for stop in range(LOOK_INTERVAL, len(frame) + 1, LOOK_INTERVAL):
        result = bw.evaluate(frame[:stop], **options)
        if any(part.verdict.winner for part in result.groups.values() or [result]):
            return True
    return False


def detect_winner_after_removal(rng, arm_count=30):
    """At every look, remove all of 30 equal arms but the best and the worst."""
    names, counts, clicks = list(map(str, range(arm_count))), 0, 0
    for _ in range(20):
        counts, clicks = counts + 100, clicks + rng.binomial(100, 0.2, arm_count)
        tally = ArmTally()
        tally.add_aggregates(names, [counts] * arm_count, clicks / counts)
        if tally.report(
            [names[clicks.argmax()], names[clicks.argmin()]], forecast=False
        ).verdict.winner:
            return True
    return False


def main():
    print(f"""# Validity of the verdict and the lifts

Each run has a look every {LOOK_INTERVAL} rows, at the 95% level. A run counts as wrong if any look
names an arm that is not strictly the best over the rows so far, and an interval covers only if it
does at every look. The lift is that of the last arm over the first. Revenue is lognormal, with the
stated sigma (default 1). There are {RUN_COUNT:,} runs a case, so a rate of 4% has a standard error
of 0.9 points. The data checks, which can only withhold a winner, are off.
""")
    rng = np.random.default_rng(2026)
    print_header("Case", "Wrong winner", "Difference covered", "Relative lift covered")
    for name, simulate in list_row_cases():
        wrong, *missed = np.mean([measure_row_case(simulate, rng) for _ in range(RUN_COUNT)], 0)
        print_row(name, f"{wrong:.1%}", *(f"{1 - rate:.1%}" for rate in missed))
    print(f"""
The cases below have equal arms, and call `evaluate` on each prefix of {FILE_ROWS:,} rows, in
{FILE_RUN_COUNT} runs. The last calls `ArmTally.report` after every 100 rows an arm, up to 2,000.
""")
    print_header("Case", "Any winner")
    for name, simulate in (
        ("An arm added half way, as rates rise 4 times", simulate_added_arm),
        ("200 visitors with 8 correlated rows each", simulate_repeat_visitors),
        ("A winner in any of 4 segments", simulate_segments),
    ):
        rate = np.mean([detect_any_winner(*simulate(rng)) for _ in range(FILE_RUN_COUNT)])
        print_row(name, f"{rate:.1%}")
    rate = np.mean([detect_winner_after_removal(rng) for _ in range(FILE_RUN_COUNT)])
    print_row("30 arms, all but the best and the worst removed", f"{rate:.1%}")


if __name__ == "__main__":
    main()
