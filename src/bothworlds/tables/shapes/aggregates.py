"""Tables of counts, or of counts, means and variances, with rows or columns for each arm."""

import re
from typing import Any

import numpy as np
import polars as pl

from bothworlds.core.text import format_names, format_option
from bothworlds.tables.column_names import CONTROL_PATTERN, split_header
from bothworlds.tables.shapes import arms, strata, totals
from bothworlds.tables.shapes.cells import Cells
from bothworlds.tables.shapes.datasets import Aggregates, group_rows
from bothworlds.tables.shapes.layout import Layout
from bothworlds.tables.shapes.row_statistics import StatisticColumns, read_statistics

_MAX_LABEL_COLUMNS = 50


def read_aggregates(layout: Layout) -> tuple[dict[str, Aggregates], list[str]]:
    """Return each experiment's aggregates, and the notes."""
    blocks = _get_blocks(layout)
    variant_column = _find_variant_column(layout)
    labels = [
        profile.index
        for profile in layout.get_unassigned()
        if profile.index != variant_column and not profile.has_outcome_name
        if profile.type in ("text", "time", "id", "binary") or profile.has_attribute_name
    ][:_MAX_LABEL_COLUMNS]
    cells = _read_cells(layout, blocks, labels, variant_column)
    experiment_names, experiment_of_row = arms.encode_experiments(cells, layout)
    segment_names, segment_of_row = arms.get_segments(cells, layout)
    rows = pl.concat(
        read_statistics(cells, layout, block).with_columns(
            arm=_get_arm_names(cells, layout, name, variant_column),
            experiment=experiment_of_row,
            segment=0 if segment_of_row is None else segment_of_row,
        )
        for name, block in blocks.items()
    )
    rows = rows.filter(pl.col("count") + pl.col("sum").abs() > 0).sort("row", maintain_order=True)
    if rows.is_empty():
        raise ValueError(f"{cells.source.name} has no row with a count and an outcome")
    rows, stratum_name = strata.assign_strata(cells, layout, labels, rows)
    arrays = {name: rows[name].to_numpy() for name in rows.columns}
    builder = _AggregatesBuilder(cells, layout, blocks, arrays, stratum_name)
    experiments = {
        experiment_names[code]: builder.build_experiment(indices, segment_names)
        for code, indices in group_rows(arrays["experiment"]).items()
    }
    return experiments, cells.notes


def _get_blocks(layout: Layout) -> dict[str, StatisticColumns]:
    """Return the columns of each arm of a wide table, or those of all arms under ""."""
    if not layout.arm_columns:
        roles = {role: role for role in ("trials", "mean", "variance", "std")}
        if layout.shape == "counts":
            trials = "trials" if "trials" in layout.columns else "failures"
            roles = {"trials": trials, "successes": layout.get_outcome_role() or ""}
        return {
            "": {key: layout.columns[role] for key, role in roles.items() if role in layout.columns}
        }
    excluded = layout.options.get("exclude", ())
    if blocks := {arm: block for arm, block in layout.arm_columns.items() if arm not in excluded}:
        return blocks
    raise ValueError(f"{format_option('exclude')} names every arm of {layout.source.name}")


def _find_variant_column(layout: Layout) -> int | None:
    """Return the column that says which variant a wide row compares with the shared control."""
    is_control = [bool(re.search(CONTROL_PATTERN, arm)) for arm in layout.arm_columns]
    candidates = layout.find_named("arm") if sorted(is_control) == [False, True] else []
    return candidates[0].index if candidates else None


def _read_cells(
    layout: Layout,
    blocks: dict[str, StatisticColumns],
    labels: list[int],
    variant_column: int | None,
) -> Cells:
    """Read the table, without the rows of totals, of excluded arms and without trials."""
    arm_column = layout.columns.get("arm")
    numbers = [column for block in blocks.values() for column in block.values()]
    cells = Cells(
        layout.source,
        layout.profiles,
        names=[*map(layout.columns.get, ("arm", "group", "metric", "by")), variant_column, *labels],
        numbers=numbers,
        required=[arm_column, *numbers],
        is_count=layout.shape == "counts",
    )
    is_empty = np.ones(len(cells), bool)
    counted = (block.get(role) for block in blocks.values() for role in ("trials", "successes"))
    for column in (column for column in counted if column is not None):
        is_zero = (cells.get_raw_numbers(column) == 0).fill_null(False).to_numpy()
        is_empty &= is_zero | cells.find_blanks(column)
    note = "without trials"
    if arm_column is not None and is_empty.any():
        names, codes = cells.get_names(arm_column)
        note += f" ({format_names([names[code] for code in np.unique(codes[is_empty])], 3)})"
    cells.keep_rows(~is_empty, note)
    trials = (cells.get_raw_numbers(block["trials"]).fill_null(0) for block in blocks.values())
    categories = [layout.columns[role] for role in ("group", "by") if role in layout.columns]
    totals.drop_totals_rows(cells, layout, labels + categories, np.sum(list(trials), axis=0))
    arms.drop_excluded_rows(cells, layout)
    return cells


