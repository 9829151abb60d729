"""`ArmTally`: accumulates sufficient statistics, saves them and reports on them."""

import copy
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bothworlds.core.scale import Scale
from bothworlds.core.text import format_names
from bothworlds.core.validation import number_in, whole_number
from bothworlds.evaluation.accumulation import add_rows, merge_batch, register_arms, update_range
from bothworlds.evaluation.inference.checks import Check, check_sample_ratio
from bothworlds.evaluation.inference.lifts import find_control
from bothworlds.evaluation.inference.report import ArmReport, build_report
from bothworlds.evaluation.inference.sums import (
    Sums,
)
from bothworlds.evaluation.inference.verdict import AnalysisOptions
from bothworlds.evaluation.serialization import deserialize_sums, serialize_sums

MAX_OUTCOME = 1e50


class ArmTally:
    """Sufficient statistics of one outcome, added in batches of any size and order.

    Args:
        bounds: The range of possible outcomes, or None if it is unknown. Outcomes beyond it are
            kept, and widen it.
        slate: The maximum number of rows in one decision.
        losses: Whether lower outcomes are better.

    Raises:
        ValueError: If `bounds` or `slate` is invalid.

    Examples:
        >>> tally = ArmTally()
        >>> tally.add_aggregates(["old", "new"], counts=[5000, 5000], means=[0.10, 0.13])
        >>> tally.report().verdict.winner
        'new'
    """

    def __init__(
        self, bounds: tuple[float, float] | None = (0, 1), slate: int = 1, *, losses: bool = False
    ) -> None:
        if bounds is not None:
            scale = Scale.from_bounds(bounds)
            bounds = scale.low, scale.high
        self.sums = Sums(bounds=bounds, slate=whole_number("slate", slate), losses=losses)

    @property
    def arms(self) -> list[str]:
        """The names of all arms so far."""
        return self.sums.arms

    @property
    def rows(self) -> int:
        """The number of rows so far."""
        return self.sums.row_count

    def add(
        self,
        arms: Sequence[str],
        played: ArrayLike,
        probabilities: ArrayLike,
        outcomes: ArrayLike,
        distribution: ArrayLike | None = None,
    ) -> None:
        """Add a batch of rows.

        Args:
            arms: The batch's arms. Arms of other batches count as ineligible in this one.
            played: Each row's index into `arms`.
            probabilities: Each row's propensity.
            outcomes: Each row's outcome.
            distribution: The propensities of all `arms`, as one row for each row or one for all.
                An arm with propensity 0 is ineligible.

        Raises:
            ValueError: If the arguments are inconsistent or out of range. Nothing is added.

        Examples:
            >>> tally = ArmTally()
            >>> tally.add(["a", "b"], [0, 1, 1], [0.5] * 3, [1, 0, 1], distribution=[0.5, 0.5])
            >>> tally.rows
            3
        """
        played = np.asarray(played)
        probabilities, outcomes = np.asarray(probabilities, float), np.asarray(outcomes, float)
        if not played.shape == probabilities.shape == outcomes.shape == (played.size,):
            raise ValueError("played, probabilities and outcomes must have one entry for each row")
        if len(set(arms)) < len(arms):
            raise ValueError(f"arms must be distinct, not {format_names(arms)}")
        if played.size and not (
            played.dtype.kind in "iu" and 0 <= played.min() <= played.max() < len(arms)
        ):
            raise ValueError(f"played must hold indices into the {len(arms)} arms")
        if not ((probabilities > 0) & (probabilities <= 1)).all():
            raise ValueError("probabilities must be above 0 and at most 1")
        if not (np.abs(outcomes) <= MAX_OUTCOME).all():
            raise ValueError(f"outcomes must be finite, and at most {MAX_OUTCOME:g} in magnitude")
        if distribution is not None:
            distribution = _validate_distribution(distribution, played, len(arms))
        add_rows(self.sums, arms, played, probabilities, outcomes, distribution)

    def add_aggregates(
        self,
        arms: Sequence[str],
        counts: ArrayLike,
        means: ArrayLike,
        variances: ArrayLike | None = None,
    ) -> None:
        """Add one stratum of a fixed split, given as a count, mean and variance per arm.

        Each arm's propensity is taken as its fraction of the stratum.

        Args:
            arms: The arms' names.
            counts: Each arm's number of rows. An arm with none is ineligible in this stratum.
            means: Each arm's mean outcome.
            variances: Each arm's sample variance, or None if the outcomes are 0 or 1.

        Raises:
            ValueError: If the arguments are inconsistent or out of range. Nothing is added.

        Examples:
            >>> tally = ArmTally(bounds=None)
            >>> tally.add_aggregates(["a", "b"], [900, 900], [20.0, 21.5], [64.0, 70.0])
            >>> tally.report().lifts["b"].difference
            1.5
        """
        counts, means = np.asarray(counts, float), np.asarray(means, float)
        if variances is None:
            squares = counts * means * (1 - means)
        else:
            squares = np.maximum(counts - 1, 0) * np.asarray(variances, float)
        if not counts.shape == means.shape == squares.shape == (len(set(arms)),) == (len(arms),):
            raise ValueError(
                "counts, means and variances must have one entry for each distinct arm"
            )
        present = counts > 0
        counts, means, squares = counts[present], means[present], squares[present]
        if not ((squares >= 0) & (np.abs(means) + np.sqrt(np.abs(squares)) <= MAX_OUTCOME)).all():
            raise ValueError("means must be finite (in [0, 1] without variances), variances >= 0")
        sums, indices = self.sums, register_arms(self.sums, arms)[present]
        if not counts.size:
            return
        # Rounded variances of conversions still match the binomial variance within 1%.
        is_binary = bool(np.allclose(squares, counts * means * (1 - means), rtol=0.01, atol=0))
        # The range is unknown; one that is wide and symmetric gives the normal likelihood.
        radius = 5 * (np.sqrt(squares / counts).max() + np.ptp(means))
        low, high = (0.0, 1.0) if is_binary else (means.min() - radius, means.max() + radius)
        if not sums.row_count and not is_binary:
            sums.origin = float(means[0])
        update_range(
            sums, low, high, round(counts @ means if is_binary else counts.sum()), is_binary
        )
        weight, shifted = counts.sum() / counts, means - sums.origin
        total, squared = counts * shifted, squares + counts * shifted**2
        batch = np.zeros_like(sums.totals)
        batch[indices] = np.column_stack([
            *(counts, total, squared, weight * counts, weight * total),
            *(weight**2 * counts, weight**2 * total, weight**2 * squared, weight * counts, counts),
            *(weight**2 * counts, weight**3 * counts),
        ])  # fmt: skip
        merge_batch(sums, batch, np.isin(np.arange(len(batch)), indices), {})

    def report(
        self,
        among: Sequence[str] | None = None,
        *,
        level: float = 0.95,
        control: str | None = None,
        fixed_horizon: bool = False,
        comparisons: int = 1,
        allocation: Mapping[str, float] | None = None,
        dropped: Mapping[str, float] | None = None,
        blocked: Mapping[str, str] | None = None,
        checks: Sequence[Check] | None = None,
        forecast: bool = True,
    ) -> ArmReport:
        """Compute each arm's mean, its lift over the control, and the verdict.

        Args:
            among: The arms that may win; by default all. The others count as removed: they are
                reported after these, and stay in the multiplicity correction.
            level: The confidence level.
            control: The control; by default an arm with a name such as "control", or the first.
            fixed_horizon: Use classical intervals and p-values, which allow only one look.
            comparisons: The number of reports, such as segments, that share the error rate.
            allocation: Each arm's present propensity, for the forecast of remaining visitors.
            dropped: For each arm, the sum of outcome / propensity over rewards that were not
                recorded. A winner must also win with them.
            blocked: Arms that must not win, each with a reason such as "it harms 'latency'".
            checks: Data checks to use instead of the default one, for sample ratio mismatch.
            forecast: Whether to forecast the remaining visitors of an undecided test.

        Returns:
            The report.

        Raises:
            ValueError: If `level` or `comparisons` is out of range, or `control` is not an arm.

        Examples:
            >>> tally = ArmTally()
            >>> tally.add_aggregates(["a", "b"], [4000, 4000], [0.10, 0.12])
            >>> round(tally.report(control="a").lifts["b"].relative, 2)
            0.2
        """
        sums = copy.copy(self.sums)  # arms that only `among` names must not join this tally
        candidates = register_arms(sums, sums.arms if among is None else [*dict.fromkeys(among)])
        if control is None and sums.arms:
            control = find_control([*(among or ()), *sums.arms])
        elif control is not None and control not in sums.arms:
            raise ValueError(
                f"control {control!r} is not one of the arms {format_names(sums.arms)}"
            )
        options = AnalysisOptions(
            candidates.tolist(),
            None if control is None else sums.arms.index(control),
            number_in("level", level, 0.5, 1, ends="[)"),
            bool(fixed_horizon),
            whole_number("comparisons", comparisons),
            allocation,
            dropped or {},
            blocked or {},
            forecast,
        )
        if checks is None:
            checks = [check_sample_ratio(sums)] if sums.row_count else []
        return build_report(sums, options, checks)

    def to_dict(self) -> dict[str, Any]:
        """Return the state as JSON data.

        Returns:
            A dictionary whose size does not depend on the number of rows.

        Examples:
            >>> ArmTally().to_dict()["version"]
            2
        """
        return serialize_sums(self.sums)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """Restore a tally. Version 1 has no eligibility, so all its arms count as always eligible.

        Args:
            saved: The result of `to_dict`.

        Returns:
            The tally.

        Raises:
            ValueError: If `saved` is damaged or has an unknown version.

        Examples:
            >>> ArmTally.from_dict(ArmTally(slate=2).to_dict()).rows
            0
        """
        try:
            tally = cls(saved["bounds"], saved["slate"], losses=saved["losses"])
            tally.sums = deserialize_sums(saved, tally.sums)
        except (KeyError, TypeError, ValueError, zlib.error) as error:
            raise ValueError(f"cannot load this tally: {error}") from None
        return tally


def _validate_distribution(distribution: ArrayLike, played: np.ndarray, arms: int) -> np.ndarray:
    matrix = np.atleast_2d(np.asarray(distribution, float))
    if matrix.shape not in ((1, arms), (len(played), arms)):
        raise ValueError(f"distribution must have 1 or {len(played)} rows of {arms} columns")
    own = np.broadcast_to(matrix, (len(played), arms))[np.arange(len(played)), played.astype(int)]
    if not (((matrix >= 0) & (matrix <= 1 + 1e-9)).all() and own.all()):
        raise ValueError("distribution must hold probabilities, above 0 for the arm played")
    return matrix
