"""Figures for environments with constant gaps."""

from functools import partial
from typing import Any

import numpy as np

from bothworlds import bounds
from bothworlds.environments.hard import StochasticallyConstrained
from bothworlds.environments.tabular import Bernoulli, Beta
from bothworlds.reproduction.presets import ARMS, EXPERIMENT_1, EXPERIMENT_2, make_means
from bothworlds.reproduction.study import Panel, Size, collect_final_regrets, get_regret_curves

HORIZON_FACTORS = (0.1, 1, 10, 100)
UPPER, LOWER = "slides' bound for LB-INF-V", "lower bound (asymptotic)"


def make_experiment_panels(size: Size) -> list[Panel]:
    labels, panels = ["LB-INF-V", "LB-INF-V-mod", "LB-INF", "Tsallis-INF", "Thompson"], []
    for title, environment in (
        ("Experiment 1: losses 0.5 and 0.9", Bernoulli(losses=EXPERIMENT_1)),
        ("Experiment 2: losses 0.5 and 0.55", Bernoulli(losses=EXPERIMENT_2)),
        ("Experiment 3: alternating means", StochasticallyConstrained(ARMS, 0.1)),
    ):
        result = size.run_policies(labels, environment)
        panels.append(Panel(title, "round", result.rounds, get_regret_curves(result), dense=True))
    return panels


def make_gap_panels(size: Size) -> list[Panel]:
    horizons = np.array([round(factor * size.rounds) for factor in HORIZON_FACTORS])
    sizes = [size._replace(rounds=horizon) for horizon in horizons.tolist()]
    labels, panels = ["LB-INF-V", "LB-INF-V-mod", "LB-INF", "Tsallis-INF", "UCB-V"], []
    for title, means in ("Experiment 1", EXPERIMENT_1), ("Experiment 2", EXPERIMENT_2):
        results = [item.run_policies(labels, Bernoulli(losses=means)) for item in sizes]
        lower = bounds.lai_robbins(losses=means)(horizons)
        upper = bounds.asymptotic("lb-inf-v", losses=means)(horizons)
        curves = {label: curve / lower for label, curve in collect_final_regrets(results).items()}
        guides = {UPPER: upper / lower, LOWER: np.ones(len(horizons))}
        y_label = "regret / Lai-Robbins bound"
        panels.append(Panel(title, "horizon", horizons, curves, y_label, guides, log_x=True))
    return panels


def make_variance_panels(size: Size) -> list[Panel]:
    means = make_means(0.45, 0.1)
    variances = np.array([0, 0.025, 0.05, 0.1, 0.15, 0.2, 0.45 * 0.55])
    labels = ["LB-INF-V", "LB-INF", "Tsallis-INF", "Thompson", "UCB-V"]
    curves = size.sweep_environments(labels, [Beta(losses=means, sd=sd) for sd in variances**0.5])
    upper: Any = partial(bounds.asymptotic, "lb-inf-v")
    guides = {
        label: [bound(losses=means, variances=value)(size.rounds) for value in variances]
        for label, bound in ((UPPER, upper), (LOWER, bounds.variance_lower))
    }
    return [Panel("Beta losses, means 0.45 and 0.55", "variance", variances, curves, guides=guides)]
