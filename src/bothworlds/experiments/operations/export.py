"""The log of settled decisions, in the format that `bothworlds evaluate` reads."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import from_json

from bothworlds.core.text import escape_spreadsheet_cell
from bothworlds.experiments.errors import UnknownExperiment
from bothworlds.experiments.operations.analysis import Analysis, format_level
from bothworlds.experiments.operations.decision_range import DecisionRange, get_max_length
from bothworlds.experiments.requests import PRIMARY_METRIC
from bothworlds.experiments.storage.repository import Repository
from bothworlds.experiments.storage.transaction import Transaction

MAX_CONTEXT_COLUMNS = 2_000  # with more features, each context is exported as JSON in one column


class LogExporter:
    """Reads the decisions that are settled now, in short transactions that block no writer."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        with repository.begin_read() as transaction:
            row, self._configuration = transaction.row, transaction.configuration
            self._identity, self._start, self._stop = (
                (row.id, row.created_at),
                row.expired,
                row.settled,
            )
            analysis = Analysis.read_document(transaction)
            analysis.add_backlog(transaction)
        self._bounds = analysis.metrics[PRIMARY_METRIC].sums.outcome_range
        self._has_keys = self._has_holdout = False
        self._feature_types: dict[str, set[type]] = defaultdict(set)
        for key_count, holdout_count, contexts in self._read_ranges(
            Transaction.read_optional_columns
        ):
            self._has_keys |= key_count > 0
            self._has_holdout |= holdout_count > 0
            for context in set(contexts) if len(self._feature_types) <= MAX_CONTEXT_COLUMNS else ():
                for feature, value in from_json(context).items():
                    is_huge = isinstance(value, int) and abs(value) >= 2**63
                    self._feature_types[feature].add(float if is_huge else type(value))

    def _read_ranges[Chunk](
        self, read: Callable[[Transaction, int, int], Chunk]
    ) -> Iterator[Chunk]:
        step = get_max_length(self._configuration)
        for start in range(self._start, max(self._stop, self._start + 1), step):
            with self._repository.begin_read() as transaction:
                row, stop = transaction.row, min(start + step, self._stop)
                if (row.id, row.created_at) != self._identity:
                    raise UnknownExperiment(f"{row.name!r} was replaced during the export")
                chunk = read(transaction, min(max(start, row.expired), stop), stop)
            yield chunk

    def iterate_frames(self) -> Iterator[pl.DataFrame]:
        """Yield the log in order, as at least one frame."""
        return map(self._build_frame, self._read_ranges(DecisionRange))

    def _build_frame(self, decisions: DecisionRange) -> pl.DataFrame:
        configuration, row_count = self._configuration, len(decisions.times)
        arms = pl.Series(configuration.arm_names).gather(decisions.arm_indices)
        times = decisions.times - decisions.get_distribution_attribute("clock_offset")
        columns: dict[str, Any] = {
            "id": pl.Series(decisions.ids, dtype=pl.String),
            "time": pl.Series(times.astype(np.int64)).cast(pl.Datetime("us", "UTC")),
            "arm": arms,
            "probability": decisions.propensities,
            "reward": decisions.compute_outcomes(),
        }
        if decisions.slate > 1:
            columns["position"] = decisions.positions + 1
            columns["inclusion_probability"] = decisions.inclusion_probabilities
        columns["reward_low"], columns["reward_high"] = np.full((row_count, 2), self._bounds).T
        for arm, values in zip(
            configuration.arm_names, decisions.distribution_matrix.T, strict=False
        ):
            columns[f"p:{arm}"] = values
        if len(configuration.active_arms) < len(configuration.all_arms):
            columns["removed"] = ~arms.is_in(list(configuration.active_arms))
        if self._has_keys:
            columns["key"] = pl.Series(decisions.keys, dtype=pl.String)
        if self._has_holdout:
            columns["holdout"] = decisions.is_holdout
        for metric in configuration.metrics:
            if metric != PRIMARY_METRIC:
                values = decisions.compute_outcomes(metric)
                columns[f"metric:{metric}"] = pl.Series(values, nan_to_null=True)
        return pl.DataFrame(columns | self._build_context_columns(decisions))

    def _build_context_columns(self, decisions: DecisionRange) -> dict[str, pl.Series]:
        if len(self._feature_types) > MAX_CONTEXT_COLUMNS:
            return {"context": pl.Series(decisions.context_texts, dtype=pl.String)}
        columns, contexts = {}, decisions.contexts
        for feature in sorted(self._feature_types):
            values = [context.get(feature) if context else None for context in contexts]
            types = self._feature_types[feature] - {type(None)}
            if types == {bool} or types == {int}:
                dtype: Any = types.pop()
            elif types <= {int, float}:
                dtype, values = float, [None if value is None else float(value) for value in values]
            else:
                dtype, values = (
                    str,
                    [None if value is None else format_level(value) for value in values],
                )
            columns[f"context:{feature}"] = pl.Series(values, dtype=dtype)
        return columns


def _escape_column(column: pl.Series) -> pl.Series:
    """Escape each distinct value once. Identifiers need no escaping, so they skip Python."""
    texts = column.filter(~column.str.contains(r"^\w[\w.-]*$")).unique().to_list()
    return column.replace(texts, list(map(escape_spreadsheet_cell, texts))) if texts else column


def generate_csv_chunks(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """Yield CSV in which no text can run as a spreadsheet formula."""
    for index, frame in enumerate(frames):
        text_columns = (column for column in frame if column.dtype == pl.String)
        escaped = frame.with_columns(map(_escape_column, text_columns)).rename(
            escape_spreadsheet_cell
        )
        text = escaped.write_csv(include_header=not index, datetime_format="%Y-%m-%dT%H:%M:%S%.6fZ")
        yield text.encode()


def write_log(frames: Iterable[pl.DataFrame], path: str | os.PathLike[str]) -> int:
    """Write frame by frame, replace `path` only when complete, and return the row count."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise ValueError(f"path must end in .csv or .parquet, not {path.name!r}")
    if not path.parent.is_dir():
        raise ValueError(f"{path.parent} does not exist")
    row_counts = []

    def count_rows(frame: pl.DataFrame) -> pl.DataFrame:
        row_counts.append(frame.height)
        return frame

    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".bothworlds-") as directory:
        temporary_path = Path(directory, "log")
        if path.suffix.lower() == ".csv":
            with temporary_path.open("wb") as file:
                file.writelines(generate_csv_chunks(map(count_rows, frames)))
        else:
            chunk_paths: list[Path] = []
            for frame in map(count_rows, frames):
                chunk_paths.append(Path(directory, str(len(chunk_paths))))
                frame.write_parquet(chunk_paths[-1], compression="lz4")
            pl.scan_parquet(chunk_paths, glob=False).sink_parquet(temporary_path)
        temporary_path.replace(path)
    return sum(row_counts)
