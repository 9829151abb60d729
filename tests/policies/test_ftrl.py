import dataclasses
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq

import bothworlds as bw
from bothworlds import kit
from bothworlds.core.state import compile_for_python
from bothworlds.policies.solvers.halley import make_bisection_solver
from tests.policies.harness import compute_softmax, solve_ftrl

POLICIES = ["lb-inf-v", "tsallis-inf", "tsallis-inf:estimator=iw", "exp3", "thompson"]


@kit.kernel
def call_distribute(state: kit.PolicyState):
    state.distribute(state)


def solve_state(state, distribute):
    state.distribute = distribute
    compile_for_python(call_distribute, state.width)(state.address)
    return state.distribution


@given(st.integers(2, 12), st.integers(0, 7), st.integers(1, 3), st.integers(0, 2**32))
def test_hybrid_barrier_is_solved_from_any_start(arms, magnitude, slate, seed):
    rng, policy, slate = np.random.default_rng(seed), bw.LBInfV(), min(slate, arms - 1)
    state = policy.create_state(arms, slate=slate)
    state.cumulative_loss = rng.random(arms) * 10**magnitude
    state.beta = rng.uniform(1.2, 50, arms)
    state.distribution = compute_softmax(rng.normal(0, 5, arms))
    expected = solve_ftrl(
        state.cumulative_loss - state.cumulative_loss.min(),
        lambda arm, x: state.beta[arm] * (1 - 1 / x - state.gamma * math.log1p(-x)),
        slate,
    )
    assert solve_state(state, policy.rule().distribute) == pytest.approx(expected, rel=1e-7)
    assert state.distribution.sum() == pytest.approx(slate, abs=1e-12)


class MixedState(kit.FtrlState):
    shannon: kit.Setting
    tsallis: kit.Setting
    barrier: kit.Setting
    rates: kit.PerArm
    evaluation_counts: kit.PerArm


@kit.kernel
def differentiate_mixture(state, arm, p):
    state.evaluation_counts[arm] += 1.0
    root = kit.sqrt(p)
    slope = state.shannon * kit.log(p) - state.tsallis / root - state.barrier / p
    return slope, p * p / (state.shannon * p + 0.5 * state.tsallis * root + state.barrier)


@kit.kernel
def get_rate(state, arm):
    return state.rates[arm]


@dataclasses.dataclass(frozen=True)
class Mixture(kit.Policy):
    weights: tuple = (1, 0, 0)
    eta: float = 1.0
    regulariser: object = differentiate_mixture

    def rule(self):
        kernels = {"estimator": kit.importance_weighted, "learning_rate": get_rate}
        return kit.ftrl(MixedState, regulariser=self.regulariser, **kernels)

    def start(self, state):
        (state.shannon, state.tsallis, state.barrier), state.rates = self.weights, self.eta


def solve_mixture(weights, rates, losses):
    """Solve for ln p by nested root finding, down to p = 1e-150."""

    def compute_slope(x):
        return np.dot(weights, [x, -math.exp(-x / 2), -math.exp(-x)])

    def invert_slope(target):
        target = np.clip(target, compute_slope(-345.4), compute_slope(0))
        return math.exp(brentq(lambda x: compute_slope(x) - target, -345.4, 0, xtol=1e-13))

    def compute_distribution(level):
        return np.array([invert_slope(target) for target in rates * (level - losses)])

    low, high = ((losses + compute_slope(x) / rates).min() for x in (-4, 0))
    excess = lambda level: compute_distribution(level).sum() - 1 - 1e-15  # noqa: E731
    level = brentq(excess, low, high, xtol=1e-14) if excess(high) > 0 else high
    return compute_distribution(level)


WEIGHTS = [(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0.01, 0), (1, 0, 1e-4)]


@pytest.mark.parametrize("weights", WEIGHTS, ids=str)
@settings(max_examples=8)
@given(st.integers(2, 6), st.integers(-3, 2), st.integers(0, 4), st.integers(0, 2**32))
def test_any_regulariser_is_solved_from_any_start(weights, arms, log_rate, magnitude, seed):
    rng, policy = np.random.default_rng(seed), Mixture(weights)
    state = policy.create_state(arms)
    state.rates = 10.0**log_rate * rng.uniform(1, 3, arms)
    losses = rng.random(arms) * 10**magnitude
    state.cumulative_loss = losses = losses - losses.min()
    state.distribution = compute_softmax(rng.normal(0, 20, arms)).clip(0, 1 - 1e-15)
    expected = solve_mixture(weights, state.rates, losses)
    solved = solve_state(state, policy.rule().distribute)
    assert solved == pytest.approx(expected, rel=2e-7, abs=1e-140)
    assert state.evaluation_counts.max() < 100


