"""The moments of each policy's loss estimates, computed exactly by enumerating the arms."""

import numpy as np
import pytest

import bothworlds as bw
from bothworlds.conformance.stepped_run import SteppedRun
from bothworlds.policies import parse_policy
from tests.policies.harness import make_mixed_table

LOSSES = np.array([0.9, 0.0, 0.35, 1.0])


def enumerate_estimates(policy):
    """Return the distribution, the estimates after each possible arm, and the state."""
    rows = []
    for arm in range(4):
        run = SteppedRun(policy, 4)
        run.play_rounds(make_mixed_table(40, 4)[:20])
        p, before = run.compute_distribution(), run.state.serialize()
        run.update(run.record_decision(arm, p), LOSSES)
        rows.append(run.state.cumulative_loss - before["cumulative_loss"])
    assert np.ptp(p) > 0.001
    return p, np.array(rows), before


@pytest.mark.parametrize(
    "policy",
    ["exp3", "exp3-plus-plus", "tsallis-inf:estimator=iw", "log-barrier", "broad-omd"],
)
def test_importance_weights_are_unbiased_with_second_moment_loss_squared_over_p(policy):
    p, rows, _ = enumerate_estimates(parse_policy(policy))
    np.testing.assert_allclose(p @ rows, LOSSES, atol=1e-12)
    np.testing.assert_allclose(p @ rows**2, LOSSES**2 / p, atol=1e-12)


@pytest.mark.parametrize("policy", [bw.LBInfV(), bw.LBInfVMod(), bw.LBInf()], ids=str)
def test_centred_estimates_are_unbiased_with_error_squared_over_p(policy):
    p, rows, state = enumerate_estimates(policy)
    prediction = np.array(state["prediction"])
    np.testing.assert_allclose(p @ rows, LOSSES, atol=1e-12)
    np.testing.assert_allclose(p @ (rows - prediction) ** 2, (LOSSES - prediction) ** 2 / p)


def test_exp3_ix_and_exp3_p_estimates_have_expected_bias():
    p, rows, _ = enumerate_estimates(bw.Exp3IX(100))
    gamma = np.sqrt(2 * np.log(4) / 400) / 2
    np.testing.assert_allclose(p @ rows, LOSSES * p / (p + gamma), atol=1e-12)
    p, rows, _ = enumerate_estimates(bw.Exp3P(100, 0.05))
    np.testing.assert_allclose(p @ rows, LOSSES - np.sqrt(np.log(4 / 0.05) / 400) / p)


def test_inverse_of_a_drawn_probability_has_mean_k():
    bandit = bw.Bandit(4, bw.Exp3(), seed=0)
    for losses in make_mixed_table(100, 4)[:50]:
        decision = bandit.choose()
        bandit.update(decision, loss=losses[decision.arm])
    inverses = 1 / bandit.choose_many(200_000).probabilities
    assert inverses.std() > 1
    assert inverses.mean() == pytest.approx(4, abs=4 * inverses.std() / np.sqrt(200_000))
