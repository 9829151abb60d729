"""Time contextual decisions through each interface, against Vowpal Wabbit."""

import itertools
import time

import numpy as np
import polars as pl

import bothworlds as bw
from benchmarks.contextual_peers import VowpalWabbitPolicy, vowpalwabbit
from benchmarks.timing import print_header, print_row

# Arms, features and rounds.
SIZES = ((5, 10, 20_000), (50, 50, 5_000))
BATCH_SIZE = 1_000

METHOD = """# Contextual speed

CPU microseconds for one decision and its update, from a new learner over the whole run, so model
refits are included. Features are standard normal; each arm's click rate is a logistic function of
them. Times include input validation for us, and building and parsing text for Vowpal Wabbit
(`--cb_explore_adf -q UA`). The Python rows alternate in blocks of 100 rounds. HTTP decisions with
a context are in [serve.md](serve.md).
"""


def generate_problem(arm_count, feature_count, rounds):
    """Return a frame of contexts, and each arm's click rate and click in each."""
    generator = np.random.default_rng(0)
    features = generator.normal(size=(rounds, feature_count))
    weights = generator.normal(size=(feature_count, arm_count)) / np.sqrt(feature_count)
    rates = 1 / (1 + np.exp(2 - features @ weights))
    frame = pl.DataFrame({f"x{index}": column for index, column in enumerate(features.T)})
    return frame, rates, (generator.random(rates.shape) < rates).astype(float)


def measure_seconds(action, *arguments):
    start = time.process_time()
    action(*arguments)
    return time.process_time() - start


def play_rounds(bandit, rounds):
    for context, clicks in rounds:
        decision = bandit.choose(context=context)
        bandit.update(decision, reward=clicks[decision.arm])


def play_peer_rounds(policy, rounds):
    for context, clicks in rounds:
        policy.play_round(context, clicks)


def play_batches(bandit, frame, clicks):
    for start in range(0, len(frame), BATCH_SIZE):
        batch = bandit.choose_many(BATCH_SIZE, context=frame[start : start + BATCH_SIZE])
        bandit.update_many(batch, rewards=clicks[start + np.arange(BATCH_SIZE), batch.indices])


def measure_interfaces(arm_count, feature_count, round_count):
    """Return the seconds per round of each interface."""
    frame, rates, clicks = generate_problem(arm_count, feature_count, round_count)
    rounds, seconds = list(zip(frame.to_dicts(), clicks.tolist(), strict=True)), {}
    learners = {"`choose` and `update`": (play_rounds, bw.Bandit(arm_count, "contextual", seed=0))}
    if vowpalwabbit:
        learners["Vowpal Wabbit"] = play_peer_rounds, VowpalWabbitPolicy(arm_count)
    for block in itertools.batched(rounds, 100, strict=False):
        for name, (play, learner) in learners.items():
            seconds[name] = seconds.get(name, 0) + measure_seconds(play, learner, block)
    bandit = bw.Bandit(arm_count, "contextual", seed=0)
    seconds["Batches of 1,000 from a frame"] = measure_seconds(play_batches, bandit, frame, clicks)
    environment = bw.ContextualBernoulli(frame, rewards=rates)
    seconds["`simulate`"] = measure_seconds(
        lambda: bw.simulate("contextual", environment, round_count, 1, workers=1, progress=False)
    )
    return {name: value / round_count for name, value in seconds.items()}


def main():
    print(METHOD)
    if not vowpalwabbit:
        print("vowpalwabbit is not installed, so it is skipped.\n")
    measure_interfaces(2, 1, BATCH_SIZE)  # compiles the kernels
    results = [measure_interfaces(*size) for size in SIZES]
    print_header("Interface", *(f"{arms} arms, {features} features" for arms, features, _ in SIZES))
    for name in results[0]:
        print_row(
            name, *(format_time(result[name], result.get("Vowpal Wabbit")) for result in results)
        )
    print("\nIn parentheses: how many times as fast as Vowpal Wabbit from Python.")


def format_time(seconds, peer_seconds):
    return f"{seconds * 1e6:,.1f}" + (f" ({peer_seconds / seconds:.1f}x)" if peer_seconds else "")


if __name__ == "__main__":
    main()