@pytest.mark.parametrize("weights", WEIGHTS, ids=str)
@pytest.mark.parametrize("eta", [1e-3, 0.03, 1, 100])
def test_solver_does_not_stall_at_any_learning_rate(weights, eta):
    bandit, rng = bw.Bandit(5, Mixture(weights, eta), seed=0), np.random.default_rng(0)
    for _ in range(1000):
        decision = bandit.choose()
        bandit.update(decision, loss=float(rng.random() < 0.3 + 0.1 * decision.arm))
    assert bandit._state.policy.evaluation_counts.max() < 1000 * 3 * 5  # 3 for an iteration


@pytest.mark.parametrize("regulariser", [differentiate_mixture, kit.shannon_entropy])
def test_shannon_entropy_is_exp3_at_every_width(regulariser):
    environment, policy = (
        bw.Bernoulli(losses=[0.3, 0.5, 0.6]),
        Mixture((1, 0, 0), 0.05, regulariser),
    )
    result = bw.simulate([policy, bw.Exp3(eta=0.05)], environment, 100, 32)
    assert result.regret[0] == pytest.approx(result.regret[1])
    assert (bw.simulate(policy, environment, 100, 2).regret == result.regret[:1, :2]).all()


def test_shannon_entropy_with_unequal_rates():
    policy = Mixture(regulariser=kit.shannon_entropy)
    state = policy.create_state(4)
    state.rates, state.cumulative_loss = [0.01, 5, 0.3, 1], [0, 0.2, 4, 90]
    expected = solve_mixture((1, 0, 0), state.rates, state.cumulative_loss)
    assert solve_state(state, policy.rule().distribute) == pytest.approx(expected, rel=1e-7, abs=0)


def test_bisection_fallback_matches_softmax():
    bisect = make_bisection_solver(kit.shannon_entropy)

    @kit.kernel
    def distribute(state):
        bisect(state, True)

    state = Mixture().create_state(3)
    state.objective, state.rate = [0, 1, 300], 1
    expected = compute_softmax(-state.objective)
    assert solve_state(state, distribute) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("arms", [1, 2, 33, 10_000])
def test_probabilities_are_valid_for_any_number_of_arms(policy, arms):
    bandit = bw.Bandit(arms, policy, seed=0)
    for _ in range(100):
        decision = bandit.choose()
        bandit.update(decision, reward=decision.arm % 2)
    probabilities = np.array(list(bandit.probabilities().values()))
    assert probabilities.min() > 0
    assert probabilities.sum() == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("policy", [*POLICIES, "recommended", "exp3-ix"])
@pytest.mark.parametrize("rounds", [10**6, pytest.param(10**8, marks=pytest.mark.slow)])
def test_probabilities_stay_valid_when_one_arm_always_pays(policy, rounds):
    bandit, decision_count = bw.Bandit(2, policy, seed=0), 0
    while decision_count < rounds:
        batch = bandit.choose_many(min(10 + decision_count // 10, 10**6))
        bandit.update_many(batch, rewards=batch.indices)
        decision_count += len(batch)
    probabilities = bandit.probabilities()
    assert 0 < probabilities[0] < 1e-3
    assert probabilities[0] + probabilities[1] == pytest.approx(1, abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("policy", POLICIES)
def test_run_of_a_hundred_million_rounds_has_low_regret(policy):
    result = bw.simulate(policy, bw.Bernoulli(losses=[0.5, 0.6, 0.6]), 10**8, runs=1)
    assert 0 < result.regret[0, 0, -1] < 2 * math.sqrt(3 * 10**8 * math.log(3))
    assert result.shares[0, -1, 0] > 0.999


def test_arm_can_reach_and_leave_inclusion_probability_one():
    policy = bw.LBInfV()
    state, distribute = policy.create_state(4, slate=2), policy.rule().distribute
    state.cumulative_loss = [0, 5000, 5000, 5000]
    assert solve_state(state, distribute) == pytest.approx([1, 1 / 3, 1 / 3, 1 / 3])
    state.cumulative_loss = 5000
    assert solve_state(state, distribute) == pytest.approx([0.5] * 4, rel=1e-7)
