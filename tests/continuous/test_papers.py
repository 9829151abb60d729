"""Each rule against a naive transcription of its paper, on the same samples."""

import math

import numpy as np
import pytest
from scipy.optimize import brentq

import bothworlds as bw
from tests.continuous.cases import ACTIONS, BALL, BOX, SETS, get_tangent_basis

HORIZON, ROUNDS, C = 3000, 150, 0.5


def differentiate_barrier(domain, x):
    """Return its gradient and Hessian."""
    if domain is BOX:
        return 1 / (1 - x) - 1 / (1 + x), np.diag(1 / (1 - x) ** 2 + 1 / (1 + x) ** 2)
    if domain is BALL:
        slack = 1 - x @ x
        return 2 * x / slack, 2 * np.eye(3) / slack + 4 * np.outer(x, x) / slack**2
    return -1 / x, np.diag(1 / x**2)


def solve_leader(domain, x, linear, quadratic):
    """Return argmin <linear, x> + quadratic |x|^2 / 2 + barrier, by damped Newton steps."""
    free = get_tangent_basis(domain)
    for _ in range(200):
        gradient, hessian = differentiate_barrier(domain, x)
        gradient = free.T @ (gradient + linear + quadratic * x)
        step = np.linalg.solve(free.T @ (hessian + quadratic * np.eye(3)) @ free, gradient)
        x = x - free @ step / (1 + math.sqrt(step @ gradient))
        if step @ gradient < 1e-22:
            return x
    raise AssertionError("Newton's method did not converge")


def compute_loss(point, round):
    return 0.5 + 0.14 * point @ [1, -1, math.sin(round)] + 0.02 * point @ point


@pytest.mark.parametrize("domain", SETS, ids=str)
@pytest.mark.parametrize("sigma", [0.0, 0.5], ids=["scrible", "hazan-levy"])
def test_barrier_methods_match_papers(domain, sigma):
    d, nu = get_tangent_basis(domain).shape[1], 1 if domain is BALL else 3
    if sigma:
        policy = bw.HazanLevy(tuning="theorem", horizon=HORIZON, curvature=sigma, smoothness=1)
        nu += 2 / sigma
    else:
        policy = bw.SCRiBLe(tuning="theorem", horizon=HORIZON)
    eta = math.sqrt(nu * math.log(HORIZON) / (2 * d**2 * C**2 * HORIZON))
    optimiser, linear = bw.Optimiser(domain, policy, seed=1), np.zeros(3)
    x = np.full(3, domain.middle)
    for t in range(1, ROUNDS):
        x = solve_leader(domain, x, eta * linear, eta * sigma * (t - 1))
        np.testing.assert_allclose(optimiser.centre, x, atol=1e-8)
        hessian = differentiate_barrier(domain, x)[1] + eta * sigma * t * np.eye(3)
        decision = optimiser.choose()
        offset, loss = decision.point - x, compute_loss(decision.point, t)
        assert offset @ hessian @ offset == pytest.approx(1)
        if not sigma and domain in (BOX, BALL):  # along an eigenvector
            np.testing.assert_allclose(hessian @ offset, offset / (offset @ offset), atol=1e-6)
        linear += d * (loss - C) * hessian @ offset - sigma * x
        optimiser.update(decision, loss=loss)


def project_point(domain, x, size):
    if domain is BOX:
        return x.clip(-size, size)
    if domain is BALL:
        return x * min(1, size / np.linalg.norm(x))
    floor = (1 - size) / 3
    threshold = brentq(
        lambda threshold: np.maximum(x - threshold, floor).sum() - 1, -9, 9, xtol=1e-15
    )
    return np.maximum(x - threshold, floor)


@pytest.mark.parametrize("domain", SETS, ids=str)
def test_one_point_matches_paper(domain):
    d, horizon, slope = get_tangent_basis(domain).shape[1], 400, 2.0
    r, outer_radius = {BOX: (1, 3**0.5), BALL: (1, 1)}.get(domain, (6**-0.5, (2 / 3) ** 0.5))
    h = min(
        r, math.sqrt(2 * outer_radius * d * C / ((3 + outer_radius / r) * slope)) * horizon**-0.25
    )
    eta = outer_radius * h / (d * C * math.sqrt(horizon))
    policy = bw.OnePoint(tuning="theorem", horizon=horizon, lipschitz=slope)
    optimiser, x, projected = bw.Optimiser(domain, policy, seed=1), np.full(3, domain.middle), 0
    for _ in range(2000):
        np.testing.assert_allclose(optimiser.centre, x, atol=1e-9)
        decision = optimiser.choose()
        u, loss = (decision.point - optimiser.centre) / h, 0.5 + 0.5 * decision.point[0]
        assert u @ u == pytest.approx(1)
        stepped = x - eta * d / h * (loss - C) * u
        x = project_point(domain, stepped, 1 - h / r)
        projected += not np.allclose(x, stepped)
        optimiser.update(decision, loss=loss)
    assert projected > 10


def test_exp2_matches_paper():
    vectors, design = np.column_stack([np.ones(9), ACTIONS.features]), ACTIONS.design
    g = max(a @ np.linalg.solve(vectors.T * design @ vectors, a) for a in vectors)
    eta = math.sqrt(math.log(9) / ((2 * g + 4) * HORIZON))
    optimiser = bw.Optimiser(ACTIONS, bw.Exp2(tuning="theorem", horizon=HORIZON), seed=1)
    estimates = np.zeros(9)
    for t in range(ROUNDS):
        weights = np.exp(-eta * estimates)
        p = (1 - eta * g) * weights / weights.sum() + eta * g * design
        np.testing.assert_allclose(list(optimiser.probabilities().values()), p, rtol=1e-9)
        decision = optimiser.choose()
        played, loss = ACTIONS.names.index(decision.arm), compute_loss(decision.point / 2, t)
        assert decision.probability == pytest.approx(p[played])
        solved = np.linalg.solve(vectors.T * p @ vectors, vectors[played])
        estimates += (2 * loss - 1) * vectors @ solved
        optimiser.update(decision, loss=loss)
