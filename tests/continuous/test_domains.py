import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bothworlds as bw
from tests.continuous.cases import ACTIONS, BOX


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: bw.Box([0, 2], [1, 1]), "empty or flat: coordinate 1"),
        (lambda: bw.Box(1, 1), "empty or flat"),
        (lambda: bw.Box([], []), r"shape \(0,\)"),
        (lambda: bw.Box([0, 0], [1, np.inf]), "high must be finite"),
        (lambda: bw.Box([np.nan], [1]), "low must be finite"),
        (lambda: bw.Box([0, None], [1, 1]), "low must be finite"),
        (lambda: bw.Box([0, 0], [1, 1, 1]), "2 lower bounds but 3 upper bounds"),
        (lambda: bw.Box([[0, 1], [0, 1]], 2), r"shape \(2, 2\)"),
        (lambda: bw.Box("0", "1"), "low must be a number"),
        (lambda: bw.Box(np.zeros(10_001), 1), "at most 10,000"),
        (lambda: bw.Ball(3), "centre must be a vector"),
        (lambda: bw.Ball([0, 0], 0), "radius"),
        (lambda: bw.Simplex(1), "at least 2"),
        (lambda: bw.Actions(np.ones((2, 2, 2))), "actions x features"),
        (lambda: bw.Actions([[1, 2], [3]]), "actions x features"),
        (lambda: bw.Actions([[1], [2]], names=["a"]), "1 names for 2"),
        (lambda: bw.Actions([[1], [2]], names=["a", "a"]), "named 'a'"),
        (lambda: bw.Actions(np.zeros((1000, 400))), "too many"),
        (lambda: bw.Optimiser([(0, 1), (0, 1)]), "expected a Box"),
        (lambda: bw.Optimiser(BOX, bw.Exp2()), "chooses among Actions"),
        (lambda: bw.Optimiser(ACTIONS, bw.SCRiBLe()), "use Exp2"),
        (lambda: bw.Optimiser(BOX, bw.Exp3()), "HazanLevy"),
        (lambda: bw.Optimiser(BOX, "scribble"), "did you mean 'scrible'"),
        (lambda: bw.SCRiBLe(tuning="paper"), "tuning must be"),
        (lambda: bw.SCRiBLe(horizon=100), 'only with tuning="theorem"'),
        (lambda: bw.Exp2(tuning="theorem", horizon=9, memory=99), "memory is used only"),
        (lambda: bw.OnePoint(tuning="theorem"), "needs horizon and lipschitz"),
        (lambda: bw.HazanLevy(curvature=-1), "curvature"),
        (lambda: bw.HazanLevy(memory=1), "at least 10"),
        (lambda: bw.HazanLevy(tuning="theorem", horizon=9, curvature=2, smoothness=1), "less than"),
    ],
)
def test_invalid_argument_is_rejected(construct, message):
    with pytest.raises(ValueError, match=message):
        construct()


def test_contains():
    assert bw.Box([0, 10], [1, 20]).contains([[0, 20], [0.5, 9]]).tolist() == [True, False]
    assert bw.Ball([1, 1], 5).contains([4, 5])
    assert not bw.Ball([1, 1], 5).contains([4, 5.1])
    assert bw.Simplex(2).contains([[0.3, 0.7], [0.3, 0.6], [2, -1]]).tolist() == [
        True,
        False,
        False,
    ]


@given(st.integers(1, 40), st.integers(0, 5), st.integers(1, 8), st.integers(0, 999))
def test_design_is_near_optimal_at_any_rank(count, rank, columns, seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(count, rank)) @ rng.normal(size=(rank, columns)) + 7
    actions = bw.Actions(features * 10.0 ** rng.integers(-8, 8, columns))
    assert actions.dimension == min(count, rank + 1, columns + 1)
    vectors = np.column_stack([np.ones(count), features])
    inverse = np.linalg.pinv(np.sqrt(actions.design)[:, None] * vectors, 1e-10)
    leverage = ((vectors @ inverse) ** 2).sum(axis=1).max()
    assert leverage == pytest.approx(actions.leverage)
    assert actions.dimension - 1e-6 <= leverage <= 1.01 * actions.dimension + 1e-6


def test_redundant_features_do_not_change_regret():
    features = ACTIONS.features
    padded = np.column_stack([features * 1e6 + 1e9, features.sum(axis=1), np.zeros(9)])
    plain = bw.Linear(bw.Actions(features), losses=[1, 2, 3], noise=1)
    redundant = bw.Linear(bw.Actions(padded), losses=[0, 1e-6, 2e-6, 1, 5], noise=1)
    policy = bw.Exp2(memory=1000)  # drift detection is invariant only in distribution
    regrets = [
        bw.simulate(policy, environment, 300, runs=4).regret for environment in (plain, redundant)
    ]
    np.testing.assert_allclose(*regrets, atol=1e-6)


@pytest.mark.parametrize("features", [[[3.0, 4.0]], np.zeros((4, 2))])
@pytest.mark.parametrize("policy", ["exp2", "exp2:tuning=theorem,horizon=50"])
def test_identical_actions_have_zero_regret(features, policy):
    environment = bw.Linear(bw.Actions(features), losses=[1, 1], noise=0.5)
    assert np.abs(bw.simulate(policy, environment, 50, runs=4).regret).max() < 1e-9


def test_frame_index_names_the_actions():
    frame = pd.DataFrame({"price": [5, 9], "new": [True, False]}, index=["tea", "cake"])
    assert bw.Actions(frame).names == ("tea", "cake")
    assert bw.Actions(frame.to_numpy().tolist()).names == (0, 1)
