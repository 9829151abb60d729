"""The instance-dependent quantities in which regret bounds are stated."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize

from bothworlds.core import text
from bothworlds.core.random import resolve_seed
from bothworlds.core.validation import whole_number
from bothworlds.environments.base import Environment
from bothworlds.environments.recording import Recording
from bothworlds.simulation.simulate import simulate

MAX_PRINTED_ARMS = 20
MAX_ITERATIONS = 30  # of the conjugate gradient method, at each temperature
SAMPLE_SIZE, MIN_RUN_SAMPLE_SIZE = 50_000, 5_000  # losses to which the centres of Q_inf are fitted


@dataclass(frozen=True, eq=False, repr=False)
class Measures:
    """The quantities of an instance, for losses scaled to [0, 1].

    Attributes:
        arms: The arms' names.
        rounds: The number of rounds measured.
        span: The width of the bounds, which converts a loss to the user's units.
        means: Each arm's mean loss over the rounds.
        variances: Each arm's variance around the round's mean, before any corruption.
        best_loss: L*, the best arm's total mean loss.
        variation: Q_inf, the minimum over fixed c of the sum over rounds of max_i (loss_i - c_i)^2.
            c is fitted to a sample of the rounds, so this is an upper bound.
        path_length: V_1, the sum over rounds and arms of the absolute change in loss.
        corruption: C, the sum over rounds of the largest absolute corruption of a loss.
        mean_drift: The sum over rounds of the largest absolute change of an uncorrupted mean.
        gap_drift: The same for the difference between two arms' means.
    """

    arms: tuple[Any, ...]
    rounds: int
    span: float
    means: np.ndarray
    variances: np.ndarray
    best_loss: float
    variation: float
    path_length: float
    corruption: float
    mean_drift: float
    gap_drift: float

    @property
    def gaps(self) -> np.ndarray:
        """Each arm's mean loss minus the smallest."""
        return self.means - self.means.min()

    @property
    def best_arm(self) -> Any:
        """The name of the arm with the smallest mean loss."""
        return self.arms[self.means.argmin()]

    def __repr__(self) -> str:
        columns = self.arms[:MAX_PRINTED_ARMS], self.means, self.gaps, self.variances
        rows = [
            [str(arm), *map(text.format_number, row)] for arm, *row in zip(*columns, strict=False)
        ]
        if (omitted_count := len(self.arms) - len(rows)) > 0:
            rows.append([f"{omitted_count:,} more", "", "", ""])
        totals = self.best_loss, self.variation, self.path_length, self.corruption
        summary = "L* = {}, Q_inf = {}, V_1 = {}, C = {}".format(*map(text.format_number, totals))
        table = text.format_table(["arm", "mean loss", "gap", "variance"], rows)
        return f"Over {self.rounds:,} rounds, with losses scaled to [0, 1]: {summary}\n{table}"


def measure(
    environment: Environment,
    rounds: int | None = None,
    *,
    policy: Any = "uniform",
    runs: int = 10,
    seed: int | None = 0,
) -> Measures:
    """Measure an instance's gaps, variances, L*, Q_inf, V_1 and C.

    Each run is measured separately, and the results are averaged. Where runs draw different
    instances (`LowerBound`, `RandomWalk`), arms are matched by rank: the best arm of every run is
    averaged into the arm that is best overall, and so on. Non-random quantities are exact.

    Args:
        environment: The environment to measure.
        rounds: The horizon. None means the environment's own length.
        policy: The policy that plays, which affects only an adaptive environment.
        runs: The number of runs to average.
        seed: The seed of the first run.

    Returns:
        The quantities, which the functions of `bothworlds.bounds` accept.

    Examples:
        >>> import bothworlds as bw
        >>> sorted(bw.measure(bw.LowerBound(3, 300), 300).gaps.round(3).tolist())
        [0.0, 0.025, 0.025]
    """
    runs, seed = whole_number("runs", runs), resolve_seed(seed)
    recording = Recording(environment, max(SAMPLE_SIZE // runs, MIN_RUN_SAMPLE_SIZE))
    records = []
    for run in range(runs):
        arguments = [policy], recording, rounds, 1, seed + run
        round_count = int(simulate(*arguments, checkpoints=1, workers=1).rounds[-1])
        recording.centre[:] = _fit_centre(recording.sample[:round_count])
        simulate(*arguments, checkpoints=1, workers=1)  # the same run, to evaluate that centre
        variances = environment.get_variances()
        variances = recording.squared_errors / round_count if variances is None else variances
        records.append((recording.mean_totals / round_count, variances, recording.totals.copy()))
    means, variances, totals = map(np.array, zip(*records, strict=True))
    order = means.argsort(axis=1, stable=True)
    ranks = means.mean(axis=0).argsort(stable=True).argsort()
    means, variances = np.take_along_axis(np.array([means, variances]), order[None], 2).mean(axis=1)
    instance = environment.arms, round_count, environment.scale.span, means[ranks], variances[ranks]
    return Measures(*instance, float(round_count * means[0]), *totals.mean(axis=0).tolist())


def _fit_centre(rows: np.ndarray) -> np.ndarray:
    """Minimise the mean of max_i (row_i - c_i)^2 over c, by successively sharper smooth maxima."""

    rows, counts = np.unique(rows, axis=0, return_counts=True)
    columns, weights = np.ascontiguousarray(rows.T), counts / counts.sum()

    def compute_objective(centre: np.ndarray) -> float:
        return ((centre[:, None] - columns) ** 2).max(axis=0) @ weights

    def compute_smoothed(centre: np.ndarray, temperature: float) -> tuple[float, np.ndarray]:
        offsets = centre[:, None] - columns
        squares = offsets**2
        maxima = squares.max(axis=0)
        terms = np.exp(np.maximum((squares - maxima) / temperature, -100))  # no subnormal numbers
        sums = terms.sum(axis=0)
        gradient = 2 * (terms * offsets * (weights / sums)).sum(axis=1)
        return (maxima + temperature * np.log(sums)) @ weights / scale, gradient / scale

    centre = midrange = (rows.min(axis=0) + rows.max(axis=0)) / 2
    if (scale := compute_objective(midrange)) == 0:
        return midrange
    for temperature in (1e-1, 1e-2, 1e-3):
        arguments, options = (temperature * scale,), {"maxiter": MAX_ITERATIONS}
        centre = minimize(compute_smoothed, centre, arguments, "CG", True, options=options).x
    return min(centre, midrange, key=compute_objective)
