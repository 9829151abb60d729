"""The bounds' constants, their labels, and the arguments that they reject."""

import math

import numpy as np
import pytest
from scipy.optimize import minimize

import bothworlds as bw
from bothworlds import bounds

K, T = 5, 10_000
LOG_K, LOG_T = math.log(K), math.log(T)
EASY, HARD = [0.5] + [0.9] * 4, [0.5] + [0.55] * 4


@pytest.mark.parametrize(
    ("policy", "status", "value"),
    [
        (bw.Hedge(T), "published", math.sqrt(T * LOG_K / 2)),
        (bw.Hedge(), "published", math.sqrt(T * LOG_K)),
        (bw.AdaHedge(), "published", math.sqrt(T * LOG_K) + 4 / 3 * LOG_K + 2),
        (bw.Exp3(T), "published", math.sqrt(2 * K * T * LOG_K)),
        (bw.Exp3(), "published", 2 * math.sqrt(K * T * LOG_K)),
        (bw.Exp3PlusPlus(), "published", 4 * math.sqrt(K * T * LOG_K)),
        (bw.Exp3S(T, 1), "derived here", math.sqrt(2 * K * T * (2 * LOG_K + LOG_T + 1))),
        (bw.TsallisInf("rv"), "published", 2 * math.sqrt(K * T) + 14 * K * LOG_T + 16),
        (bw.TsallisInf("iw"), "derived here", 4 * math.sqrt(K * T) + 1),
        (bw.LogBarrier(T), "derived here", 2 * math.sqrt(K * (T + 2) * LOG_T) + 4 * K * LOG_T + 1),
        (bw.Hedge(eta=0.1), "published", LOG_K / 0.1 + 0.1 * T / 8),
        (bw.Exp3(100, eta=0.02), "published", LOG_K / 0.02 + 0.01 * K * T),
        (bw.Exp3(eta=0.02, gamma=0.1), "derived here", 45 * LOG_K + 0.01 * K * T + 0.1 * T),
        (bw.LogBarrier(eta=0.1), "published", (0.1 * T + 10 * K * math.log(K * T) + 1) / 0.9),
        (bw.TsallisInf("iw", alpha=0.5001), "derived here", (4 * K**0.5 - 2) * math.sqrt(T)),
    ],
    ids=str,
)
def test_worst_case_constants(policy, status, value):
    bound = bounds.adversarial(policy, K)
    assert (bound(T), bound.status) == (pytest.approx(value, rel=1e-4), status)


@pytest.mark.parametrize(
    ("policy", "delta", "value"),
    [
        (bw.Exp3P(T, 0.01), None, 5.15 * math.sqrt(K * T * math.log(K / 0.01))),
        (bw.Exp3P(T, 1), 0.01, (5.15 * LOG_K + math.log(100)) * math.sqrt(K * T / LOG_K)),
        (bw.Exp3IX(T), 0.01, (2 * LOG_K + math.log(200)) * (2 * K * T / LOG_K) ** 0.5 + 5.2983),
        (bw.Exp3IX(), 0.01, (4 * LOG_K + 2 * math.log(200)) * (K * T / LOG_K) ** 0.5 + 5.2983),
    ],
    ids=str,
)
def test_tail_constants(policy, delta, value):
    bound = bounds.high_probability(policy, K, delta)
    assert (bound(T), bound.status) == (pytest.approx(value), "published")


@pytest.mark.parametrize(
    ("policy", "value"),
    [
        (bw.UCB1(), 80 * LOG_T + 1.6 * (1 + math.pi**2 / 3)),
        (bw.UCB1(c=3), 120 * LOG_T + 4 * 1.5),
        (bw.MOSS(T), 49 * math.sqrt(K * T)),
        (bw.UCBV(), 40 * (0.09 / 0.4 + 2) * LOG_T),
        (bw.TsallisInf(), 10 * (LOG_T + 3) + 5 + 140 * LOG_T + 1.5 * math.sqrt(5) + 32),
    ],
    ids=str,
)
def test_stochastic_constants(policy, value):
    assert bounds.stochastic(policy, losses=EASY)(T) == pytest.approx(value)


def test_lb_inf_v_stochastic_bound_matches_constrained_optimiser():
    gaps, variances, delta = np.array([0.1, 0.3, 0.45]), np.array([0.2, 0.01, 0.04]), 1.05616

    def compute_regret_limit(plays):
        alphas = np.append(variances * plays + 0.25 + np.log1p(plays), 2 * plays.sum() / LOG_T**0.5)
        beta = np.sqrt(1.44 + alphas / LOG_T)
        return np.sum(LOG_T * (2 * beta - 1.2 + 2 * delta * np.log(beta / 1.2)) + 1.5 + delta)

    satisfied = {"type": "ineq", "fun": lambda plays: compute_regret_limit(plays) - gaps @ plays}
    worst = minimize(
        lambda plays: -gaps @ plays, np.ones(3), bounds=[(0, None)] * 3, constraints=satisfied
    )
    bound = bounds.stochastic(bw.LBInfV(T), losses=[0.5, 0.6, 0.8, 0.95], variances=[0, *variances])
    assert bound(T) == pytest.approx(-worst.fun, rel=1e-3)
    assert round(bounds.stochastic(bw.LBInfV(T), losses=EASY)(T)) == 323


