"""Time live calls from Python, against gittins."""

import random
import time

import numpy as np

import bothworlds as bw
from benchmarks.timing import print_header, print_row
from bothworlds.policies import parse_policy
from bothworlds.policies.registry import BUILT_IN

try:
    import gittins
except ImportError:
    gittins = None

BLOCK_ROUNDS, BLOCK_COUNT = 1_000, 15

METHOD = f"""# Live speed

CPU nanoseconds for `choose` and `update` from Python, including the loop that draws a click with a
rate from 0.5 down to 0.1. Each learner plays {BLOCK_COUNT} blocks of {BLOCK_ROUNDS:,} rounds,
alternating with gittins, the fastest peer that reports propensities. Figures are medians over the
blocks. In parentheses: how many times as fast as gittins.
"""


def make_bandit_loop(policy, rates):
    bandit = bw.Bandit(len(rates), policy, seed=0)

    def play_block():
        for _ in range(BLOCK_ROUNDS):
            decision = bandit.choose()
            bandit.update(decision, reward=float(random.random() < rates[decision.arm]))

    return play_block


def make_gittins_loop(rates):
    state = gittins.create(bits=max(4, len(rates).bit_length() + 1), horizon=3600.0)
    candidates = [(str(arm), {}) for arm in range(len(rates))]

    def play_block():
        for _ in range(BLOCK_ROUNDS):
            record = gittins.decide(state, {}, candidates, time.time(), "benchmark")
            reward = float(random.random() < rates[record.chosen])
            gittins.learn(state, record.decision_id, reward, time.time())

    return play_block


def make_experts_loop(outcomes):
    experts = bw.Experts(5)

    def play_block():
        for _ in range(BLOCK_ROUNDS):
            experts.update(rewards=outcomes)

    return play_block


def measure_block_times(*loops):
    """Return nanoseconds per round, as blocks x loops."""
    times = np.empty((BLOCK_COUNT, len(loops)))
    for block, index in np.ndindex(times.shape):
        start = time.process_time_ns()
        loops[index]()
        times[block, index] = (time.process_time_ns() - start) / BLOCK_ROUNDS
    return times


def measure_policy(policy, arm_count):
    rates = np.linspace(0.5, 0.1, arm_count).tolist()
    peers = [make_gittins_loop(rates)] if gittins else []
    times = measure_block_times(make_bandit_loop(policy, rates), *peers)
    ratio = f" ({np.median(times[:, 1] / times[:, 0]):.1f}x)" if peers else ""
    return f"{np.median(times[:, 0]):,.0f}{ratio}"


def main():
    print(METHOD)
    if not gittins:
        print("gittins is not installed, so it is skipped.\n")
    print_header("Policy", "2 arms", "5 arms", "100 arms")
    for name in ("recommended", "lb-inf-v"):
        print_row(name, *(measure_policy(name, arm_count) for arm_count in (2, 5, 100)))
    for policy in (parse_policy(policy_type.name, horizon=10**6) for policy_type in BUILT_IN):
        is_listed = policy.name in (bw.recommended().name, "lb-inf-v")
        if not (is_listed or policy.full_information or policy.contextual):
            print_row(policy.name, measure_policy(policy, 2), measure_policy(policy, 5), "")
    print()
    print_header("`Experts.update` at 5 arms, from", "Time")
    rates = np.linspace(0.5, 0.1, 5)
    for outcomes in (rates, rates.tolist(), dict(enumerate(rates.tolist()))):
        times = measure_block_times(make_experts_loop(outcomes))
        print_row(type(outcomes).__name__, f"{np.median(times):,.0f}")


if __name__ == "__main__":
    main()
