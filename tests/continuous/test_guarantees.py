"""Unbiased estimates, feasible points, and the theorems' bounds."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bothworlds as bw
from tests.continuous.cases import (
    ACTIONS,
    BALL,
    BOX,
    PAIRS,
    SETS,
    compute_quadratic_loss,
    get_tangent_basis,
    play_rounds,
)

SLOPE = np.array([0.05, -0.1, 0.02])
DRAWS = 20_000


def sample_estimates(optimiser, loss):
    """Return independent probes and gradient estimates. A trace starts with the probe."""
    decisions = [optimiser.choose() for _ in range(DRAWS)]
    points, traces = (
        np.array([getattr(d, name) for d in decisions]) for name in ("point", "trace")
    )
    probes = traces[:, :3] @ get_tangent_basis(optimiser.domain)
    return probes, (loss(points) - loss(optimiser.centre))[:, None] * probes


def assert_mean(samples, expected):
    stderr = samples.std(axis=0) / math.sqrt(len(samples))
    assert (np.abs(samples.mean(axis=0) - expected) < 4 * stderr).all()
    assert stderr.max() < 0.02 * np.abs(expected).max()  # a 10% bias would be detected


@pytest.mark.parametrize(("domain", "policy"), PAIRS[:-1], ids=str)
def test_gradient_estimate_is_unbiased(domain, policy):
    """A quadratic's gradient is that of its smoothed version. SCRiBLe gets a linear loss."""
    curvature = 0.0 if policy.name == "scrible" else 0.05
    optimiser = bw.Optimiser(domain, policy, seed=2)

    def compute_loss(x):
        return 0.4 + x @ SLOPE + curvature * (x**2 @ [1, 2, 3])

    play_rounds(optimiser, lambda x: 0.4 - x @ SLOPE, 15)
    gradient = SLOPE + 2 * curvature * optimiser.centre * [1, 2, 3]
    probes, gradients = sample_estimates(optimiser, compute_loss)
    assert_mean(gradients, gradient @ get_tangent_basis(domain))
    # Probes have zero mean, so any other baseline gives the same mean.
    assert (np.abs(probes.mean(axis=0)) < 4 * probes.std(axis=0) / math.sqrt(DRAWS)).all()


def test_exp2_loss_estimates_are_unbiased():
    optimiser = bw.Optimiser(ACTIONS, seed=2)
    play_rounds(optimiser, lambda x: 0.4 + x @ SLOPE, 20)
    probabilities = optimiser.probabilities()
    traces = {d.arm: d.trace for d in (optimiser.choose() for _ in range(DRAWS))}
    losses, baseline = 0.4 + ACTIONS.features @ SLOPE, traces["a"][4]
    mean = sum(
        probabilities[arm] * (loss - baseline) * traces[arm][:4]
        for arm, loss in zip(ACTIONS.names, losses, strict=True)
    )
    np.testing.assert_allclose(ACTIONS.standard @ mean, losses - baseline, atol=1e-12)


@pytest.mark.parametrize("domain", SETS, ids=str)
def test_curvature_estimate_is_unbiased(domain):
    optimiser = bw.Optimiser(domain, bw.HazanLevy(), seed=3)
    decisions = [optimiser.choose() for _ in range(DRAWS)]
    for decision in decisions:
        optimiser.update(decision, loss=0.1 * np.sum((decision.point - 0.3) ** 2))
    state = json.loads(optimiser.to_json())["state"]
    assert state["contrast_products"] / state["contrast_squares"] == pytest.approx(0.2, rel=0.1)


@st.composite
def generate_ill_scaled_domains(draw):
    size, scales = draw(st.integers(1, 5)), st.sampled_from([1e-6, 0.3, 1e7])
    low = np.array([draw(st.floats(-1e3, 1e3)) for _ in range(size)])
    box = bw.Box(low, low + [draw(scales) for _ in range(size)])
    return draw(st.sampled_from([box, bw.Ball(low * 1e-9, draw(scales)), bw.Simplex(size + 1)]))


@given(
    generate_ill_scaled_domains(),
    st.sampled_from(
        [
            bw.SCRiBLe(),
            bw.SCRiBLe(tuning="theorem", horizon=2),
            bw.OnePoint(),
            bw.OnePoint(memory=10),
            bw.OnePoint(tuning="theorem", horizon=2, lipschitz=1e-9),
            bw.HazanLevy(),
            bw.HazanLevy(curvature=3),
        ]
    ),
    st.sampled_from(["outward", "coin", "constant"]),
    st.integers(0, 99),
)
def test_every_point_is_feasible(domain, policy, adversary, seed):
    """The standard point is checked too, since `to_user_units` clips."""
    optimiser, rng = bw.Optimiser(domain, policy, seed=seed), np.random.default_rng(seed)
    for _ in range(400):
        centre, decision = optimiser.centre, optimiser.choose()
        assert domain.compute_violation(optimiser._state.point) < 1e-12
        point = decision.point
        if isinstance(domain, bw.Box):
            assert ((domain.low <= point) & (point <= domain.high)).all()
        elif isinstance(domain, bw.Ball):
            assert np.linalg.norm(point - domain.origin) <= domain.radius
        else:
            assert point.min() >= 0
            assert point.sum() == pytest.approx(1, abs=1e-15)
        losses = {"outward": point[0] < centre[0], "coin": rng.random() < 0.5, "constant": 1}
        optimiser.update(decision, loss=float(losses[adversary]))


