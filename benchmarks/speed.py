"""# Speed against other libraries

CPU nanoseconds for one decision and its feedback on one core, best of three, and in brackets the
speed-up over the fastest peer. Live is `choose` and `update` in a Python loop that also draws the
reward, batch is `choose_many` and `update_many` on 10,000 decisions, and the runs are `simulate`.
The peers are river, gittins, SMPyBandits, MABWiser and Vowpal Wabbit, each in the same live loop;
MABWiser's batch calls count where they are faster. A star marks a policy that no peer has, which is
compared with the fastest peer that learns and reports propensities. SMPyBandits' uniform policy
only calls a random generator.
"""

import functools
import random

import numpy as np

import bothworlds as bw
from benchmarks import peers
from benchmarks.plain_loops import LOOPS
from benchmarks.timing import measure_seconds_per_item, print_header, print_row
from bothworlds.policies import parse_policy
from bothworlds.policies.registry import BUILT_IN

BATCH_SIZE, MANY_RUNS, HORIZON = 10_000, 64, 10**6
SCALED_POLICIES = ("recommended", "lb-inf-v", "exp3", "exp3:eta=0.001", "thompson")
measure_seconds = functools.partial(measure_seconds_per_item, min_seconds=0.008)


def make_click_rates(arm_count):
    return np.linspace(0.5, 0.1, arm_count)