def _get_arm_names(
    cells: Cells, layout: Layout, name: str, variant_column: int | None
) -> pl.Series:
    if not layout.arm_columns:
        names, codes = cells.get_names(layout.columns["arm"])
        return pl.Series(names).gather(codes)
    if variant_column is not None and not re.search(CONTROL_PATTERN, name):
        names, codes = cells.get_names(variant_column)
        if len(names) > 1:
            return pl.Series([f"variant {variant}" for variant in names]).gather(codes)
    return pl.repeat(name, len(cells), eager=True)


class _AggregatesBuilder:
    """Sums rows, given as arrays by column name, into `Aggregates`."""

    def __init__(
        self,
        cells: Cells,
        layout: Layout,
        blocks: dict[str, StatisticColumns],
        arrays: dict[str, np.ndarray],
        stratum_name: str | None,
    ) -> None:
        self.cells, self.layout, self.blocks = cells, layout, blocks
        self.arrays, self.stratum_name = arrays, stratum_name
        self.outcome_name = _get_outcome_name(layout, blocks)

    def build_experiment(self, indices: np.ndarray, segment_names: list[str]) -> Aggregates:
        names = list(dict.fromkeys(self.arrays["arm"][indices]))
        weights = dict(zip(names, arms.resolve_allocation(self.layout, names), strict=True))
        aggregates = self._sum_rows(indices, weights)
        if segment_names:
            for code, part in group_rows(self.arrays["segment"][indices]).items():
                aggregates.segments[segment_names[code]] = self._sum_rows(indices[part], weights)
        if not self.layout.arm_columns:
            rows, counts, sums = (self.arrays[name][indices] for name in ("row", "count", "sum"))
            if len(rows) > len(aggregates.arms):
                arms.check_spelling(self.cells, self.layout, "arm", rows)
            else:
                totals.check_unlabelled_total(self.cells, self.layout, rows, counts, sums)
        return aggregates

    def _sum_rows(self, indices: np.ndarray, weights: dict[str, float]) -> Aggregates:
        columns = {name: values[indices] for name, values in self.arrays.items()}
        index_of: dict[str, int] = {}
        codes = np.array([index_of.setdefault(arm, len(index_of)) for arm in columns["arm"]])
        counts, sums, variances = _combine_moments(codes, len(index_of), columns)
        is_binary = self.layout.shape == "counts"
        if is_binary:
            self._check_successes(columns, (sums > counts)[codes])
            sums = np.round(sums)
            variances = sums * (1 - sums / counts) / np.maximum(counts - 1, 1)
        allocation = np.array([weights[arm] for arm in index_of])
        return Aggregates(
            arms=list(index_of),
            counts=counts.astype(np.int64),
            means=sums / counts,
            variances=variances,
            successes=sums.astype(np.int64) if is_binary else None,
            outcome_name=self.outcome_name,
            losses=bool(self.layout.options.get("loss")),
            allocation=allocation / allocation.sum(),
            is_allocation_stated="allocation" in self.layout.options,
            **self._build_strata(columns, codes, len(index_of)),
        )

    def _check_successes(self, columns: dict[str, np.ndarray], is_arm_invalid: np.ndarray) -> None:
        """Check totals only, since a conversion may be attributed to a day with fewer trials."""
        if is_arm_invalid.any():
            index = (is_arm_invalid & (columns["sum"] > columns["count"])).argmax()
            block = self.blocks.get(columns["arm"][index]) or list(self.blocks.values())[-1]
            problem = f"is more than the row's {self.cells.source.get_column_name(block['trials'])}"
            self.cells.raise_error(int(columns["row"][index]), block["successes"], problem)

    def _build_strata(
        self, columns: dict[str, np.ndarray], codes: np.ndarray, arm_count: int
    ) -> dict[str, Any]:
        if self.stratum_name is None:
            return {}
        labels, stratum_codes = np.unique(columns["stratum"], return_inverse=True)
        shape = len(labels), arm_count
        if len(labels) < 2 or shape[0] * shape[1] > 2 * len(codes):  # mostly empty
            return {}
        counts, sums, variances = _combine_moments(
            stratum_codes * arm_count + codes, shape[0] * shape[1], columns
        )
        if self.layout.shape == "counts" and (sums > counts).any():
            return {}
        return {
            "stratum_name": self.stratum_name,
            "stratum_counts": counts.astype(np.int64).reshape(shape),
            "stratum_means": (sums / np.maximum(counts, 1)).reshape(shape),
            "stratum_variances": variances.reshape(shape),
        }


def _combine_moments(
    codes: np.ndarray, size: int, columns: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the count, sum and sample variance of the rows with each code."""
    counts, sums = (np.bincount(codes, columns[name], size) for name in ("count", "sum"))
    row_means = columns["sum"] / np.maximum(columns["count"], 1)
    between = columns["count"] * (row_means - (sums / np.maximum(counts, 1))[codes]) ** 2
    squares = np.bincount(codes, columns["squares"] + between, size)
    return counts, sums, np.maximum(squares, 0) / np.maximum(counts - 1, 1)


def _get_outcome_name(layout: Layout, blocks: dict[str, StatisticColumns]) -> str:
    """Return the name of the outcome column, without the arm's name in a wide table."""
    role = "successes" if layout.shape == "counts" else "mean"
    names = [layout.profiles[block[role]].name for block in blocks.values()]
    if len(names) == 1:
        return names[0]
    first, *others = map(split_header, names)
    return " ".join(word for word in first if all(word in words for words in others)) or role
