import pickle

import numpy as np
import pytest

import bothworlds as bw
from bothworlds.continuous.environments.parametric import PointEnvironmentState, draw_noise
from tests.continuous.cases import ACTIONS, BALL, BOX, PAIRS, SIMPLEX, play_rounds

SLOPE = np.array([1.0, -2.0, 0.5])
POLICY_CLASSES = bw.Exp2, bw.SCRiBLe, bw.OnePoint, bw.HazanLevy
SHIFTED_BOX, SHIFTED_BALL = bw.Box([10, -3, 0], [20, 5, 0.5]), bw.Ball([4, -1, 2], 3)


@pytest.mark.parametrize(("domain", "policy"), PAIRS, ids=str)
def test_run_is_bit_identical_at_every_width(domain, policy):
    environment = bw.Linear(domain, losses=SLOPE, noise=1) if domain.finite else None
    environment = environment or bw.Quadratic(domain, [0.6, 0.1, 0.3], noise=0.05)
    vectorised = bw.simulate(
        policy, pickle.loads(pickle.dumps(environment)), 400, runs=40, workers=2
    )
    single = bw.simulate(policy, environment, 400, runs=2, workers=1)
    np.testing.assert_array_equal(vectorised.regret[:, :2], single.regret)
    assert len(np.unique(vectorised.regret[0, :, -1])) == 40


@pytest.mark.parametrize("domain", [SHIFTED_BOX, SHIFTED_BALL, SIMPLEX, ACTIONS], ids=str)
def test_linear_regret_matches_live_optimiser(domain):
    slopes = SLOPE + 3 * np.sin(np.arange(60)[:, None] / [5, 9, 20])
    environment = bw.Linear(domain, rewards=slopes, offset=7, bounds=(-200, 200))
    result = bw.simulate([None], environment, runs=1, seed=5, checkpoints=[25], realised=True)
    optimiser, rows = bw.Optimiser(domain, seed=5, bounds=(-200, 200)), iter(slopes)
    points = play_rounds(optimiser, lambda point: -7 - next(rows) @ point, 60)

    def compute_best_reward(slope):
        if domain is SHIFTED_BOX:
            return np.maximum(slope * domain.low, slope * domain.high).sum()
        if domain is SHIFTED_BALL:
            return slope @ [4, -1, 2] + 3 * np.linalg.norm(slope)
        return (slope if domain is SIMPLEX else domain.features @ slope).max()

    for index, stop in enumerate([25, 60]):
        total_reward = np.sum(slopes[:stop] * points[:stop])
        expected = (
            compute_best_reward(slopes[:stop].sum(axis=0)),
            sum(map(compute_best_reward, slopes[:stop])),
        )
        assert result.regret[0, 0, index] == pytest.approx(expected[0] - total_reward)
        assert result.dynamic_regret[0, 0, index] == pytest.approx(expected[1] - total_reward)
    np.testing.assert_array_equal(result.realised_regret, result.regret)


@pytest.mark.parametrize("moving", [False, True])
@pytest.mark.parametrize("domain", [SHIFTED_BOX, SHIFTED_BALL, SIMPLEX], ids=str)
def test_function_matches_equal_quadratic(domain, moving):
    path = [0.5, 0.2, 0.3] + moving * 0.2 * np.sin(np.arange(50) / 7)[:, None] * [1, -1, 0]
    path, curvatures, options = domain.origin + domain.reach * path, [1, 2, 30], {"noise": 0.2}
    options["bounds"] = (-1, 2000)

    def compute_loss(point, round=0):
        return (point - path[round]) ** 2 @ curvatures / 2

    environments = (
        bw.Quadratic(domain, path if moving else path[0], curvature=curvatures, **options),
        bw.Function(domain, loss=compute_loss, moving=moving, **options),
    )
    results = [bw.simulate(bw.OnePoint(), one, 50, runs=4, checkpoints=3) for one in environments]
    np.testing.assert_allclose(results[0].regrets, results[1].regrets, rtol=1e-6)