def test_explicit_bounds_tend_to_their_leading_terms():
    horizon, means = 10**15, [0.5, 0.50001]
    explicit = bounds.stochastic(bw.LBInf(horizon), losses=means)(horizon)
    assert explicit == pytest.approx(bounds.asymptotic(bw.LBInf(), losses=means)(horizon), rel=0.01)
    leading = 2 * math.sqrt(K * horizon / 4 * math.log(horizon))
    assert bounds.adversarial(bw.LBInfV(horizon), K)(horizon) == pytest.approx(leading, rel=0.01)


@pytest.mark.parametrize(
    ("total", "adaptive"),
    [
        ("best_loss", {"lb-inf-v", "lb-inf-v-mod", "lb-inf", "log-barrier", "ada-hedge"}),
        ("best_reward", {"lb-inf-v", "lb-inf-v-mod", "lb-inf", "ada-hedge"}),
        ("variation", {"lb-inf-v", "lb-inf-v-mod", "lb-inf"}),
        ("path_length", {"lb-inf-v-mod", "lb-inf"}),
    ],
)
def test_small_total_reduces_only_adaptive_bounds(total, adaptive):
    for name in ("lb-inf-v", "lb-inf-v-mod", "lb-inf", "log-barrier", "ada-hedge", "exp3"):
        ratio = bounds.adversarial(name, K, **{total: 10})(1e6) / bounds.adversarial(name, K)(1e6)
        assert ratio < 0.2 if name in adaptive else ratio == 1, name


@pytest.mark.parametrize(
    ("policy", "rate"),
    [("ucb-v", 40 * (0.09 / 0.4 + 2)), ("ucb1", 80), ("ucb1:c=1.5", 60), ("imed", 4.347)],
)
def test_asymptotic_constants(policy, rate):
    assert bounds.asymptotic(policy, losses=EASY)(math.e) == pytest.approx(rate, abs=1e-3)


def test_tail_bounds_at_explicit_tuned_parameters_are_at_most_the_published_ones():
    eta = math.sqrt(2 * LOG_K / (K * T))
    alpha = math.sqrt(math.log(K / 0.05))
    for tuned, explicit in (
        (bw.Exp3IX(T), bw.Exp3IX(eta=eta)),
        (bw.Exp3P(T), bw.Exp3P(T, alpha=alpha)),
    ):
        published, derived = (bounds.high_probability(policy, K) for policy in (tuned, explicit))
        assert 0.7 < derived(T) / published(T) <= 1
        assert (published.status, derived.status) == ("published", "derived here")


@pytest.mark.parametrize("policy", ["lb-inf-v", "lb-inf", "tsallis-inf"])
def test_self_bounding_generalises_the_corrupted_bound_and_grows_as_a_root(policy):
    gaps = [0] + [0.05] * 4
    corrupted = bounds.stochastic(policy, losses=HARD, variances=0.2, corruption=50)
    general = bounds.self_bounding(policy, gaps, 100, variances=0.2)
    assert general(T) == pytest.approx(corrupted(T))
    small, large = (bounds.self_bounding(policy, gaps, slack)(T) for slack in (1e8, 1e10))
    assert large / small == pytest.approx(10, rel=0.05)


def test_lower_bound_constants():
    assert bounds.lai_robbins(losses=EASY)(math.e) == pytest.approx(4.347, abs=1e-3)
    assert bounds.lai_robbins(rewards=1 - np.array(HARD))(math.e) == pytest.approx(39.93, abs=1e-2)
    assert bounds.variance_lower(losses=HARD)(T) == pytest.approx(
        bounds.lai_robbins(losses=HARD)(T)
    )
    assert bounds.variance_lower(losses=[0.3, 0.5], variances=0)(math.e) <= 1
    assert bounds.lai_robbins(losses=[0, 0, 1])(T) == 0


@pytest.mark.parametrize(("policy", "factor"), [(bw.LBInfV(), 2), (bw.LBInfVMod(), 4)], ids=str)
def test_leading_term_ratio_to_variance_lower_bound(policy, factor):
    arms = {"losses": [0.5, 0.5001], "variances": 0.1}
    ratio = bounds.asymptotic(policy, **arms)(T) / bounds.variance_lower(**arms)(T)
    assert ratio == pytest.approx(factor, rel=0.01)


