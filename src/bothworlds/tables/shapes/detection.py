"""Detection of a table's shape and column roles. An option always takes precedence."""

import itertools
import re

from bothworlds.core.text import format_option
from bothworlds.tables.column_names import ROW_LABELS, is_distribution_header, is_exposure_event
from bothworlds.tables.formats.source import TableSource
from bothworlds.tables.shapes.arm_detection import assign_arm, assign_group, has_arm_column
from bothworlds.tables.shapes.datasets import Shape
from bothworlds.tables.shapes.layout import Layout
from bothworlds.tables.shapes.options import COLUMN_OPTIONS, OUTCOME_OPTIONS, Options
from bothworlds.tables.shapes.outcome_detection import (
    assign_moments,
    assign_outcome,
    assign_successes,
    has_trials_column,
)
from bothworlds.tables.shapes.profile import profile_columns
from bothworlds.tables.shapes.wide import find_arm_columns, transpose_statistics

_PROPENSITY_WORD = re.compile(r"prob(?:a|ability|abilities|s)?|propensit(?:y|ies)|chance|pscore")


def detect_layout(source: TableSource, options: Options, *, allow_outcome_table: bool) -> Layout:
    """Detect the layout, or raise an `AmbiguityError` with the options that would resolve it."""
    if len(given := [format_option(role) for role in OUTCOME_OPTIONS if options.get(role)]) > 1:
        raise ValueError(f"name one outcome column, not both {given[0]} and {given[1]}")
    profiles = profile_columns(source)
    if transposed := transpose_statistics(source, profiles):
        source, profiles = transposed, profile_columns(transposed)
    layout = Layout(source, profiles, options)
    layout.arm_columns = find_arm_columns(layout)
    _assign_given_columns(layout)
    if layout.arm_columns:
        layout.shape = "means" if "mean" in next(iter(layout.arm_columns.values())) else "counts"
        assign_group(layout)
    elif _is_outcome_table(layout):
        if not allow_outcome_table:
            choices = [{"arm": p.name} for p in profiles if p.has_few_values and p.type == "number"]
            layout.raise_missing("arm", choices, "a column per arm (which compare reads)")
        layout.shape = "outcomes"
    else:
        layout.shape = _detect_shape(layout)
        assign_arm(layout)
        assign_group(layout)
        if layout.shape == "counts":
            assign_successes(layout)
        elif layout.shape in ("log", "visitors"):
            assign_outcome(layout)
    return layout


def _assign_given_columns(layout: Layout) -> None:
    # In a wide table these options name the part that the arms' columns have in common.
    stems = ("trials", "mean", "variance", "std", *OUTCOME_OPTIONS) if layout.arm_columns else ()
    for role in COLUMN_OPTIONS:
        if layout.options.get(role) and role not in stems:
            layout.columns[role] = layout.find_column(role, layout.options[role])
    layout.assign_context()
    for first, second in itertools.combinations(layout.columns, 2):
        is_exclusive = not {first, second}.isdisjoint({"arm", "trials", *OUTCOME_OPTIONS})
        if is_exclusive and layout.columns[first] == layout.columns[second]:
            raise ValueError(
                f"{format_option(first)} and {format_option(second)} name the same column, "
                f"{layout.get_name(first)!r}"
            )


def _is_outcome_table(layout: Layout) -> bool:
    """Return whether every numeric column can be an arm, with no evidence of another shape."""
    if layout.columns or layout.context or "goal" in layout.options:
        return layout.columns.keys() == {"index"}
    has_ids = any(p.key not in ROW_LABELS for p in layout.get_unassigned("id"))
    named_role_count = has_trials_column(layout) + sum(
        any(map(layout.find_named, roles))
        for roles in (OUTCOME_OPTIONS, ["arm"], ["probability"], ["mean"])
    )
    if has_ids or has_arm_column(layout) or named_role_count > 1:
        return False
    numeric, labels = layout.get_unassigned("binary", "number"), layout.get_unassigned("text")
    outcomes = [profile for profile in numeric if profile.has_outcome_name]
    if any(len(profile.value_counts) > 1 and profile.has_few_values for profile in labels):
        # The repeated text may be the arm, unless the numeric columns are interchangeable.
        return len(numeric) > 1 and len({profile.type for profile in numeric}) == 1 and not outcomes
    has_trials = any(p.has_word("trials") and not p.has_outcome_name for p in numeric)
    if layout.find_named("reward") or (outcomes and has_trials):
        return False
    return not (labels and named_role_count)


def _detect_shape(layout: Layout) -> Shape:
    columns = layout.columns
    if columns.keys().isdisjoint({"trials", "failures", "mean"}):
        is_log = _assign_probability(layout)
        _assign_ids(layout, is_log)
        if is_log:
            layout.assign_role("eligible", layout.find_named("eligible"))
            layout.assign_role("position_column", layout.find_named("position_column"))
            return "log"
        if _assign_event(layout):
            return "events"
        if "unit" in columns:
            return "visitors"
    if assign_moments(layout):
        return "means"
    if "trials" in columns or ("failures" not in columns and has_trials_column(layout)):
        layout.assign_role("trials", layout.find_named("trials"))
        return "counts"
    failures = [profile for profile in layout.find_named("failures") if profile.type == "number"]
    return "counts" if layout.assign_role("failures", failures) else "visitors"


def _assign_probability(layout: Layout) -> bool:
    """Assign the propensities. A possible bandit log is never read as a fixed split by default."""
    if layout.assign_role("probability", layout.find_named("probability")):
        return True
    if "probability" in layout.options or "allocation" in layout.options:
        return False
    candidates = [
        profile
        for profile in layout.get_unassigned("number")
        if any(map(_PROPENSITY_WORD.fullmatch, profile.words))
        if ((profile.numbers > 0) & (profile.numbers <= 1)).all()
        and not layout.find_named("trials")
    ]
    has_policy = "eligible" in layout.columns or any(
        map(is_distribution_header, layout.source.header)
    )
    if candidates or has_policy:
        choices = [{"probability": name} for name in [*(p.name for p in candidates), ""]]
        layout.raise_missing("probability", choices, "a bandit's log")
    return False


def _assign_ids(layout: Layout, is_log: bool) -> None:
    """Assign the visitor and record columns. A plain `id` is the decision's in a log."""
    plain_ids = [profile for profile in layout.get_unassigned() if profile.key == "id"]
    is_export = bool(layout.source.find_columns("reward_low"))  # whose summary counts decisions
    if not is_export and "unit" not in layout.options:
        layout.assign_role("unit", (layout.find_units() or ([] if is_log else plain_ids))[:1])
    layout.assign_role("record", (layout.find_named("record") or (plain_ids if is_log else []))[:1])


def _assign_event(layout: Layout) -> bool:
    """Assign the column of event names, unless each row has a binary outcome of its own."""
    candidates = [profile for profile in layout.find_named("event") if profile.type == "text"][:1]
    if "goal" in layout.options:
        if not layout.assign_role("event", candidates):
            layout.raise_missing(
                "event", [{"event": p.name} for p in layout.get_unassigned("text")]
            )
    elif candidates and "unit" in layout.columns:
        role, event = layout.get_outcome_role(), candidates[0]
        is_binary = role is not None and layout.profiles[layout.columns[role]].type == "binary"
        has_outcome = is_binary or layout.find_named("reward") or layout.find_named("loss")
        is_event = event.get_rank("event") == 0 or any(map(is_exposure_event, event.value_counts))
        if is_event and not has_outcome:
            layout.assign_role("event", candidates)
    return "event" in layout.columns
