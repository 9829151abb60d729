"""Figures that test the guarantees for non-i.i.d. losses."""

import math
from functools import partial

import numpy as np
from scipy.stats.mstats import mjci

from bothworlds import bounds
from bothworlds.environments.corruption import Corrupted
from bothworlds.environments.moving import Switching
from bothworlds.environments.tabular import Bernoulli
from bothworlds.reproduction.presets import ARMS, EXPERIMENT_1, EXPERIMENT_2, make_means
from bothworlds.reproduction.study import Panel, Size
from bothworlds.simulation.measures import measure

BUDGET_FRACTIONS = np.array([0, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16])  # of the horizon
GAP_FACTORS = np.array([0.5, 1, 2, 8])  # times sqrt(K / T)
LOSS_LEVELS = np.array([0.002, 0.01, 0.05, 0.2, 0.5])
RETURN_PERIODS = np.array([2, 5, 10, 20, 50, 100, 200])  # 1 / the probability of exceedance


def make_corruption_panels(size: Size) -> list[Panel]:
    labels, panels = ["LB-INF-V", "Tsallis-INF", "Thompson", "UCB-V"], []
    clean, budgets = Bernoulli(losses=EXPERIMENT_1), size.rounds * BUDGET_FRACTIONS
    regret = bounds.asymptotic("lb-inf-v", losses=EXPERIMENT_1)(size.rounds)
    claim = {"R + sqrt(C R), R the slides' bound": regret + np.sqrt(budgets * regret)}
    for regret_on, guides in ("corrupted", claim), ("true", {}):
        for title, adaptive in ("The first rounds", False), ("After plays of the best arm", True):
            corrupt = partial(Corrupted, clean, adaptive=adaptive, regret_on=regret_on)
            curves = size.sweep_environments(labels, map(corrupt, budgets))
            y_label = f"regret on {regret_on} losses"
            panels.append(Panel(title, "budget C", budgets, curves, y_label, guides))
    return panels


def make_small_loss_panels(size: Size) -> list[Panel]:
    """Maximise regret over the gap, since at a fixed gap even a uniform policy's is flat."""
    labels, panels = ["LB-INF-V", "Tsallis-INF", "log-barrier"], []
    rounds, totals = size.rounds, size.rounds * LOSS_LEVELS
    make_bound = partial(bounds.adversarial, f"lb-inf-v:horizon={rounds}", ARMS)
    for name, x_label, levels in ("Small", "L*", LOSS_LEVELS), ("Large", "T - L*", 1 - LOSS_LEVELS):
        curves, limits = {label: np.empty((2, len(levels))) for label in labels}, []
        for index, level in enumerate(levels):
            gaps = np.unique(np.minimum(math.sqrt(ARMS / rounds) * GAP_FACTORS, 1 - level))
            environments = [Bernoulli(losses=make_means(level, gap)) for gap in gaps]
            for label, curve in size.sweep_environments(labels, environments).items():
                curves[label][:, index] = curve[:, curve[0].argmax()]
            limits.append(make_bound(best_loss=rounds * level, best_reward=rounds * (1 - level)))
        title = f"{name} losses, at the worst gap"
        guides = {"LB-INF-V's bound": [limit(rounds) for limit in limits]}
        panels.append(Panel(title, x_label, totals, curves, guides=guides, log_x=True, log_y=True))
    return panels


def make_variation_panels(size: Size) -> list[Panel]:
    """All losses oscillate together without noise. Q_inf follows amplitude, and V_1 frequency."""
    labels, panels = ["LB-INF-V", "LB-INF-V-mod", "LB-INF", "Tsallis-INF"], []
    by_amplitude = [_make_oscillation(value, 10) for value in (0.05, 0.1, 0.2, 0.4, 0.6, 0.9)]
    lengths = {math.ceil(size.rounds / phases) for phases in (4, 10, 40, 100, 400, 1000, 10_000)}
    by_frequency = [_make_oscillation(0.9, length) for length in sorted(lengths, reverse=True)]
    for title, x_label, quantity, environments in (
        ("Increasing amplitude, period 20", "Q_inf", "variation", by_amplitude),
        ("Increasing frequency, fixed Q_inf", "V_1", "path_length", by_frequency),
    ):
        x = [getattr(measure(item, size.rounds, runs=1), quantity) for item in environments]
        curves = size.sweep_environments(labels, environments)
        panels.append(Panel(title, x_label, np.array(x), curves, log_x=True))
    return panels


def _make_oscillation(amplitude: float, length: int) -> Switching:
    rows = [make_means(0.475 + sign * amplitude / 2, 0.05) for sign in (-1, 1)]
    return Switching(losses=rows, every=length, concentration=math.inf)


def make_tail_panels(size: Size) -> list[Panel]:
    """Plot upper quantiles of realised regret, with Maritz and Jarrett's standard errors."""
    labels, panels, halfway = ["EXP3", "EXP3.P", "EXP3-IX"], [], [size.rounds // 2]
    periods = RETURN_PERIODS[size.runs >= RETURN_PERIODS]
    ten_arms = [[0.4, second] + [0.5] * 8 for second in (0.6, 0.1)]
    two_arms = [[0.0, 0.25], [1.0, 0.0]]
    make_bound = partial(bounds.high_probability, f"exp3-ix:horizon={size.rounds}")
    for title, environment in (
        ("Experiment 2", Bernoulli(losses=EXPERIMENT_2)),
        ("10 arms: the worst becomes best", Switching(losses=ten_arms, at=halfway)),
        ("2 arms: a loss of 0 becomes 1", Switching(losses=two_arms, at=halfway)),
    ):
        regrets = size.run_policies(labels, environment, realised=True).realised_regret[:, :, -1]
        curves = {
            label: np.array([np.quantile(runs, 1 - 1 / periods), mjci(runs, 1 - 1 / periods)])
            for label, runs in zip(labels, regrets, strict=True)
        }
        limits = [make_bound(len(environment.arms), 1 / period)(size.rounds) for period in periods]
        # A bound far above all curves would compress the y axis.
        guides = {"EXP3-IX's bound": limits} if regrets.max() > min(limits) else {}
        x_label = "exceeded by one run in"
        panels.append(Panel(title, x_label, periods, curves, "realised regret", guides, log_x=True))
    return panels