def test_bound_is_nan_outside_its_range():
    assert np.isnan(bounds.high_probability(bw.Exp3P(100), K)([100, 101])).tolist() == [False, True]
    assert np.isnan(bounds.minimax_lower(K)([4, 5])).tolist() == [True, False]


def test_measured_bound_is_in_user_units_and_can_be_plotted():
    rows = np.tile([10.0, 40.0, 25.0], (500, 1))
    environment = bw.Table(rewards=rows, bounds=(0, 50))
    bound = bounds.adversarial(bw.LBInfV(), bw.measure(environment, runs=1))
    assert bound(500) == pytest.approx(50 * bounds.adversarial(bw.LBInfV(), 3, variation=0)(500))
    assert math.isnan(bound(501))
    result = bw.simulate(bw.LBInfV(), environment, runs=4)
    lines = {line.get_label(): line for line in result.plot(bounds={bound.label: bound}).lines}
    drawn = lines["lb-inf-v, any adversary (derived here)"].get_ydata()
    np.testing.assert_allclose(drawn, bound(result.rounds))


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        (bw.Table(losses=np.random.default_rng(0).random((500, 2)) < [0.3, 0.6]), "means vary"),
        (bw.Switching(losses=[[0.3, 0.6], [0.7, 0.6]], every=100), "means vary"),
        (bw.StochasticallyConstrained(), "means vary"),
        (bw.Corrupted(bw.Bernoulli(losses=EASY), 50), "before corruption"),
    ],
)
def test_non_iid_measures_are_rejected(environment, message):
    with pytest.raises(ValueError, match=message):
        bounds.stochastic("lb-inf-v", bw.measure(environment, 500, runs=1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.adversarial("thompson", K), "no explicit adversarial bound; these .* exp3"),
        (lambda: bounds.adversarial("exp3", 1), "number of arms"),
        (lambda: bounds.adversarial("exp3", K, delay=5), "no bound under delay"),
        (lambda: bounds.adversarial("exp3", K, slate=2), "slates"),
        (lambda: bounds.adversarial("lb-inf", K, best_loss=-1), "best_loss"),
        (lambda: bounds.adversarial(bw.recommended(1000), K), "half-life"),
        (lambda: bounds.adversarial("exp3", K)(0), "at least 1"),
        (lambda: bounds.high_probability("exp3", K), "exp3-ix, exp3-p"),
        (lambda: bounds.high_probability("exp3-ix", K, 0), "delta"),
        (lambda: bounds.stochastic("lb-inf-v", losses=[0.1, 0.1, 0.5]), "tied"),
        (lambda: bounds.stochastic("ucb1", losses=EASY, corruption=5), "corrupted-regime"),
        (lambda: bounds.stochastic("ucb-v", losses=EASY, variances=0.2), "variance"),
        (lambda: bounds.stochastic("ucb1", EASY), "losses= or rewards="),
        (lambda: bounds.lai_robbins(losses=[0.5, 1.5]), "not within"),
        (lambda: bounds.lai_robbins(losses=[0.5]), "at least 2 arms"),
        (lambda: bounds.adversarial("log-barrier:eta=1", K), "eta < 1"),
        (lambda: bounds.adversarial("tsallis-inf:alpha=0.3", K), "estimator='iw'"),
        (lambda: bounds.adversarial("exp3-ix:gamma=0.1", K), "eta or horizon"),
        (lambda: bounds.high_probability("exp3-ix:eta=0.1,gamma=0", K), "gamma > 0"),
        (lambda: bounds.high_probability(bw.Exp3P(T, eta=0.1), K), "K eta <= gamma"),
        (lambda: bounds.stochastic("ucb1:c=1", losses=EASY), "c > 1"),
        (lambda: bounds.stochastic("moss", losses=EASY), "requires horizon"),
        (lambda: bounds.stochastic("tsallis-inf:alpha=0.3", losses=EASY), "alpha=0.5"),
        (lambda: bounds.asymptotic("tsallis-inf:alpha=0.3", losses=EASY), "alpha=0.5"),
        (lambda: bounds.self_bounding("exp3", [0, 0.1]), "no explicit self-bounding"),
        (lambda: bounds.self_bounding("lb-inf", [0.1, 0.2]), "minimum 0"),
        (lambda: bounds.self_bounding("lb-inf", [0, 0, 0.2]), "tied"),
        (lambda: bounds.self_bounding("lb-inf-v", [0, 0.2], variances=1), "at most 0.25"),
    ],
)
def test_unsupported_arguments_raise(call, message):
    with pytest.raises(ValueError, match=message):
        call()