def time_simulation(policy, environment, runs, min_rounds=0):
    def run_rounds(rounds):
        bw.simulate(policy, environment, rounds, runs, checkpoints=1, workers=1, progress=False)

    # Long enough that the set-up and the atypical first rounds count for little.
    rounds = max(min_rounds, 200, (10**5 if runs == 1 else 10**4) // len(environment.arms))
    return measure_seconds(run_rounds, first=rounds) / runs


def time_live(policy, arm_count):
    rates = make_click_rates(arm_count).tolist()
    if policy.full_information:
        experts, rewards = bw.Experts(arm_count, policy), np.array(rates)

        def run_experts(rounds):
            for _ in range(rounds):
                experts.choose()
                experts.update(rewards=rewards)

        return measure_seconds(run_experts)
    bandit = bw.Bandit(arm_count, policy, seed=0)

    def run_bandit(rounds):
        for _ in range(rounds):
            decision = bandit.choose()
            bandit.update(decision, reward=int(random.random() < rates[decision.arm]))

    return measure_seconds(run_bandit, first=16)


def time_batches(choose, update, arm_count):
    rates, rng = make_click_rates(arm_count), np.random.default_rng(0)

    def run_batches(batch_count):
        for _ in range(batch_count):
            batch = choose(BATCH_SIZE)
            update(batch, (rng.random(BATCH_SIZE) < rates[getattr(batch, "arms", batch)]) * 1)

    return measure_seconds(run_batches) / BATCH_SIZE


@functools.cache
def time_peer(create, arm_count):
    (choose, update), rates = create(arm_count), make_click_rates(arm_count).tolist()

    def run_rounds(rounds):
        for _ in range(rounds):
            arm = choose()
            update(arm, int(random.random() < rates[arm]))

    with peers.suppress_output():
        return measure_seconds(run_rounds)


def format_time(seconds, baseline=None):
    text = f"{seconds * 1e9:,.{seconds < 1e-8:d}f}"
    return f"{text} ({baseline / seconds:,.{baseline / seconds < 20:d}f}x)" if baseline else text


def print_policy_row(name, arm_count):
    policy = parse_policy(name, HORIZON)
    timings = [
        (time_peer(f, arm_count), label) for label, f in peers.get_peers(policy.name).items()
    ]
    baseline, peer = min(timings, default=(None, None))
    batch_cell = ""
    if not policy.full_information:
        bandit, batch_baseline = bw.Bandit(arm_count, policy, seed=0), baseline
        if "MABWiser" in peers.get_peers(policy.name) and arm_count <= 100:  # more needs gigabytes
            calls = peers.create_mabwiser_batches(policy.name, arm_count)
            batch_baseline = min(baseline, time_batches(*calls, arm_count))
        calls = bandit.choose_many, lambda batch, r: bandit.update_many(batch, rewards=r)
        batch_cell = format_time(time_batches(*calls, arm_count), batch_baseline)
    environment = bw.Bernoulli(rewards=make_click_rates(arm_count))
    run_counts = (1, MANY_RUNS) if arm_count <= 100 else (1,)
    print_row(
        f"`{name}`",
        f"{arm_count:,}",
        f"{format_time(baseline)} {peer}" if baseline else "",
        format_time(time_live(policy, arm_count), baseline),
        batch_cell,
        *(format_time(time_simulation(policy, environment, n), baseline) for n in run_counts),
        *[""] * (2 - len(run_counts)),
    )


def print_policies():
    print_header("Policy", "Arms", "Fastest peer", "Live", "Batch", "1 run", f"{MANY_RUNS} runs")
    for policy_class in BUILT_IN:
        if not policy_class.contextual:
            print_policy_row(policy_class.name, 5)
    for name in SCALED_POLICIES:
        for arm_count in (100, 10_000):
            print_policy_row(name, arm_count)


def print_plain_loops():
    print(
        "\n## Against one run at a time\n\n128 runs of 10,000 rounds with gaps of 0.05, against "
        "the Numba loops of `benchmarks/plain_loops.py`. The speed-up depends on the processor's "
        "SIMD width.\n"
    )
    print_header("Policy", "Plain loop", "`simulate`", "Its regret", "Our regret", "100 arms")
    means = np.array([0.5] + [0.55] * 99)
    small, large = bw.Bernoulli(losses=means[:5]), bw.Bernoulli(losses=means)
    for name, run_loop in LOOPS.items():
        plain = measure_seconds(lambda runs, f=run_loop: f(means[:5], 10_000, runs), first=16) / 1e4
        ours, many_arms = (
            time_simulation(name, e, n, 10_000) for e, n in ((small, 128), (large, 32))
        )
        regrets = (
            run_loop(means[:5], 10_000, 128),
            bw.simulate(name, small, 10_000, 128).mean()[0, -1],
        )
        cells = format_time(plain), format_time(ours, plain), *(f"{r:.0f}" for r in regrets)
        print_row(f"`{name}`", *cells, f"{many_arms / ours:.0f} times the cost")


def make_environments(arm_count):
    rates = make_click_rates(arm_count)
    bernoulli, rows = bw.Bernoulli(rewards=rates), [rates, rates[::-1]]
    return {
        "Bernoulli": bernoulli,
        "Beta": bw.Beta(rewards=rates, sd=0.1),
        "Discrete": bw.Discrete(rewards=[0, 1], probabilities=np.c_[1 - rates, rates]),
        "Resampled": bw.Resampled(rewards=np.random.default_rng(0).random((100, arm_count))),
        "Switching": bw.Switching(rewards=rows, every=100),
        "Drifting": bw.Drifting(rewards=rows, every=100),
        "RandomWalk": bw.RandomWalk(rewards=rates, step=0.001),
        "Fatigue": bw.Fatigue(rewards=rates),
        "Punishing": bw.Punishing(rewards=rates),
        "BaitAndSwitch": bw.BaitAndSwitch(rewards=rates),
        "Corrupted": bw.Corrupted(bernoulli, 1000, adaptive=True),
        "Delayed, fixed": bw.Delayed(bernoulli, 100),
        "Delayed, random": bw.Delayed(bernoulli, range(200)),
    }


def print_environments():
    print(
        f"\n## Environments\n\nEXP3 in 1 run / in {MANY_RUNS}. With random delays, runs have "
        "different feedback counts, so they are not vectorised.\n"
    )
    print_header("Environment", "5 arms", "100 arms")
    by_size = make_environments(5), make_environments(100)
    for name in by_size[0]:
        times = [
            [time_simulation("exp3", one[name], n, 2_000) for n in (1, MANY_RUNS)]
            for one in by_size
        ]
        print_row(name, *(" / ".join(map(format_time, pair)) for pair in times))


if __name__ == "__main__":
    print(__doc__)
    if peers.MISSING:
        print(f"Not installed, and so skipped: {', '.join(peers.MISSING)}.\n")
    print_policies()
    print_plain_loops()
    print_environments()
