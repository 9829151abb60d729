"""Compare a compiled policy with a naive transcription of its paper."""

import collections

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import brentq

from bothworlds.conformance.stepped_run import SteppedRun


class Naive:
    """A transcription. `t` is the number of the current round, from 1."""

    t = 1

    def compute_distribution(self):
        raise NotImplementedError

    def learn(self, arm, losses, distribution):
        """`arm` (with slates, a list) was drawn from `distribution`. `losses` is of all arms."""
        raise NotImplementedError


def assert_matches_naive(policy, naive, table, *, slate=1, delays=None, tolerance=1e-6):
    """Play both on the same draws, and assert that every probability agrees, relatively.

    Round t's feedback comes `delays[t]` rounds late. Returns the compiled policy's state.
    """
    run, due = SteppedRun(policy, table.shape[1], slate), collections.defaultdict(list)
    for t, losses in enumerate(table):
        naive.t = t + 1
        decisions = run.choose()
        np.testing.assert_allclose(
            decisions[0].distribution,
            naive.compute_distribution(),
            tolerance,
            1e-14,
            err_msg=f"round {t + 1}",
        )
        due[t + (0 if delays is None else delays[t])].append((decisions, losses))
        for late, outcome in due.pop(t, []):
            for decision in late:
                run.update(decision, outcome)
            arms = [decision.arm for decision in late]
            naive.learn(arms if slate > 1 else arms[0], outcome, late[0].distribution)
    return run.state


def make_mixed_table(rounds, arms, seed=0):
    """Return Bernoulli losses, then Beta losses with a different best arm."""
    random, means = np.random.default_rng(seed), np.linspace(0.2, 0.8, arms)
    binary = random.random((rounds // 2, arms)) < means
    return np.vstack([binary, random.beta(3 - 3 * means, 3 * means, (rounds - len(binary), arms))])


@st.composite
def generate_loss_tables(draw, max_rounds=12, max_arms=5, max_repeat=1):
    """Generate short tables with many ties and extremes, and repeated rows."""
    shape = draw(st.integers(1, max_rounds)), draw(st.integers(2, max_arms))
    losses = st.sampled_from([0.0, 1.0]) | st.integers(0, 64).map(lambda n: n / 64)
    rows = draw(arrays(float, shape, elements=losses, fill=st.nothing()))
    return np.repeat(rows, draw(st.integers(1, max_repeat)), axis=0)


def compute_softmax(scores):
    weights = np.exp(scores - scores.max())
    return weights / weights.sum()


def solve_ftrl(objective, slope, mass=1):
    """Return the p that sums to `mass` and equalises objective[i] + slope(i, p[i])."""

    def solve_arm(arm, level):
        def compute_excess(p):
            return objective[arm] + slope(arm, p) - level

        return (
            1.0
            if compute_excess(1 - 1e-15) < 0
            else brentq(compute_excess, 1e-15, 1 - 1e-15, xtol=1e-18)
        )

    arms = range(len(objective))
    levels = [objective[arm] + slope(arm, mass / len(arms)) for arm in arms]
    level = brentq(
        lambda x: sum(solve_arm(arm, x) for arm in arms) - mass, min(levels) - 1, max(levels) + 1
    )
    return np.array([solve_arm(arm, level) for arm in arms])
