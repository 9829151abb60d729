"""Aggregates with columns for each arm, such as `control_visitors` or `mean_t`."""

from collections import defaultdict
from dataclasses import replace

import polars as pl

from bothworlds.core.text import format_names, format_option
from bothworlds.tables.column_names import NAME_RANKS, get_header_key, normalize_header
from bothworlds.tables.formats.frames import create_reader
from bothworlds.tables.formats.source import TableSource
from bothworlds.tables.shapes.layout import Layout
from bothworlds.tables.shapes.options import OUTCOME_OPTIONS, AmbiguityError
from bothworlds.tables.shapes.profile import ColumnProfile

_STATISTICS = ("trials", "successes", "mean", "variance", "std")
_MAX_TRANSPOSED_ROWS = 20
_ABBREVIATIONS = {"c": "control", "t": "treatment"}


def transpose_statistics(source: TableSource, profiles: list[ColumnProfile]) -> TableSource | None:
    """Transpose a table with a column per arm and a row each for trials and successes or means."""
    if not 3 <= len(profiles) <= 100 or len(profiles[0].cells) > _MAX_TRANSPOSED_ROWS:
        return None
    rows = [row for row in zip(*(profile.cells for profile in profiles), strict=True) if row[0]]
    keys = [get_header_key(row[0]) for row in rows]
    has_role = {role: not NAME_RANKS[role].keys().isdisjoint(keys) for role in _STATISTICS}
    has_outcome = has_role["successes"] or has_role["mean"]
    if not (has_role["trials"] and has_outcome) or len(set(keys)) < len(keys):
        return None
    columns = [source.header[1:], *(row[1:] for row in rows)]
    frame = pl.DataFrame([pl.Series(str(i), cells, pl.String) for i, cells in enumerate(columns)])
    return replace(
        source,
        name=f"{source.name} (transposed)",
        header=["arm", *(row[0] for row in rows)],
        reader=create_reader(frame),
        header_row=1,
    )


def find_arm_columns(layout: Layout) -> dict[str, dict[str, int]]:
    """Return each arm's column for each statistic, or nothing if the table is not wide."""
    options = layout.options
    given = {role: options.get(role) for role in _STATISTICS}
    given["successes"] = next(filter(None, map(options.get, OUTCOME_OPTIONS)), None)
    is_long = any(name and layout.source.find_columns(name) for name in given.values())
    is_long |= any(profile.type == "text" for profile in layout.find_named("arm"))
    if is_long or options.get("arm") or options.get("index") or layout.find_units():
        return {}
    columns = {role: _find_stems(layout, role, given[role]) for role in _STATISTICS}
    for roles in (("trials", "mean", "variance"), ("trials", "mean", "std"), _STATISTICS[:2]):
        if "mean" in roles and given["successes"]:
            continue
        if all(columns[role] for role in roles):
            by_role = {role: _select_stem(layout, role, columns[role]) for role in roles}
            arms = [arm for arm in by_role["trials"] if all(arm in by_role[r] for r in roles)]
            if len(arms) > 1:
                names = _ABBREVIATIONS if set(map(str.lower, arms)) == {"c", "t"} else {}
                return {
                    names.get(arm.lower(), arm): {r: by_role[r][arm] for r in roles} for arm in arms
                }
    return {}


def _find_stems(layout: Layout, role: str, given: str | None) -> dict[str, dict[str, int]]:
    """Return the best-ranked names of a statistic that prefix or suffix several arms' columns."""
    ranks = {normalize_header(given): 0} if given else NAME_RANKS[role]
    columns: dict[str, dict[str, int]] = defaultdict(dict)
    for profile in layout.profiles:
        for stem, arm in _split_name(profile.name):
            if stem in ranks and arm.casefold() not in ("total", "all"):
                columns[stem][arm] = profile.index
                break
    stems = [stem for stem in columns if len(columns[stem]) > 1]
    best = min((ranks[stem] for stem in stems), default=None)
    return {stem: columns[stem] for stem in stems if ranks[stem] == best}


def _split_name(name: str) -> list[tuple[str, str]]:
    """Return each split of a column name into a normalised statistic and an arm."""
    boundaries = [
        index
        for index in range(1, min(len(name), 80))
        if not name[index].isalnum() or (name[index - 1].islower() and not name[index].islower())
    ]
    splits = [(name[index:], name[:index]) for index in boundaries]
    splits += [(name[:index], name[index:]) for index in reversed(boundaries)]
    stripped = [(normalize_header(stem), arm.strip(" _-.:()[]")) for stem, arm in splits]
    return [(stem, arm) for stem, arm in stripped if arm]


def _select_stem(layout: Layout, role: str, stems: dict[str, dict[str, int]]) -> dict[str, int]:
    if len(stems) > 1:
        raise AmbiguityError(
            f"{layout.source.name} has columns for each arm, and its {role} could be any of "
            f"{format_names(list(stems))}; choose with {format_option(role)}",
            ({role: stem} for stem in stems),
        )
    return next(iter(stems.values()))
