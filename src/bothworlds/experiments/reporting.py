"""The methods of `Experiment` that read its results, policy and log."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from bothworlds.bandit import Bandit
from bothworlds.experiments.handle import ExperimentHandle
from bothworlds.experiments.operations.summary import build_summary, get_next_probabilities
from bothworlds.experiments.requests import (
    validate_mask,
)
from bothworlds.policies.contextual import validate_context
from bothworlds.schemas import Arm

if TYPE_CHECKING:
    import polars as pl


class ReportingMethods(ExperimentHandle):
    def summary(self) -> dict[str, Any]:
        """Describe the settings, counts, lifts, guardrails, segments, verdict and history.

        Returns:
            JSON data. The manual's reference page on the store lists the fields.

        Examples:
            >>> from bothworlds import Experiment
            >>> hero = Experiment.create(":memory:", "hero", ["a", "b"], window=9, default_reward=0)
            >>> hero.summary()["winner"], list(hero.summary()["lifts"])
            (None, ['b'])
        """
        self._process_backlog()
        with self.repository.begin_read() as transaction:
            return build_summary(transaction)

    def probabilities(
        self, among: Iterable[Arm] | None = None, *, context: Mapping[str, Any] | None = None
    ) -> dict[Arm, float]:
        """Return the distribution of the next decision.

        Args:
            among: The eligible arms.
            context: Features of the visitor, for a contextual policy.

        Returns:
            Each arm's probability of being in the decision.

        Examples:
            >>> from bothworlds import Experiment
            >>> hero = Experiment.create(":memory:", "hero", ["a", "b"], window=9, default_reward=0)
            >>> hero.probabilities(among=["a"])
            {'a': 1.0, 'b': 0.0}
        """
        mask, features = validate_mask(among), context and validate_context(context)
        self._process_backlog()
        with self.repository.begin_read() as transaction:
            return get_next_probabilities(transaction, mask, features)

    def bandit(self) -> Bandit:
        """Copy the learner.

        Returns:
            A bandit whose changes do not affect the experiment.

        Examples:
            >>> from bothworlds import Experiment
            >>> Experiment.create(":memory:", "hero", 2, window=60, default_reward=0).bandit().arms
            (0, 1)
        """
        self._process_backlog()
        with self.repository.begin_read() as transaction:
            return transaction.bandit

    def log(self) -> pl.DataFrame:
        """Read the settled decisions. Pending ones are omitted, as they lack their defaults.

        Returns:
            A row for each decision, or each position of a slate, as `evaluate` reads it.

        Examples:
            >>> from bothworlds import Experiment
            >>> hero = Experiment.create(":memory:", "hero", 2, window=60, default_reward=0)
            >>> hero.log().columns[:5]
            ['id', 'time', 'arm', 'probability', 'reward']
        """
        import polars as pl

        return pl.concat(self._iterate_frames())

    def export(self, path: str | os.PathLike[str]) -> int:
        """Write `log()` to a file, without holding it in memory.

        Args:
            path: A .csv or .parquet file, which is replaced only when the export is complete.

        Returns:
            The number of rows.

        Examples:
            >>> from bothworlds import Experiment
            >>> hero = Experiment.create(":memory:", "hero", 2, window=60, default_reward=0)
            >>> hero.export("log.csv")
            0
        """
        from bothworlds.experiments.operations.export import write_log

        return write_log(self._iterate_frames(), path)

    def iterate_csv_chunks(self) -> Iterator[bytes]:
        """Stream `log()` as CSV.

        Returns:
            Chunks of UTF-8, of which the first has the header.

        Examples:
            >>> from bothworlds import Experiment
            >>> hero = Experiment.create(":memory:", "hero", 2, window=60, default_reward=0)
            >>> next(hero.iterate_csv_chunks())[:11]
            b'id,time,arm'
        """
        from bothworlds.experiments.operations.export import generate_csv_chunks

        return generate_csv_chunks(self._iterate_frames())

    def _iterate_frames(self) -> Iterator[pl.DataFrame]:
        from bothworlds.experiments.operations.export import LogExporter

        self._process_backlog()
        yield from LogExporter(self.repository).iterate_frames()
