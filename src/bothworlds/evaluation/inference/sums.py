"""The sufficient statistics of an experiment. Their size does not depend on the number of rows."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

# The last axis of an array of sums, with w = 1 / propensity and y = outcome - origin.
PLAYS, Y, YY, W, WY, WW, WWY, WWYY, ELIGIBLE_ROWS, EXPECTED_PLAYS = range(10)
# The sums of 1/p and 1/p² over an arm's eligible rows, played or not; estimated if p is unknown.
EXPECTED_WW, EXPECTED_WWW = 10, 11
SUM_COUNT = 12
MAX_OVERLAP_CELLS = 200**2


def divide_or_zero(numerator: Any, denominator: Any) -> np.ndarray:
    """Return the quotient, or 0 where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


class Moments(NamedTuple):
    """Arrays with one entry per arm. `variance` is that of the weighted `mean`."""

    plays: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    effective_size: np.ndarray
    observed_mean: np.ndarray
    observed_variance: np.ndarray


@dataclass
class Sums:
    """Sums per arm, and per pair of arms that were not always eligible together.

    Attributes:
        arms: The arm names, in the order of the first axis of each array.
        totals: Arms x `SUM_COUNT`, over all rows.
        overlaps: For each arm index that was ineligible in some row, `totals` over only the rows
            in which it was eligible. None once that would exceed `MAX_OVERLAP_CELLS`.
        bounds: The range of possible outcomes, if it is known.
        origin: The value that is subtracted from each outcome, to avoid cancellation.
        minimum: The lowest outcome so far.
        maximum: The highest outcome so far.
        nonzero_count: The number of outcomes other than 0.
        is_binary: Whether every outcome so far is 0 or 1.
        has_distribution: Whether every row came with the propensities of all arms.
        slate: The maximum number of rows in one decision.
        losses: Whether lower outcomes are better.
    """

    arms: list[str] = field(default_factory=list)
    totals: np.ndarray = field(default_factory=lambda: np.zeros((0, SUM_COUNT)))
    overlaps: dict[int, np.ndarray] | None = field(default_factory=dict)
    bounds: tuple[float, float] | None = None
    origin: float = 0.0
    minimum: float = 0.0
    maximum: float = 0.0
    nonzero_count: int = 0
    is_binary: bool = True
    has_distribution: bool = True
    slate: int = 1
    losses: bool = False

    @property
    def row_count(self) -> int:
        return int(self.totals[:, PLAYS].sum())

    @property
    def outcome_range(self) -> tuple[float, float] | None:
        """The bounds, widened to cover the outcomes, or None if outcomes are unbounded."""
        if self.bounds is None:
            return (0.0, 1.0) if self.is_binary and self.nonzero_count else None
        if not self.row_count:
            return self.bounds
        return min(self.bounds[0], self.minimum), max(self.bounds[1], self.maximum)

    @property
    def is_proportion(self) -> bool:
        """Whether means are conversion rates."""
        return self.is_binary and self.outcome_range == (0, 1)

    def select_pairs(self, arms: Any, references: Any) -> np.ndarray:
        """Return 2 x pairs x `SUM_COUNT`: both arms' sums over the rows where both were eligible.

        Args:
            arms: The index of the first arm of each pair.
            references: The index of the second arm of each pair.
        """
        own = np.stack(np.broadcast_arrays(arms, references))
        pairs = self.totals[own] * (self.overlaps is not None)
        for other, overlap in (self.overlaps or {}).items():
            is_restricted = own[::-1] == other
            pairs[is_restricted] = overlap[own[is_restricted]]
        return pairs

    def compute_moments(self, sums: np.ndarray) -> Moments:
        """Return the moments of `totals`, or of an array from `select_pairs`."""
        plays, y, yy, w, wy, ww, wwy, wwyy, *_ = np.moveaxis(sums, -1, 0)
        mean, observed_mean = divide_or_zero(wy, w), divide_or_zero(y, plays)
        return Moments(
            plays,
            self._restore_origin(mean),
            divide_or_zero(np.maximum(wwyy - 2 * mean * wwy + mean**2 * ww, 0), w**2) * self.slate,
            divide_or_zero(w**2, ww * self.slate),
            self._restore_origin(observed_mean),
            np.maximum(divide_or_zero(yy, plays) - observed_mean**2, 0),
        )

    def _restore_origin(self, shifted_mean: np.ndarray) -> np.ndarray:
        mean = (shifted_mean + self.origin).clip(self.minimum, self.maximum)
        # A rounding residue in a control mean of 0 would give an enormous relative lift.
        return np.where(np.abs(mean) > 1e-12 * abs(self.origin), mean, 0.0)


def detect_varying_propensity(sums: np.ndarray) -> np.ndarray:
    """Return, for each arm, whether its logged propensities differ beyond rounding."""
    return sums[..., PLAYS] * sums[..., WW] > (1 + 1e-4) * sums[..., W] ** 2
