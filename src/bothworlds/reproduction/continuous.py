"""The growth of regret with the horizon, for the linear and convex policies."""

from fractions import Fraction
from typing import Any

import numpy as np

from bothworlds.continuous.domains.actions import Actions
from bothworlds.continuous.domains.convex import Ball, Box
from bothworlds.continuous.environments.parametric import Linear, Quadratic
from bothworlds.continuous.policies.exp2 import Exp2
from bothworlds.continuous.policies.hazan_levy import HazanLevy
from bothworlds.continuous.policies.one_point import OnePoint
from bothworlds.continuous.policies.scrible import SCRiBLe
from bothworlds.reproduction.study import Panel, Size, collect_final_regrets, get_regret_curves
from bothworlds.simulation.simulate import simulate

HORIZONS = (0.1, 0.3, 1, 3, 10, 30, 100)  # as multiples of `Size.rounds`
FITTED = slice(-4, None)  # the exponent is fitted to the longest horizons
MAX_RUNS = 32  # regret varies little between runs here


def make_rate_panels(size: Size) -> list[Panel]:
    """Each environment is two-dimensional and independent of the horizon."""
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    circle = Actions(np.column_stack([np.cos(angles), np.sin(angles)]))
    on_circle = Linear(circle, losses=[0.6, 0.8], noise=0.3)
    on_ball = Linear(Ball([0, 0]), losses=[0.6, 0.8], noise=0.3)
    quadratic = Quadratic(Box([-1, -1], 1), [0.5, -0.3], noise=0.3)
    smoothness = {"curvature": 1, "smoothness": 1}
    return [
        _make_panel(size, "EXP2, linear on 12 actions", Exp2, on_circle, "1/2"),
        _make_panel(size, "SCRiBLe, linear on a ball", SCRiBLe, on_ball, "1/2"),
        _make_panel(size, "One-point, linear on a ball", OnePoint, on_ball, "3/4", lipschitz=1),
        _make_panel(size, "Hazan-Levy, quadratic", HazanLevy, quadratic, "1/2", **smoothness),
    ]


def fit_exponent(horizons: np.ndarray, regrets: np.ndarray) -> float:
    return np.polyfit(np.log(horizons[FITTED]), np.log(regrets[FITTED]), 1)[0]


def _make_panel(
    size: Size, title: str, policy_class: Any, environment: Any, exponent: str, **constants: float
) -> Panel:
    horizons = np.array([round(size.rounds * multiple) for multiple in HORIZONS])
    tuned = [policy_class(tuning="theorem", horizon=horizon, **constants) for horizon in horizons]
    results = [
        simulate({"theorem's tuning": policy}, environment, policy.horizon, *size[1:])
        for policy in tuned
    ]
    # The default tuning is anytime, so one long simulation gives all its points.
    default = {"default tuning": policy_class()}
    anytime = simulate(default, environment, horizons[-1], *size[1:], checkpoints=horizons)
    curves = get_regret_curves(anytime) | collect_final_regrets(results)
    default_fit, theorem_fit = (fit_exponent(horizons, curve[0]) for curve in curves.values())
    growth = (horizons / horizons[-1]) ** float(Fraction(exponent))
    instance = environment.domain, (environment.scale.low, environment.scale.high)
    guides = {
        "theorem's bound": [policy.regret_bound(*instance) for policy in tuned],
        "predicted slope": anytime.mean()[0, -1] / 2 * growth,
    }
    fitted = f"fitted: default {default_fit:.2f}, theorem's {theorem_fit:.2f}"
    heading = f"{title}\npredicted exponent {exponent}\n{fitted}"
    return Panel(heading, "horizon T", horizons, curves, guides=guides, log_x=True, log_y=True)
