"""The data of a figure: panels of curves, from simulations of one size."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bothworlds.reproduction.presets import tune_policy
from bothworlds.simulation.result import Result
from bothworlds.simulation.simulate import simulate

Curves = dict[str, np.ndarray]  # by label: the values and their standard errors, as two rows


class Size(NamedTuple):
    rounds: int
    runs: int
    seed: int

    def run_policies(self, labels: Sequence[str], environment: Any, **options: Any) -> Result:
        policies = {label: tune_policy(label, self.rounds) for label in labels}
        return simulate(policies, environment, *self, **options)

    def sweep_environments(self, labels: Sequence[str], environments: Iterable[Any]) -> Curves:
        return collect_final_regrets([self.run_policies(labels, item) for item in environments])


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    x: np.ndarray
    curves: Curves
    y_label: str = "regret"
    guides: Mapping[str, Any] = field(default_factory=dict)  # reference values, such as bounds
    log_x: bool = False
    log_y: bool = False
    dense: bool = False  # printed at the last x only


class Study(NamedTuple):
    """A figure: its file name, the claim that it tests, and the function that computes it."""

    name: str
    claim: str
    make_panels: Callable[[Size], Sequence[Panel]]
    max_runs: int | None = None


def get_regret_curves(result: Result) -> Curves:
    return dict(zip(result.policies, np.stack([result.mean(), result.stderr()], 1), strict=True))


def collect_final_regrets(results: Sequence[Result]) -> Curves:
    """Return each policy's curve of final regrets, with one point for each result."""
    points = np.transpose([[result.mean()[:, -1], result.stderr()[:, -1]] for result in results])
    return dict(zip(results[0].policies, points, strict=True))
