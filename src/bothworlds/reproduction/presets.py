"""The policies and instances that the figures share."""

import numpy as np

from bothworlds.policies import Policy, parse_policy

ARMS = 5

# Labels, which are also policy names. Their order fixes each policy's line style.
POLICIES = ["LB-INF-V", "LB-INF-V-mod", "LB-INF", "Tsallis-INF", "Thompson", "UCB-V"]
POLICIES += ["log-barrier", "EXP3", "EXP3.P", "EXP3-IX"]
ANYTIME_POLICIES = {"Tsallis-INF", "Thompson", "UCB-V"}


def tune_policy(label: str, horizon: int) -> Policy:
    return parse_policy(label if label in ANYTIME_POLICIES else f"{label}:horizon={horizon}")


def make_means(best_loss: float, gap: float) -> np.ndarray:
    """Return mean losses where the first arm is best by `gap`."""
    return np.minimum([best_loss] + [best_loss + gap] * (ARMS - 1), 1)


EXPERIMENT_1, EXPERIMENT_2 = make_means(0.5, 0.4), make_means(0.5, 0.05)
