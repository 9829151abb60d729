"""# Baselines against SMPyBandits, and an FTRL variant against the built-in

The time per round on five Bernoulli arms, over 5,000 rounds on one core. bothworlds simulates 1,000
runs, including the environment and the regret. SMPyBandits plays its runs one after another, so one
run is timed, for at most a second, with its outcomes drawn beforehand. Its GLR test has the default
subsampling: every tenth split point in every tenth round, where bothworlds tests all of them.
"""

import contextlib
import io
import re
import time
import warnings
from pathlib import Path

import numpy as np
import scipy.special

import bothworlds as bw
from benchmarks.timing import print_header, print_row

MEAN_REWARDS, ROUNDS, RUNS = [0.6, 0.5, 0.5, 0.4, 0.4], 5_000, 1_000
MAX_PEER_SECONDS = 1
LEARNING_RATES = (0.001, 0.01, 0.1, 1, 10, 100, 1000)
HOW_TO_PAGE = Path(__file__).parents[1] / "docs/how-to/paper.md"


def make_peer_factories():
    """Return a constructor of the SMPyBandits counterpart of each policy."""
    vars(scipy.special).setdefault("btdtri", scipy.special.betaincinv)  # renamed in SciPy 1.14
    from SMPyBandits import Policies as peers

    arm_count = len(MEAN_REWARDS)
    return {
        bw.IMED(): lambda: peers.IMED(arm_count),
        bw.MOSS(ROUNDS): lambda: peers.MOSSH(arm_count, horizon=ROUNDS),
        bw.SlidingWindowUCB(): lambda: peers.SWUCB(arm_count, tau=1000, alpha=0.6),
        bw.DiscountedUCB(): lambda: peers.DiscountedUCB(arm_count, alpha=1.2, gamma=0.999),
        bw.DiscountedThompson(): lambda: peers.DiscountedThompson(arm_count, gamma=0.999),
        bw.GLRKLUCB(ROUNDS): lambda: peers.BernoulliGLR_IndexPolicy(
            arm_count, horizon=ROUNDS, policy=peers.klUCB_forGLR, max_nb_random_events=1
        ),
        bw.Corral(["ucb1", "exp3"], ROUNDS): lambda: peers.CORRAL(
            arm_count, children=[peers.UCB(arm_count), peers.Exp3(arm_count)], horizon=ROUNDS
        ),
    }


def time_peer(policy):
    rewards = 1.0 * (np.random.default_rng(0).random((ROUNDS, len(MEAN_REWARDS))) < MEAN_REWARDS)
    policy.startGame()
    start = time.process_time()
    for round_count, row in enumerate(rewards.tolist(), 1):
        arm = policy.choice()
        policy.getReward(arm, row[arm])
        if round_count % 100 == 0 and time.process_time() - start > MAX_PEER_SECONDS:
            break
    return (time.process_time() - start) / round_count


def time_simulation(policy):
    """Return the best of two timings, after a short call that compiles the kernels."""
    environment, timings = bw.Bernoulli(rewards=MEAN_REWARDS), []
    for rounds in (10, ROUNDS, ROUNDS):
        start = time.process_time()
        bw.simulate(policy, environment, rounds, RUNS, workers=1, progress=False)
        timings.append((time.process_time() - start) / (rounds * RUNS))
    return min(timings[1:])


@contextlib.contextmanager
def suppress_peer_output():
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        yield


def print_baselines():
    try:
        with suppress_peer_output():
            factories = make_peer_factories()
    except ModuleNotFoundError as error:
        print(f"{error.name} is not installed, so this comparison is skipped.")
        return
    print_header("Policy", "bothworlds (ns)", "SMPyBandits (ns)", "Ratio")
    for policy, make_peer in factories.items():
        with suppress_peer_output():
            peer_time = min(time_peer(make_peer()) for _ in range(2))
        own_time = time_simulation(policy)
        times = f"{1e9 * own_time:,.1f}", f"{1e9 * peer_time:,.0f}"
        print_row(f"`{policy.name}`", *times, f"{peer_time / own_time:,.0f}")


def print_variant():
    namespace = {"__name__": __name__}
    exec(re.search(r"```python\n(.*?)```", HOW_TO_PAGE.read_text(), re.DOTALL)[1], namespace)
    built_in_time = time_simulation(bw.TsallisInf())
    print(
        "\nThe FTRL variant of the how-to on writing a paper, against the nearest built-in policy:"
    )
    print(f"Tsallis-INF, at {1e9 * built_in_time:.1f} ns.\n")
    print_header("`eta`", "Variant (ns)", "Ratio to Tsallis-INF")
    for eta in LEARNING_RATES:
        variant_time = time_simulation(namespace["AdaptiveInf"](eta))
        print_row(eta, f"{1e9 * variant_time:.1f}", f"{variant_time / built_in_time:.2f}")


if __name__ == "__main__":
    print(__doc__)
    print_baselines()
    print_variant()
