"""Domains and helpers that the tests share."""

import numpy as np

import bothworlds as bw

BOX, BALL, SIMPLEX = bw.Box([-1, -1, -1], 1), bw.Ball([0, 0, 0]), bw.Simplex(3)
SETS = (BOX, BALL, SIMPLEX)
ACTIONS = bw.Actions(np.random.default_rng(0).normal(size=(9, 3)), names=list("abcdefghi"))
CONVEX_POLICIES = (bw.SCRiBLe(), bw.OnePoint(), bw.HazanLevy())
PAIRS = [(domain, policy) for domain in SETS for policy in CONVEX_POLICIES]
PAIRS += [(ACTIONS, bw.Exp2())]


def play_rounds(optimiser, loss, rounds):
    """Return the points played against `loss(point)`."""
    points = []
    for _ in range(rounds):
        decision = optimiser.choose()
        optimiser.update(decision, loss=loss(decision.point))
        points.append(decision.point)
    return np.array(points)


def compute_quadratic_loss(point):
    return 0.1 + 0.01 * np.sum((point - [0.6, 0.1, 0.3]) ** 2)


def get_tangent_basis(domain):
    """Return orthonormal columns that span the domain's tangent space."""
    if isinstance(domain, bw.Simplex):
        return np.linalg.svd(np.ones((1, domain.size)))[2][1:].T
    return np.eye(domain.size)
