"""The result of `compare`, as text, JSON, a data frame or a plot."""

import math
import textwrap
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from bothworlds.core.text import (
    escape_control_characters,
    escape_plot_label,
    format_count,
    format_number,
    format_table,
    truncate_name,
)
from bothworlds.simulation.result import Result

LINE_WIDTH = 100
MIN_RUNS_FOR_PERCENTILE = 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison:
    """Each policy's regret against the best fixed arm, beside that of an even split.

    Attributes:
        name: The name of the source or test.
        arms: The names of the arms.
        result: Every run of the requested policies and then, if it is not among them, of an even
            split. With several tests, it has one cumulative checkpoint per test.
        requested_count: The number of requested policies.
        even_split_index: The index of the even split in `result`.
        regret_unit: The unit of regret, such as "clicks lost".
        description: A summary of the simulated environment.
        notes: How the source was read, and the limits of the figures.
        columns: One line that says which columns were used, or "" for a scenario.
        recommended: The label of the recommended policy, if it was simulated.
        details: Further keys of `to_dict`, such as the simulated rates.
        tests: For a source with several tests, the comparison of each; this one holds their totals.

    Examples:
        >>> import bothworlds as bw
        >>> test = {"variant": ["a", "b"], "visitors": [2000, 2000], "orders": [100, 200]}
        >>> comparison = bw.compare(test, "uniform")
        >>> comparison.rounds, comparison.regret_unit
        (4000, 'orders lost')
    """

    name: str
    arms: tuple[Any, ...]
    result: Result
    requested_count: int
    even_split_index: int
    regret_unit: str
    description: str
    notes: list[str]
    columns: str = ""
    recommended: str | None = None
    details: dict[str, Any] = field(default_factory=dict)
    tests: tuple[Self, ...] = ()

    @property
    def rounds(self) -> int:
        """The length of a run."""
        return int(self.result.rounds[-1])

    @property
    def policies(self) -> list[dict[str, Any]]:
        """Each requested policy's name, regret, regret_stderr, regret_p95 and saved."""
        return self._summarize_policies()[: self.requested_count]

    def to_dict(self) -> dict[str, Any]:
        """Convert to JSON-serialisable values.

        Returns:
            The object that `bothworlds compare --json` prints.

        Examples:
            >>> import bothworlds as bw
            >>> test = {"variant": ["a", "b"], "visitors": [2000, 2000], "orders": [100, 200]}
            >>> bw.compare(test, "uniform").to_dict()["arms"]
            ['a', 'b']
        """
        rows = self._summarize_policies()
        optional = self.details | {
            "columns": self.columns or None,
            "tests": [test.to_dict() for test in self.tests] or None,
        }
        return {
            "rounds": self.rounds,
            "arms": [str(arm) for arm in self.arms],
            "policies": rows[: self.requested_count],
            "even_split": rows[self.even_split_index]["regret"],
            "unit": self.regret_unit,
            "runs": self.result.regret.shape[1],
            "seed": self.result.seed,
            "notes": self.notes,
        } | {key: value for key, value in optional.items() if value is not None}

    def to_frame(self) -> pl.DataFrame:
        """Convert to a Polars frame.

        Returns:
            A row for each policy, and for each test if there are several.

        Examples:
            >>> import bothworlds as bw
            >>> test = {"variant": ["a", "b"], "visitors": [2000, 2000], "orders": [100, 200]}
            >>> bw.compare(test, "uniform").to_frame().columns
            ['rounds', 'policy', 'regret', 'regret_stderr', 'regret_p95', 'saved']
        """
        rows = [
            ({"test": test.name} if self.tests else {}) | {"rounds": test.rounds} | row
            for test in self.tests or [self]
            for row in test.policies
        ]
        frame = pl.DataFrame(rows, schema_overrides={"regret_stderr": pl.Float64})
        return frame.rename({"name": "policy"})

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Plot regret over time, in the units of the source.

        Args:
            ax: The Matplotlib axes to draw on. By default, new ones.
            **options: As in `Result.plot`.

        Returns:
            The axes.

        Examples:
            >>> import bothworlds as bw
            >>> test = {"variant": ["a", "b"], "visitors": [2000, 2000], "orders": [100, 200]}
            >>> bw.compare(test, "uniform").plot().figure.savefig("regret.png")
        """
        ax = self.result.plot(ax, **{"title": truncate_name(self.name, 60)} | options)
        if options.get("kind", "regret") == "regret":
            ax.set_ylabel(ax.get_ylabel().replace("regret", escape_plot_label(self.regret_unit), 1))
        return ax

    def __repr__(self) -> str:
        tests = f"{len(self.tests):,} tests, " if self.tests else ""
        title = f"{self.name}: {tests}{len(self.arms):,} arms, {self.rounds:,} rounds"
        notes = (
            textwrap.fill(escape_control_characters(note), LINE_WIDTH, break_on_hyphens=False)
            for note in self.notes
        )
        sections = [
            "\n".join(map(escape_control_characters, filter(None, (title, self.columns)))),
            self.description,
            self._format_policies(),
            "\n".join(notes),
        ]
        return "\n\n".join(filter(None, sections))

    def _format_policies(self) -> str:
        rows, run_count = self._summarize_policies(), self.result.regret.shape[1]
        even_split = rows[self.even_split_index]
        lines = [
            [
                row["name"]
                + " (even split)" * (row is even_split)
                + " (recommended)" * (row["name"] == self.recommended != "recommended"),
                format_number(row["regret"])
                + (f" ({row['error_rate']:.1%})" if "error_rate" in row else ""),
                "-" if row["regret_stderr"] is None else format_number(row["regret_stderr"], 2),
                format_number(row["regret_p95"]) if run_count >= MIN_RUNS_FOR_PERCENTILE else "-",
                "" if row is even_split else _format_saving(row["saved"], even_split["regret"]),
            ]
            for row in sorted(rows, key=lambda row: (row is even_split, row["regret"]))
        ]
        header = [
            "policy",
            self.regret_unit,
            "std. error",
            "95th percentile",
            "saved vs even split",
        ]
        comparator = "the true labels" if "label" in self.details else "the best fixed arm"
        title = f"Against {comparator}, over {format_count(run_count, 'simulated run')}:"
        return f"{title}\n{format_table(header, lines)}"

    def _summarize_policies(self) -> list[dict[str, Any]]:
        result = self.result
        means, errors = result.mean()[:, -1].tolist(), result.stderr()[:, -1].tolist()
        percentiles = np.quantile(result.regret[:, :, -1], 0.95, axis=1).tolist()
        return [
            {
                "name": name,
                "regret": means[index],
                "regret_stderr": None if math.isnan(errors[index]) else errors[index],
                "regret_p95": percentiles[index],
                "saved": means[self.even_split_index] - means[index],
            }
            | ({"error_rate": means[index] / self.rounds} if "label" in self.details else {})
            for index, name in enumerate(result.policies)
        ]


def _format_saving(saved: float, even_split_regret: float) -> str:
    fraction = f" ({saved / even_split_regret:.0%})" if even_split_regret > 0 else ""
    return format_number(saved) + fraction
