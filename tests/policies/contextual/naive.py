"""NumPy transcriptions of the contextual rules, and access to a bandit's model."""

import numpy as np

from bothworlds.core.state import compile_for_python
from bothworlds.policies.contextual.design import build_design
from bothworlds.policies.contextual.posterior import locate_entry


def generate_contexts(count, seed=0):
    generator = np.random.default_rng(seed)
    return [
        {"age": float(generator.normal(40, 10)), "device": f"d{generator.integers(10)}"}
        for _ in range(count)
    ]


def get_design(bandit):
    """Return the design vector of the context that the bandit used last, padded to 64 columns."""
    model = bandit._state.model
    compile_for_python(build_design)(model.address)
    return np.pad(model.design[: model.used_columns], (0, 64 - model.used_columns))


def get_covariance(model, arm):
    columns = range(model.used_columns)
    indices = [[locate_entry(model, arm, max(i, j), min(i, j)) for j in columns] for i in columns]
    return model.covariances[np.array(indices)]


class NaiveRidge:
    """Each arm's A = I + sum x x' and b = sum r x."""

    def __init__(self, arm_count):
        self.gram, self.response = np.tile(np.eye(64), (arm_count, 1, 1)), np.zeros((arm_count, 64))

    def predict_rewards(self, x):
        """Return each arm's x' A^-1 b and sqrt(x' A^-1 x)."""
        solved = np.linalg.solve(self.gram, x)
        return (solved * self.response).sum(axis=1), np.sqrt(solved @ x)

    def learn_reward(self, arm, x, reward):
        self.gram[arm] += np.outer(x, x)
        self.response[arm] += reward * x