@pytest.mark.parametrize("domain", [SHIFTED_BOX, SHIFTED_BALL, SIMPLEX], ids=str)
def test_function_finds_optimum_on_boundary(domain):
    environments = (
        bw.Linear(domain, rewards=SLOPE, bounds=(-99, 99)),
        bw.Function(domain, reward=lambda point: point @ SLOPE, bounds=(-99, 99)),
    )
    results = [bw.simulate(bw.OnePoint(), environment, 200, runs=2) for environment in environments]
    np.testing.assert_allclose(results[0].regrets, results[1].regrets, rtol=1e-5)


def test_one_dimensional_input_may_be_flat():
    prices, path = np.array([5.0, 7, 12]), np.linspace(0, 1, 50)
    for construct in (
        lambda shape: bw.Quadratic(bw.Box(0, 1), path.reshape(shape)),
        lambda shape: bw.Linear(bw.Actions(prices.reshape(shape)), rewards=path.reshape(shape)),
    ):
        flat, column = (bw.simulate(None, construct(shape), runs=2) for shape in (-1, (-1, 1)))
        np.testing.assert_array_equal(flat.regrets, column.regrets)
    assert bw.Box(0, 6).contains(prices).tolist() == [True, False, False]


def test_noise_has_stated_standard_deviation():
    environment, state = bw.Linear(BOX, losses=SLOPE, noise=0.7), PointEnvironmentState(3)
    state.noise_width, draws = environment.noise_width, []
    for state.round in range(3000):
        draws.append(draw_noise(state) * environment.scale.span)
    assert np.std(draws) == pytest.approx(0.7, rel=0.03)
    assert abs(np.mean(draws)) < 0.04
    assert 3.5 + np.max(draws) <= environment.scale.high


@pytest.mark.parametrize("rounds", [None, 500])
def test_k_armed_policies_run_on_actions(rounds):
    slopes = SLOPE + np.sin(np.arange(rounds) / 90)[:, None] if rounds else SLOPE
    result = bw.simulate([bw.Exp2(), "uniform"], bw.Linear(ACTIONS, rewards=slopes), 500, runs=37)
    means = np.broadcast_to(slopes @ ACTIONS.features.T, (500, 9))
    table = bw.simulate("uniform", bw.Table(rewards=means, bounds=(-20, 20)), runs=37)
    np.testing.assert_allclose(result.regrets[:, 1], table.regrets[:, 0], atol=1e-8)
    assert result.arms == tuple("abcdefghi")
    np.testing.assert_allclose(result.plays.sum(axis=2), [result.rounds] * 2)
    if not rounds:
        expected_regret = result.plays[0, -1] @ (means[0].max() - means[0])
        assert expected_regret == pytest.approx(result.mean()[0, -1])


