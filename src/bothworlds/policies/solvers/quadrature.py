"""The probability that each arm has the largest sample: the integral of its PDF times other CDFs.

The integral runs down from the highest plausible sample, in panels of Gauss-Legendre nodes that are
in SIMD lanes. One set of densities on a panel gives both the integrand and, through the matrix that
integrates their interpolating polynomial, the CDFs. A panel is as long as the narrowest posterior
that reaches it allows, so counts may differ by any factor, and dominated arms cost almost nothing.
These kernels handle one run at a time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from bothworlds.core.columns import Column
from bothworlds.core.compilation import kernel
from bothworlds.core.lanes import FLOAT, register_function
from bothworlds.core.maths import total
from bothworlds.core.primitives import fma, maximum, sum_lanes, where
from bothworlds.core.state import Floats, Scratch, Setting
from bothworlds.policies.base import PolicyState

Kernel = Callable[..., Any]

NODES = 16
TAIL_EXPONENT = 24.0  # a posterior has about e^-24 beyond each end of its range
PANELS_PER_RANGE = 2.9
TOLERANCE = 1e-8
MAX_PANELS = 1_000  # far more than real counts need; a damaged saved state must not hang
MIN_PROBABILITY = 1e-15  # in a log, a probability of 0 would mean that the arm was not eligible
DEPTHS, WEIGHTS, MATRIX = range(3)  # rows of the table


def _build_table() -> np.ndarray:
    """Return nodes and weights on [0, 1], and each Lagrange polynomial's integral to each node."""
    nodes, weights = legendre.leggauss(NODES)
    lagrange = np.linalg.inv(legendre.legvander(nodes, NODES - 1))
    integrals = legendre.legval(nodes, legendre.legint(lagrange, lbnd=-1))
    return np.vstack([nodes + 1, weights, integrals]) / 2


TABLE = _build_table()


def view_as_panels(values: Any) -> Any:
    """View a flat array as rows of `NODES` lanes."""
    return values.reshape(-1, NODES)


register_function(
    view_as_panels,
    lambda values: (Column(FLOAT, NODES), values),
    lambda context, builder, call, values: values,
    Column,
)


class QuadratureState(PolicyState):
    lower: Scratch  # the ends of each posterior's range
    upper: Scratch
    above: Scratch  # each posterior's mass above the panel
    inside: Scratch  # and in it
    won: Scratch  # the probability that the arm has the largest sample, in the panel
    panels_per_range: Setting  # the minimum number of panels across a posterior's range
    table: Floats
    at_nodes: Floats  # a row for each arm: its density, and later that over its CDF

    def allocate(self) -> None:
        self.table, self.at_nodes = TABLE, np.empty(self.arms * NODES)
        self.panels_per_range = PANELS_PER_RANGE


def make_argmax_integrator(*, bound: Kernel, centre: Kernel, densities: Kernel) -> Kernel:
    """Build a `distribute` kernel for a family of posteriors.

    `bound(state)` fills `lower` and `upper`. `centre(state, leader)` returns a point within that
    arm's range, from which positions are measured so that narrow posteriors lose no digits.
    `densities(state, origin, offsets, bottom)` fills `at_nodes`, at origin + offsets, for the arms
    whose `upper` exceeds `bottom`.
    """

    @kernel
    def distribute(state: Any) -> None:
        bound(state)
        p, leader, top = state.distribution, 0, state.upper[0]
        for arm in range(state.arms):
            p[arm], state.above[arm] = MIN_PROBABILITY, 0.0
            top = max(top, state.upper[arm])
            if state.lower[arm] > state.lower[leader]:
                leader = arm
        origin, end = centre(state, leader), state.lower[leader]
        remaining, max_length, tolerance = 1.0, top - end, TOLERANCE
        for _ in range(MAX_PANELS):
            if top <= end or remaining <= TOLERANCE:
                break
            bottom = _find_panel_bottom(state, top, max(top - max_length, end))
            length = top - bottom
            offsets = (top - origin) - length * view_as_panels(state.table)[DEPTHS]
            densities(state, origin, offsets, bottom)
            won, below, fraction = _integrate_panel(state, length, bottom)
            # The maximum of many samples is narrower than each posterior, so mass can be missed.
            if abs(won - (remaining - below)) > tolerance:
                max_length, tolerance = length * min(fraction, 0.5), 1.5 * tolerance
                continue
            for arm in range(state.arms):
                if state.upper[arm] > bottom:
                    p[arm] += state.won[arm]
                    state.above[arm] += state.inside[arm]
            top, remaining, max_length = bottom, below, 2.0 * max_length
        scale = 1.0 / total(p)
        for arm in range(state.arms):
            p[arm] *= scale

    return distribute


@kernel
def _find_panel_bottom(state: Any, top: float, bottom: float) -> float:
    """Return a lower end that excludes every posterior too narrow for the panel."""
    for arm in range(state.arms):
        step = (state.upper[arm] - state.lower[arm]) * (1 / state.panels_per_range)
        bottom = max(bottom, min(top - step, state.upper[arm]))
    return bottom


@kernel
def _integrate_panel(state: Any, length: float, bottom: float) -> tuple[float, float, float]:
    """Fill `inside` and `won`.

    Returns the probabilities that the largest sample is in the panel and below it, and the
    approximate fraction of the panel that has non-negligible probability.
    """
    table, rows = view_as_panels(state.table), view_as_panels(state.at_nodes)
    weights = length * table[WEIGHTS]
    all_below, below = 1.0, 1.0
    for arm in range(state.arms):
        if state.upper[arm] > bottom:
            even = odd = 0.0
            for node in range(0, NODES, 2):
                even = fma(state.at_nodes[arm * NODES + node], table[MATRIX + node], even)
                odd = fma(state.at_nodes[arm * NODES + node + 1], table[MATRIX + node + 1], odd)
            mass_below, masses = 1.0 - state.above[arm], weights * rows[arm]
            cdf = maximum(fma(-length, even + odd, mass_below), 1e-30)
            state.inside[arm], rows[arm] = sum_lanes(masses), masses / cdf
            all_below = maximum(all_below * cdf, 1e-100)  # subnormal numbers are slow
            below = max(below * (mass_below - state.inside[arm]), 1e-100)
    won = 0.0
    for arm in range(state.arms):
        if state.upper[arm] > bottom:
            state.won[arm] = sum_lanes(rows[arm] * all_below)
            won += state.won[arm]
    return won, below, 0.02 + sum_lanes(where(all_below > TOLERANCE, table[WEIGHTS], 0.0))
