"""Arms with several rows of aggregates: strata to sum, running totals, or duplicate names."""

from collections import Counter

import polars as pl

from bothworlds.core.text import format_names, format_option
from bothworlds.tables.shapes.cells import Cells
from bothworlds.tables.shapes.layout import Layout
from bothworlds.tables.shapes.options import AmbiguityError

_ARM_KEY = ["experiment", "arm"]
_MAX_DISTINCT_FRACTION = 0.75  # of rows, in a column whose values the arms share


def has_checkpoints(layout: Layout) -> bool:
    """Return whether the option or the column names say that rows are running totals."""
    columns = [
        *layout.columns.values(),
        *(c for b in layout.arm_columns.values() for c in b.values()),
    ]
    is_named = any(layout.profiles[c].words[:1] in (["cumulative"], ["cum"]) for c in columns)
    is_named |= any(profile.key == "timesincestart" for profile in layout.profiles)
    return layout.options.get("cumulative", is_named)


def assign_strata(
    cells: Cells, layout: Layout, labels: list[int], rows: pl.DataFrame
) -> tuple[pl.DataFrame, str | None]:
    """Return the rows to sum by arm, with a "stratum" column and its name if they have strata."""
    arm_count, row_fields = rows.n_unique(_ARM_KEY), rows.columns
    if arm_count == rows.height:
        return rows, None
    by = [layout.columns["by"]] if "by" in layout.columns else []
    rows = rows.with_columns(
        pl.Series(str(column), cells.get_names(column)[1][rows["row"]]) for column in labels + by
    )
    varying = [str(c) for c in labels + by if rows.n_unique([*_ARM_KEY, str(c)]) > arm_count]
    max_distinct = _MAX_DISTINCT_FRACTION * rows.height
    shared = [
        column
        for column in varying
        if layout.arm_columns or rows.n_unique(["experiment", column]) <= max_distinct
    ]
    times = [column for column in varying if layout.profiles[int(column)].type == "time"]
    if layout.arm_columns and labels:  # rows that compare different variants repeat the control
        rows = rows.unique([*_ARM_KEY, *varying, "count", "sum"], maintain_order=True)
    series_key = [*_ARM_KEY, *(column for column in varying if column not in times)]
    if has_checkpoints(layout):
        cells.notes.append("The rows are running totals, so only each arm's latest was used.")
        is_latest = pl.col("count") == pl.max("count").over(series_key)
        latest = rows.filter(is_latest).unique(series_key, keep="last", maintain_order=True)
        return _sort_like(latest, rows).select(row_fields), None
    if times and "cumulative" not in layout.options:
        _check_not_cumulative(cells, rows, series_key)
    is_distinguished = rows.n_unique([*_ARM_KEY, *shared]) == rows.height
    is_stratified = is_distinguished or by or not set(shared).isdisjoint(times)
    is_repeated_by_design = rows.height >= 2 * arm_count and layout.get_unassigned()
    if not (layout.arm_columns or is_stratified or is_repeated_by_design):
        cells.notes.append("Some names repeat; each row is an arm of its own.")
        return _rename_repeated_arms(rows.select(row_fields)), None
    names = [layout.profiles[int(column)].name for column in (shared if is_stratified else varying)]
    summed_over = f" over {format_names(names, 4)}" if names else ""
    advice = "" if by or not names else f"; {format_option('by')} reports each separately"
    cells.notes.append(f"Each arm's rows were summed{summed_over}{advice}.")
    if not (shared and is_stratified):
        return rows.select(row_fields), None
    return rows.select(*row_fields, stratum=pl.min("row").over("experiment", *shared)), ", ".join(
        names
    )


def _sort_like(subset: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Order a subset by the first appearance of its arms in `rows`."""
    order = rows.select(_ARM_KEY).unique(maintain_order=True)
    return order.join(subset, _ARM_KEY, maintain_order="left")


def _check_not_cumulative(cells: Cells, rows: pl.DataFrame, series_key: list[str]) -> None:
    """Reject counts that at least double over three or more dates and never decrease."""
    steps = pl.col("count").diff()
    is_monotonic = (steps > 0).all() | (steps < 0).all()
    is_sum_monotonic = (pl.col("sum").sort_by("count").diff() >= 0).all()
    series = rows.group_by(series_key).agg(
        length=pl.len(),
        is_growing=is_monotonic & is_sum_monotonic & (pl.max("count") >= 2 * pl.min("count")),
    )
    is_growing = series.filter(pl.col("length") >= 3)["is_growing"]
    if len(is_growing) and is_growing.mean() >= 0.9:  # type: ignore[operator]
        raise AmbiguityError(
            f"{cells.source.name}: every arm's counts grow from date to date, so they may be "
            f"running totals; say whether they are with {format_option('cumulative')}",
            [{"cumulative": True}, {"cumulative": False}],
        )


def _rename_repeated_arms(rows: pl.DataFrame) -> pl.DataFrame:
    """Make the names distinct within each experiment: the second "a" becomes "a (2)"."""
    keys = rows.select(_ARM_KEY).rows()
    existing, occurrences, names = set(keys), Counter[tuple[int, str]](), []
    for key in keys:
        experiment, arm = key
        occurrences[key] += 1
        while occurrences[key] > 1 and (experiment, f"{arm} ({occurrences[key]})") in existing:
            occurrences[key] += 1
        names.append(arm if occurrences[key] == 1 else f"{arm} ({occurrences[key]})")
    return rows.with_columns(arm=pl.Series(names))
