"""Consecutive decisions as arrays, for learning, analysis and export."""

from functools import cached_property
from typing import Any

import numpy as np
from pydantic_core import from_json

from bothworlds.experiments.configuration import Configuration
from bothworlds.experiments.requests import PRIMARY_METRIC
from bothworlds.experiments.storage.transaction import Transaction

# One transaction reads at most this many decisions or propensities, so that others can run.
MAX_DECISIONS = 20_000
MAX_CELLS = 2_000_000


def get_max_length(configuration: Configuration) -> int:
    cell_count = len(configuration.all_arms) * configuration.settings.slate
    return max(1, min(MAX_DECISIONS, MAX_CELLS // cell_count))


class DecisionRange:
    """Decisions `start` to `stop` - 1 in order, with one row for each position of each slate."""

    def __init__(self, transaction: Transaction, start: int, stop: int) -> None:
        self.start, self.stop, self.configuration = start, stop, transaction.configuration
        self.slate = slate = self.configuration.settings.slate
        self._columns = columns = transaction.read_decisions(start, stop)
        self._first_number = transaction.first_number + start
        self._order = np.argsort(columns.numbers).repeat(slate)
        self.positions = np.arange(len(self._order)) % slate
        self.indices = np.arange(start, stop).repeat(slate)
        self.numbers = transaction.first_number + self.indices
        self.times = np.array(columns.times, np.int64)[self._order]
        self.distribution_numbers = np.array(columns.distributions, np.int64)[self._order]
        drawn = np.array(columns.drawn, float).reshape(-1, 2 * slate)
        self.arm_indices = drawn[self._order, self.positions].astype(np.int64)
        self.inclusion_probabilities = drawn[self._order, self.positions + slate]
        self.propensities = self.inclusion_probabilities / slate

        numbers, self._distribution_indices = np.unique(
            self.distribution_numbers, return_inverse=True
        )
        transaction.load_distributions(numbers.tolist())
        self._distributions = [transaction.distributions[number] for number in numbers.tolist()]
        self._totals = _parse_values(columns.totals)
        self.rewards = self._expand_values(_parse_values(columns.rewards))

    def _expand_values(self, values: dict[int, Any]) -> np.ndarray:
        """Convert {decision number: a value per position} to a column with NaN for none."""
        matrix = np.full((self.stop - self.start, self.slate), np.nan)
        if values:
            matrix[np.array(list(values)) - self._first_number] = list(values.values())
        return matrix.ravel()

    def _expand_sparse_column(self, column: dict[int, Any]) -> list[Any]:
        return (
            list(map(column.get, self.numbers.tolist())) if column else [None] * len(self.numbers)
        )

    def get_event_totals(self, metric: str) -> np.ndarray:
        """Return each row's sum of events, or NaN if it has none."""
        return self._expand_values(
            {number: totals[metric] for number, totals in self._totals.items() if metric in totals}
        )

    @cached_property
    def is_defaulted(self) -> np.ndarray:
        return np.isnan(self.rewards) & np.isnan(self.get_event_totals(PRIMARY_METRIC))

    def compute_outcomes(self, metric: str = PRIMARY_METRIC) -> np.ndarray:
        """Return a metric's values. Rewards are clipped to the bounds, but events are not."""
        totals, settings = np.nan_to_num(self.get_event_totals(metric)), self.configuration.settings
        if metric != PRIMARY_METRIC:
            return np.where(self.indices >= self.configuration.metrics[metric], totals, np.nan)
        rewards = np.nan_to_num(self.rewards.clip(*settings.bounds))
        return np.where(self.is_defaulted, settings.default_reward, rewards + totals)

    @cached_property
    def distribution_matrix(self) -> np.ndarray:
        """Each row's propensities of all arms, with 0 for the ineligible ones."""
        distinct = np.zeros((len(self._distributions), len(self.configuration.all_arms)))
        for row, distribution in zip(distinct, self._distributions, strict=True):
            row[: len(distribution.probabilities)] = distribution.probabilities
        matrix = (distinct / self.slate)[self._distribution_indices]
        matrix[np.arange(len(matrix)), self.arm_indices] = self.propensities
        return matrix

    def get_distribution_attribute(self, name: str) -> np.ndarray:
        values = [getattr(distribution, name) for distribution in self._distributions]
        return np.array(values)[self._distribution_indices]

    @property
    def ids(self) -> list[str]:
        return [self._columns.ids[index] for index in self._order.tolist()]

    @property
    def keys(self) -> list[str | None]:
        return self._expand_sparse_column(self._columns.keys)

    @property
    def context_texts(self) -> list[str | None]:
        return self._expand_sparse_column(self._columns.contexts)

    @property
    def contexts(self) -> list[dict[str, Any] | None]:
        return self._expand_sparse_column(_parse_values(self._columns.contexts))

    @property
    def is_holdout(self) -> np.ndarray:
        return np.isin(self.numbers, list(self._columns.holdouts))


def _parse_values(column: dict[int, str]) -> dict[int, Any]:
    return dict(zip(column, from_json(f"[{','.join(column.values())}]"), strict=True))