@pytest.mark.parametrize("rounds", [5_000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_exp2_has_under_half_the_regret_of_exp3_on_many_actions(rounds):
    rng = np.random.default_rng(8)
    environment = bw.Linear(
        bw.Actions(rng.normal(size=(1000, 5))), losses=rng.normal(size=5), noise=2
    )
    result = bw.simulate([bw.Exp2(), bw.Exp3()], environment, rounds, runs=8)
    exp2, exp3 = result.mean()[:, -1]
    assert exp2 < exp3 / 2
    single = bw.simulate(bw.Exp2(), environment, rounds, runs=1)
    np.testing.assert_array_equal(single.regret, result.regret[:1, :1])


@pytest.mark.parametrize(
    ("policy_class", "environment", "constants"),
    [
        (bw.Exp2, bw.Linear(ACTIONS, losses=SLOPE, noise=1), {}),
        (bw.SCRiBLe, bw.Linear(BALL, losses=SLOPE, noise=1), {}),
        (bw.OnePoint, bw.Quadratic(BOX, [0.5] * 3, noise=0.1), {"lipschitz": 2.6}),
        (bw.HazanLevy, bw.Quadratic(BOX, [0.5] * 3, noise=0.1), {"curvature": 1, "smoothness": 1}),
    ],
)
def test_adaptive_tuning_has_lower_regret_than_theorem(policy_class, environment, constants):
    policies = [policy_class(), policy_class(tuning="theorem", horizon=10_000, **constants)]
    default, proven = bw.simulate(policies, environment, 10_000, runs=32).mean()[:, -1]
    assert default < proven / 2


def compute_relative_regrets(policy_class, rows, memories):
    """Return dynamic regrets relative to that of a policy that never forgets."""
    if policy_class in (bw.Exp2, bw.SCRiBLe):
        environment = bw.Linear(
            ACTIONS if policy_class is bw.Exp2 else BALL, losses=rows, noise=0.05
        )
    else:
        environment = bw.Quadratic(BOX, rows, noise=0.05)
    policies = [policy_class(memory=memory) for memory in (10**9, *memories)]
    baseline, *others = bw.simulate(policies, environment, 20_000, 32).mean("dynamic_regret")[:, -1]
    return np.array(others) / baseline


@pytest.mark.parametrize("policy_class", POLICY_CLASSES)
def test_drift_is_tracked_with_memory_and_by_default(policy_class):
    rows = 0.7 * np.sin(np.arange(20_000)[:, None] / 1500 + [0, 2, 4])
    assert compute_relative_regrets(policy_class, rows, [500, None]).max() < 0.6


@pytest.mark.parametrize("policy_class", POLICY_CLASSES)
@pytest.mark.parametrize("row", [[0.5, 0.2, -0.4], [1, -1, 1]], ids=["inside", "corner"])
def test_drift_detection_costs_little_when_stationary(policy_class, row):
    assert compute_relative_regrets(policy_class, row, [None]) < 1.25


def test_result_prints_plots_and_resumes(tmp_path):
    environment = bw.Quadratic(BOX, [0, 0, 0.5])
    first, again = (
        bw.simulate(["one-point"], environment, 100, 8, resume=tmp_path) for _ in range(2)
    )
    np.testing.assert_array_equal(first.regrets, again.regrets)
    assert "one-point" in str(first)
    assert first.plot().get_legend().get_texts()[0].get_text() == "one-point"
    assert len(first.to_frame()) == 100
    with pytest.raises(ValueError, match="no arms"):
        first.plot_shares()


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: bw.Linear(BOX, losses=[1, 2]), r"length 3.*shape \(2,\)"),
        (lambda: bw.Linear(BOX), "exactly one"),
        (lambda: bw.Linear(BOX, losses=SLOPE, bounds=(0, 1)), "from -3.5 to 3.5"),
        (lambda: bw.Linear(BOX, losses=SLOPE, noise=-1), "noise"),
        (lambda: bw.Quadratic(BOX, [0, 0, 2]), "is not in Box"),
        (lambda: bw.Quadratic(BOX, [0, 0, 0], curvature=[1, 2]), "curvature"),
        (lambda: bw.Quadratic(ACTIONS, [0, 0, 0]), "needs a Box"),
        (lambda: bw.Function(BOX, loss=0.5), "give a function"),
        (lambda: bw.Function(BOX, loss=lambda point: point), "one finite number"),
        (lambda: bw.Function(BOX, loss=lambda point: "0.5"), "one finite number"),
        (lambda: bw.Function(BOX, loss=lambda _: np.random.default_rng().random()), "noise="),
        (lambda: bw.Function(BOX, loss=lambda _: np.inf), r"not inf at \[0. 0. 0.\]"),
        (lambda: bw.simulate("scrible", bw.Function(BOX, loss=sum), 9), "not within the bounds"),
        (lambda: bw.simulate("scrible", bw.Linear(BOX, losses=[SLOPE] * 5), 9), "has 5 rows"),
        (lambda: bw.simulate("exp2", bw.Linear(ACTIONS, losses=SLOPE), 9, floor=0.1), "floor"),
        (lambda: bw.simulate(bw.Exp3(), bw.Linear(BOX, losses=SLOPE), 9), "a policy for Box"),
        (lambda: bw.simulate(bw.Exp2(), bw.Bernoulli(losses=[0, 1]), 9), "needs a Linear"),
    ],
)
def test_invalid_argument_is_rejected(construct, message):
    with pytest.raises(ValueError, match=message):
        construct()
