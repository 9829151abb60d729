import numpy as np
import pytest
from scipy import stats

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import compute_sine, exp, log, smallest, total
from bothworlds.core.primitives import derive
from bothworlds.core.random import RandomStream, derive_run_keys, gamma, normal, uniform
from bothworlds.core.state import WIDTH, Index, PerArm, Real, State, compile_for_python


class MathState(State):
    key: Index
    x: PerArm
    exps: PerArm
    logs: PerArm
    sines: PerArm
    uniforms: PerArm
    normals: PerArm
    gammas: PerArm
    uniform_sum: Real
    min_normal: Real


@kernel
def evaluate_functions(state: MathState):
    for arm in range(state.arms):
        state.exps[arm] = exp(state.x[arm])
        state.logs[arm] = log(state.exps[arm])
        state.sines[arm] = compute_sine(state.x[arm] / 382)
        state.uniforms[arm] = uniform(state.key, 3 * arm)
        state.normals[arm] = normal(state.key, 3 * arm + 1)
        state.gammas[arm] = gamma(state.key, 3 * arm + 2, 1.0 + 40 * (arm & 1))
    state.uniform_sum, state.min_normal = total(state.uniforms), smallest(state.normals)


def compute_state(width):
    state = MathState(4003, width)
    state.key = derive_run_keys(0, np.arange(width), RandomStream.ENVIRONMENT)
    state.x = np.linspace(-600, 600, state.arms)
    compile_for_python(evaluate_functions, width)(state.address)
    return state


@pytest.fixture(scope="module", name="vectorised")
def compute_vectorised_state():
    return compute_state(WIDTH)


def test_run_is_bit_identical_at_every_width(vectorised):
    assert compute_state(1).serialize() == {
        name: np.array(v)[..., 0].tolist() for name, v in vectorised.serialize().items()
    }


def test_elementary_functions_are_accurate(vectorised):
    np.testing.assert_allclose(vectorised.exps, np.exp(vectorised.x), 1e-15)
    np.testing.assert_allclose(vectorised.logs, np.log(vectorised.exps), 4e-15)
    np.testing.assert_allclose(vectorised.sines, np.sin(vectorised.x / 382), 1e-15)
    np.testing.assert_allclose(vectorised.uniform_sum, vectorised.uniforms.sum(axis=0), 1e-13)
    assert (vectorised.min_normal == vectorised.normals.min(axis=0)).all()


def test_samplers_match_their_distributions(vectorised):
    for sample, distribution in [
        (vectorised.uniforms, stats.uniform),
        (vectorised.normals, stats.norm),
        (vectorised.gammas[::2], stats.gamma(1)),
        (vectorised.gammas[1::2], stats.gamma(41)),
    ]:
        assert stats.kstest(sample.ravel(), distribution.cdf).pvalue > 0.001


def test_python_and_compiled_draws_are_equal(vectorised):
    assert (uniform(vectorised.key, 3) == vectorised.uniforms[1]).all()


def test_generator_is_splitmix64():
    assert derive(1234567, np.arange(2)).tolist() == [6457827717110365317, 3203168211198807973]


def test_streams_are_uncorrelated():
    keys = [
        derive_run_keys(seed, run, stream)
        for seed in (0, 1)
        for run in (0, 1)
        for stream in RandomStream
    ]
    correlations = np.corrcoef([uniform(key, np.arange(40_000)) for key in keys])
    assert abs(correlations - np.eye(len(keys))).max() < 0.025