T = 20_000
TIME = np.arange(T)[:, None]
SLOPES = {
    "fixed": SLOPE,
    "switching": np.where(TIME < T // 3, -SLOPE, SLOPE),
    "turning": SLOPE + 0.1 * np.sin(TIME / [300, 2000, 7000]),
}


def assert_bound(policy, environment, bound):
    bounds = environment.scale.low, environment.scale.high
    assert policy.regret_bound(environment.domain, bounds) == pytest.approx(bound)
    result = bw.simulate(policy, environment, policy.horizon, runs=32, checkpoints=1, workers=1)
    assert result.mean().item() + 3 * result.stderr().item() < bound
    return result.mean().item()


@pytest.mark.parametrize("slopes", SLOPES)
def test_exp2_satisfies_bound(slopes):
    environment = bw.Linear(ACTIONS, losses=SLOPES[slopes], noise=0.02)
    bound = environment.scale.span * math.sqrt((2 * ACTIONS.leverage + 4) * T * math.log(9))
    assert_bound(bw.Exp2(tuning="theorem", horizon=T), environment, bound)


@pytest.mark.parametrize("slopes", SLOPES)
@pytest.mark.parametrize(("domain", "d", "nu"), [*zip(SETS, (3, 3, 2), (3, 1, 3), strict=True)])
def test_scrible_satisfies_bound(domain, d, nu, slopes):
    environment = bw.Linear(domain, rewards=SLOPES[slopes], noise=0.01)
    bound = environment.scale.span / 2 * (d * math.sqrt(8 * nu * T * math.log(T)) + 2)
    assert_bound(bw.SCRiBLe(tuning="theorem", horizon=T), environment, bound)


@pytest.mark.parametrize("slopes", SLOPES)
@pytest.mark.parametrize(("domain", "outer"), [(BOX, 3**0.5), (BALL, 1)])
def test_one_point_satisfies_bound(domain, outer, slopes):
    environment = bw.Linear(domain, losses=SLOPES[slopes])
    max_slope = np.linalg.norm(SLOPES[slopes], axis=-1).max()
    bound = (
        math.sqrt(8 * outer * 3 * environment.scale.span / 2 * (3 + outer) * max_slope) * T**0.75
    )
    assert_bound(bw.OnePoint(tuning="theorem", horizon=T, lipschitz=max_slope), environment, bound)


@pytest.mark.parametrize("amplitude", [0.0, 0.2])
@pytest.mark.parametrize(("domain", "d", "nu"), [*zip(SETS, (3, 3, 2), (3, 1, 3), strict=True)])
def test_hazan_levy_satisfies_bound(domain, d, nu, amplitude):
    optimum = [0.6, 0.2, 0.2] + amplitude * np.sin(TIME / 900) * [1, -1, 0]
    environment = bw.Quadratic(domain, optimum, curvature=[2, 3, 4], noise=0.1)
    bound = environment.scale.span * (d * math.sqrt(2 * (nu + 4) * T * math.log(T)) + 1)
    policy = bw.HazanLevy(tuning="theorem", horizon=T, curvature=2, smoothness=4)
    assert_bound(policy, environment, bound)


def test_bounds_are_not_vacuous_at_long_horizons():
    """Here a policy that stayed in the middle would exceed each bound several times."""
    rounds, segment = 10**6, bw.Box(-1, 1)
    line, curvature = bw.Linear(segment, losses=1, noise=0.1), bw.Quadratic(segment, 0.9, noise=0.1)
    theorem = {"tuning": "theorem", "horizon": rounds}
    for policy, environment, centre_regret in [
        (bw.SCRiBLe(**theorem), line, 1),
        (bw.OnePoint(**theorem, lipschitz=1), line, 1),
        (bw.HazanLevy(**theorem, curvature=1, smoothness=1), curvature, 0.405),
    ]:
        bound = policy.regret_bound(segment, (environment.scale.low, environment.scale.high))
        assert 0 < assert_bound(policy, environment, bound) < bound < centre_regret * rounds / 4


def test_adaptive_tuning_has_no_bound():
    with pytest.raises(ValueError, match="proven only"):
        bw.SCRiBLe().regret_bound(BOX)
    assert bw.SCRiBLe(tuning="theorem", horizon=9).regret_bound(bw.Box(0, 1), (0, 2)) == 18


@pytest.mark.parametrize(("domain", "policy"), PAIRS, ids=str)
def test_loose_bounds_do_not_change_adaptive_tuning(domain, policy):
    tight, loose = (
        play_rounds(
            bw.Optimiser(domain, policy, seed=0, bounds=bounds), compute_quadratic_loss, 100
        )
        for bounds in ((0, 1), (-50, 900))
    )
    np.testing.assert_allclose(tight, loose, atol=1e-6)
