"""Tables with a row per event, which are joined on the visitor into a row per visitor."""

from dataclasses import replace

import numpy as np
import polars as pl

from bothworlds.core.text import format_names, format_option
from bothworlds.tables.column_names import is_exposure_event, normalize_header
from bothworlds.tables.formats.frames import create_reader
from bothworlds.tables.shapes.arms import check_spelling, drop_excluded_rows
from bothworlds.tables.shapes.cells import Cells
from bothworlds.tables.shapes.identifiers import encode_repeated_ids, hash_ids
from bothworlds.tables.shapes.layout import Layout
from bothworlds.tables.shapes.options import AmbiguityError
from bothworlds.tables.shapes.profile import profile_columns


def join_events(layout: Layout) -> Layout:
    """Return the layout of a table with one row per visitor and arm.

    The outcome is whether the visitor has a goal event or, if a reward column is named, its sum.
    An event without an arm counts for every arm in which its visitor appears.
    """
    columns, role = layout.columns, layout.get_outcome_role()
    if "unit" not in columns:
        layout.raise_missing("unit", [{"unit": p.name} for p in layout.get_unassigned("id")])
    cells = _read_events(layout, role)
    arm_names, arm_codes = cells.get_names(columns["arm"])
    values, outcome_name = _get_event_values(cells, layout, role)
    events = pl.DataFrame(
        {
            "unit": hash_ids(cells.frame[str(columns["unit"])]),
            "arm": arm_codes,
            "group": cells.get_names(columns["group"])[1] if "group" in columns else 0,
            "value": values,
        }
    ).with_row_index("row")
    has_arm = pl.col("arm") != (arm_names.index("") if "" in arm_names else -1)
    visitors = (
        events.filter(has_arm).group_by("unit", "group", "arm").agg(pl.min("row"), pl.sum("value"))
    )
    unassigned = (
        events.filter(~has_arm, pl.col("value") != 0).group_by("unit").agg(extra=pl.sum("value"))
    )
    if orphan_count := unassigned.join(visitors, "unit", "anti").height:
        cells.notes.append(f"Skipped the events of {orphan_count:,} visitors who are in no arm.")
    visitors = visitors.join(unassigned, "unit", "left").sort("row")
    if visitors.is_empty():
        cells.raise_error(0, columns["arm"], "is not a name")
    outcomes = visitors["value"] + visitors["extra"].fill_null(0)
    rows = visitors["row"].to_numpy()
    return _build_layout(cells, layout, rows, outcomes if role else outcomes > 0, outcome_name)


def _read_events(layout: Layout, outcome_role: str | None) -> Cells:
    get_column = layout.columns.get
    cells = Cells(
        layout.source,
        layout.profiles,
        names=[*map(get_column, ("arm", "event", "group", "by")), *layout.context.values()],
        numbers=[get_column(outcome_role or ""), get_column("covariate")],
        ids=map(get_column, ("unit", "record")),
        required=map(get_column, ("unit", "event")),
    )
    drop_excluded_rows(cells, layout, require_arm=False)
    check_spelling(cells, layout, "arm")
    cells.keep_rows(~cells.find_blanks(layout.columns["unit"]), "without a visitor id")
    if "record" in layout.columns:
        records = encode_repeated_ids(cells.frame[str(layout.columns["record"])])
        if records is not None:
            keys = pl.DataFrame([records, cells.get_names(layout.columns["event"])[1]])
            is_first = keys.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
            cells.keep_rows(is_first, f"with a repeated {layout.get_name('record')!r}")
    return cells


def _get_event_values(cells: Cells, layout: Layout, role: str | None) -> tuple[np.ndarray, str]:
    """Return each event's contribution to its visitor's outcome, and the outcome's name."""
    column, goal = layout.columns["event"], layout.options.get("goal")
    names = [name for name in cells.get_names(column)[0] if name]
    if role is not None:
        values = cells.get_numbers(layout.columns[role], default=0)
        if goal is None:
            return values, layout.get_name(role) or ""
    if goal is None:
        goals = [name for name in names if not is_exposure_event(name)]
        if len(names) == 1:
            raise ValueError(
                f"{cells.source.name} has only {names[0]!r} events; a conversion rate needs the "
                "exposures and the conversions"
            )
        if len(goals) != 1:
            counts = {name: np.count_nonzero(cells.match_names(column, [name])) for name in names}
            raise AmbiguityError(
                f"{cells.source.name} has a row per event, and the conversion could be any of "
                f"{format_names(goals or names)}; choose with {format_option('goal')}",
                ({"goal": name} for name in sorted(goals or names, key=counts.__getitem__)),
            )
        goal = goals[0]
    matches = [name for name in names if normalize_header(name) == normalize_header(goal)]
    if not matches:
        raise ValueError(f"{cells.source.name} has no event {goal!r}; it has {format_names(names)}")
    is_goal = cells.match_names(column, [goal] if goal in names else matches)
    if role is None:
        return is_goal.astype(float), goal
    return values * is_goal, layout.get_name(role) or ""


def _build_layout(
    cells: Cells, layout: Layout, rows: np.ndarray, outcomes: pl.Series, outcome_name: str
) -> Layout:
    """Combine the outcomes with the other columns of each visitor's first event."""
    roles = [role for role in ("arm", "unit", "group", "by", "covariate") if role in layout.columns]
    kept = list(
        dict.fromkeys([*(layout.columns[role] for role in roles), *layout.context.values()])
    )
    frame = cells.frame.select(map(str, kept))[rows].with_columns(outcome=outcomes)
    source = replace(
        layout.source,
        header=[*(layout.source.header[column] for column in kept), outcome_name],
        reader=create_reader(frame),
        row_numbers=cells.get_row_numbers()[rows],
        notes=tuple(cells.notes),
    )
    columns: dict[str, int] = {role: kept.index(layout.columns[role]) for role in roles}
    columns["loss" if "loss" in layout.columns else "reward"] = len(kept)
    return replace(
        layout,
        source=source,
        profiles=profile_columns(source),
        options={key: value for key, value in layout.options.items() if key != "exclude"},
        columns=columns,
        context={name: kept.index(column) for name, column in layout.context.items()},
    )
