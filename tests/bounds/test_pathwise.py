"""Inequalities that hold on every path, whichever arms are drawn."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bothworlds as bw
from bothworlds.bounds import optimistic
from bothworlds.conformance.stepped_run import SteppedRun
from tests.policies.harness import generate_loss_tables

T = 120
TABLES = generate_loss_tables(max_repeat=T // 12)
RANKS = st.lists(st.integers(0, 4), min_size=1, max_size=6)


class Path(NamedTuple):
    """Arrays of rounds x arms."""

    p: np.ndarray
    played: np.ndarray
    prediction: np.ndarray
    error: np.ndarray  # zero for an arm not played

    def compute_regret(self):
        """Return the regret on the estimates, against the best point with p >= 1 / T."""
        estimate = self.prediction + self.error / self.p
        totals = estimate.sum(axis=0)
        return np.sum(estimate * self.p) - (1 - len(totals) / T) * totals.min() - totals.sum() / T


def play_forced_arms(policy, table, ranks):
    """Cycle through the arms with these ranks of probability, skipping those below 1e-5."""
    run, rows = SteppedRun(policy, table.shape[1]), []
    for t, losses in enumerate(table):
        p, prediction = run.compute_distribution(), run.state.prediction.copy()
        arm = np.argsort(p)[ranks[t % len(ranks)] % len(p)]
        arm = arm if p[arm] > 1e-5 else p.argmax()
        run.update(run.record_decision(arm, p), losses)
        played = np.arange(len(p)) == arm
        rows.append([p, played, prediction, played * (losses - prediction)])
    return Path(*np.swapaxes(rows, 0, 1))


@pytest.mark.parametrize(
    "policy", [bw.LBInfV(T), bw.LBInfV(T, 0.02), bw.LBInfV(T, 0.5), bw.LBInfVMod(T)], ids=str
)
@given(table=TABLES, ranks=RANKS)
def test_lb_inf_v_regret_bound(policy, table, ranks):
    path, gamma = play_forced_arms(policy, table, ranks), math.log(T)
    alphas = path.error**2 * np.minimum(1, 2 * (1 - path.p) / (path.p**2 * gamma))
    assert (
        path.compute_regret()
        <= optimistic.bound_hybrid_arm(alphas.sum(axis=0), gamma, policy.epsilon).sum()
    )


@given(table=TABLES, ranks=RANKS)
def test_lb_inf_regret_bound(table, ranks):
    path = play_forced_arms(bw.LBInf(T), table, ranks)
    deviations = (path.error**2).sum(axis=1) @ (path.played - path.p) ** 2
    assert path.compute_regret() <= optimistic.bound_barrier_arm(deviations, math.log(T)).sum()


@given(table=TABLES, ranks=RANKS)
def test_broad_omd_regret_bound(table, ranks):
    path = play_forced_arms(bw.BroadOMD(T, 0.5), table, ranks)
    local_norms = np.sum((path.error**2).sum(axis=1) @ (path.played - path.p) ** 2)
    assert path.compute_regret() <= optimistic.bound_restarts(
        bw.BroadOMD(T, 0.5), table.shape[1], local_norms
    )


@pytest.mark.parametrize("policy", [bw.LBInfV(T), bw.LBInfVMod(T, eta=0.1), bw.LBInf(T)], ids=str)
@given(table=TABLES, ranks=RANKS)
def test_prediction_error_is_bounded_by_comparator_error(policy, table, ranks):
    path, (rounds, arms) = play_forced_arms(policy, table, ranks), table.shape
    best_prediction = (path.played * table).sum(axis=0) / np.maximum(path.played.sum(axis=0), 1)
    comparator_error = np.sum(path.played * (table - best_prediction) ** 2)
    path_length = np.abs(np.diff(table, axis=0)).sum()
    assert np.sum(path.error**2) <= min(
        optimistic.bound_squared_errors(policy, comparator_error, rounds, arms),
        optimistic.bound_squared_errors(policy, 0, rounds, arms, path_length),
    )


@pytest.mark.parametrize(
    "policy",
    [
        bw.Hedge(),
        bw.Hedge(30),
        bw.Hedge(eta=2),
        bw.AdaHedge(),
        bw.LogBarrier(full_information=True),
        bw.LogBarrier(full_information=True, eta=0.5),
    ],
    ids=str,
)
@given(table=generate_loss_tables(max_repeat=40))
def test_full_information_bounds(policy, table):
    weights = bw.Experts(table.shape[1], policy).update_many(losses=table)
    regret = np.sum(weights * table, axis=1).cumsum() - table.cumsum(axis=0).min(axis=1)
    best = table.sum(axis=0).min()
    totals = {"best_loss": best, "best_reward": len(table) - best}
    bound = bw.bounds.adversarial(policy, table.shape[1], **totals)
    assert np.all(regret <= bound(np.arange(1, len(table) + 1)))


@pytest.mark.parametrize("policy", [bw.Hedge(2000), bw.Hedge(), bw.AdaHedge()], ids=str)
def test_full_information_bound_is_nearly_tight(policy):
    experts = bw.Experts(2, policy)
    for _ in range(2000):
        weights = experts.probabilities()
        experts.update(losses=[weights[0] >= weights[1], weights[0] < weights[1]])
    assert 0.3 <= experts.regret / bw.bounds.adversarial(policy, 2)(2000) <= 1
