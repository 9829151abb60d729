"""The validated results of reading a table."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import polars as pl

type Shape = Literal["log", "visitors", "events", "counts", "means", "outcomes"]

_ROW_FIELDS = (
    "played",
    "outcomes",
    "probabilities",
    "eligible_set_of_row",
    "target_probabilities",
    "weights",
    "unit_of_row",
    "record_of_row",
    "covariate",
    "segment_of_row",
)


@dataclass(frozen=True, kw_only=True)
class Log:
    """One experiment with a row per decision or visitor. `played` holds indices into `arms`."""

    arms: list[str]
    played: np.ndarray
    outcomes: np.ndarray
    outcome_name: str
    losses: bool  # lower outcomes are better
    bounds: tuple[float, float]
    has_known_bounds: bool  # False if `bounds` is only the observed range
    probabilities: np.ndarray  # the logged propensities, or else the allocation of each row's arm
    allocation: np.ndarray | None = None  # per arm; None if propensities were logged
    is_allocation_stated: bool = False
    distribution: list[np.ndarray] | None = None  # per arm, its probability in each row
    eligible_sets: list[list[int]] = field(default_factory=list)
    eligible_set_of_row: np.ndarray | None = None
    removed_arms: list[str] = field(default_factory=list)
    target_probabilities: np.ndarray | None = None
    slate_size: int = 1  # the maximum number of rows of one decision
    weights: np.ndarray | None = None  # 1 / (1 - pdrop) in a subsampled log
    unit_name: str | None = None
    unit_of_row: np.ndarray | None = None  # visitor codes; None if no visitor repeats
    record_name: str | None = None
    record_of_row: np.ndarray | None = None  # event or decision codes; None if none repeats
    covariate: np.ndarray | None = None  # NaN where it is missing
    context: pl.DataFrame | None = None
    segment_names: list[str] = field(default_factory=list)
    segment_of_row: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> Self:
        """Return the log with only the rows selected by indices, a boolean mask or a slice."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        columns = {
            name: values[rows]
            for name in _ROW_FIELDS
            if (values := getattr(self, name)) is not None
        }
        return replace(
            self,
            distribution=self.distribution and [column[rows] for column in self.distribution],
            context=None if self.context is None else self.context[rows],
            **columns,
        )

    def split_segments(self) -> dict[str, Self]:
        """Return a log for each segment of `by=` that has rows."""
        if self.segment_of_row is None:
            return {}
        unsegmented = replace(self, segment_names=[], segment_of_row=None)
        return {
            self.segment_names[code]: unsegmented.take(rows)
            for code, rows in group_rows(self.segment_of_row).items()
        }

    def select_arms(self, names: list[str]) -> Self:
        """Drop the other arms and their rows, and renormalise a fixed split."""
        return self.take_arms(_find_arms(self.arms, names))

    def take_arms(self, indices: list[int]) -> Self:
        """Return the log with only the arms at these indices, as `select_arms` does."""
        new_index = np.full(len(self.arms), -1, np.int32)
        new_index[indices] = np.arange(len(indices))
        is_selected = new_index[self.played] >= 0
        log = self if is_selected.all() else self.take(is_selected)
        log = replace(
            log,
            arms=[self.arms[index] for index in indices],
            played=new_index[log.played],
            distribution=log.distribution and [log.distribution[index] for index in indices],
            eligible_sets=[
                sorted(int(index) for index in new_index[members] if index >= 0)
                for members in log.eligible_sets
            ],
        )
        if self.allocation is None:
            return log
        return log.apply_allocation(self.allocation[indices], self.is_allocation_stated)

    def apply_allocation(self, weights: np.ndarray, is_stated: bool) -> Self:
        """Return the log as a fixed split in proportion to `weights`, which has one per arm."""
        allocation = weights / weights.sum()
        if np.ptp(allocation):
            probabilities = allocation[self.played]
        else:
            probabilities = np.broadcast_to(allocation[0], self.played.shape)
        return replace(
            self, allocation=allocation, is_allocation_stated=is_stated, probabilities=probabilities
        )


@dataclass(frozen=True, kw_only=True)
class Aggregates:
    """One experiment as a count, mean and sample variance per arm.

    Strata are the days or segments that were summed. Their arrays are strata x arms, in the order
    of the file, with a count of 0 where an arm is absent.
    """

    arms: list[str]
    counts: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    successes: np.ndarray | None  # None unless outcomes are 0 or 1
    outcome_name: str
    losses: bool
    allocation: np.ndarray
    is_allocation_stated: bool = False
    stratum_name: str | None = None
    stratum_counts: np.ndarray | None = None
    stratum_means: np.ndarray | None = None
    stratum_variances: np.ndarray | None = None
    segments: dict[str, Aggregates] = field(default_factory=dict)

    def split_segments(self) -> dict[str, Aggregates]:
        """Return the aggregates of each segment of `by=`."""
        return self.segments

    def select_arms(self, names: list[str]) -> Self:
        """Drop the other arms, and renormalise the allocation."""
        indices = _find_arms(self.arms, names)
        arrays: dict[str, Any] = {
            name: values[..., indices]
            for name, values in vars(self).items()
            if isinstance(values, np.ndarray)
        }
        arrays["allocation"] = arrays["allocation"] / arrays["allocation"].sum()
        segments: dict[str, Aggregates] = {
            name: segment.select_arms(names)
            for name, segment in self.segments.items()
            if not set(names).isdisjoint(segment.arms)
        }
        return replace(self, arms=[self.arms[i] for i in indices], segments=segments, **arrays)


@dataclass(frozen=True)
class OutcomeTable:
    """The outcome of every arm in every round, as rounds x arms in the file's units."""

    arms: list[str]
    values: np.ndarray


@dataclass(frozen=True)
class Dataset:
    """A table's experiments by name. The name is "" if the table has only one."""

    name: str
    shape: Shape
    description: str  # one line that says which columns were used
    notes: list[str]
    experiments: dict[str, Log] | dict[str, Aggregates] | dict[str, OutcomeTable]


def group_rows(codes: np.ndarray) -> dict[int, np.ndarray]:
    """Return the row indices of each code that occurs, in order of code."""
    sizes = np.bincount(codes)
    groups = np.split(np.argsort(codes, kind="stable"), sizes.cumsum()[:-1])
    return {code: rows for code, rows in enumerate(groups) if len(rows)}


def _find_arms(arms: list[str], names: list[str]) -> list[int]:
    """Return the indices of those of `names` that are arms."""
    index_of = {arm: index for index, arm in enumerate(arms)}
    if indices := [index_of[name] for name in dict.fromkeys(names) if name in index_of]:
        return indices
    raise ValueError(f"none of the arms {names!r:.200} is in the data, which has {arms!r:.200}")
