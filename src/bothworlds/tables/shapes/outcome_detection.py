"""Detection of the columns of outcomes: rewards, trials and successes, or moments."""

import re

import numpy as np

from bothworlds.core.text import format_names, format_option
from bothworlds.tables.shapes.layout import Layout
from bothworlds.tables.shapes.options import AmbiguityError, Options
from bothworlds.tables.shapes.profile import ColumnProfile

MIN_TYPICAL_TRIALS = 30  # a smaller median suggests one visitor's sessions or page views
MIN_VISITOR_ROWS = 20  # a shorter table is assumed to hold aggregates
_MAX_PAIRED_COLUMNS = 30
_AMOUNT_NAME = re.compile(r"(?i)cost|spen[dt]|revenue|sales|value|price|budget|rank|rate")


def has_trials_column(layout: Layout) -> bool:
    """Return whether a column counts trials, and not one visitor's sessions or page views."""
    candidates = [profile for profile in layout.find_named("trials") if profile.type != "text"]
    if not candidates or len(candidates[0].cells) < MIN_VISITOR_ROWS:
        return bool(candidates)
    if candidates[0].key in ("trials", "visitors", "users"):
        return True
    if any(p.type == "binary" and p.get_rank("reward") is not None for p in layout.profiles):
        return False
    return any(p.key in ("impressions", "impr") or _has_typical_trials(p) for p in candidates)


def assign_moments(layout: Layout) -> bool:
    """Assign a count, a mean and a variance or standard deviation, if the table has them."""
    columns = layout.columns
    spreads = {role: _find_moment(layout, role) for role in ("variance", "std")}
    is_spread_given = not spreads.keys().isdisjoint(columns)
    if "mean" not in columns:
        has_count = "trials" in columns or layout.find_named("trials")
        has_spread = is_spread_given or any(spreads.values())
        if "unit" in columns or layout.get_outcome_role() or not (has_count and has_spread):
            return False
    if not layout.assign_role("mean", _find_moment(layout, "mean")):
        return False
    if not is_spread_given:
        role = "variance" if spreads["variance"] or not spreads["std"] else "std"
        metric_words = set(layout.profiles[columns["mean"]].words)  # such as "revenue"
        matching = [profile for profile in spreads[role] if metric_words & set(profile.words)]
        if not layout.assign_role(role, matching or spreads[role]):
            layout.raise_missing(role, [], "a table of means")
    if not layout.assign_role("trials", layout.find_named("trials")):
        choices = [{"trials": p.name} for p in layout.get_unassigned("number") if p.is_integer]
        layout.raise_missing("trials", choices, "a table of means")
    return True


def assign_successes(layout: Layout) -> None:
    """Assign the successes of a table of counts."""
    if role := layout.get_outcome_role():
        if role != "successes" and _AMOUNT_NAME.search(name := layout.get_name(role) or ""):
            raise AmbiguityError(
                f"{layout.source.name} holds counts, but {name!r} is not a count of successes. "
                f"An amount needs {format_option('mean')} and {format_option('variance')}, or rows "
                "that are observations",
                [{"trials": ""}],
            )
        return
    trials = layout.profiles[layout.columns["trials"]] if "trials" in layout.columns else None
    candidates = [p for p in layout.get_unassigned("binary", "number") if _can_count(p, trials)]
    named = layout.find_named("successes") or [p for p in candidates if p.has_outcome_name]
    if not layout.assign_role("successes", named or _select_only(candidates)):
        choices = [{"successes": profile.name} for profile in candidates]
        layout.raise_missing("successes", choices, "counts (which exclude rates and amounts)")
    _report_other_outcomes(layout, "successes", candidates)


def assign_outcome(layout: Layout) -> None:
    """Assign the outcome of a table with a row per decision or visitor."""
    numeric = [profile for profile in layout.get_unassigned("binary", "number") if profile.key]
    pairs = _find_count_pairs(layout, numeric)
    if _has_row_per_arm(layout):
        layout.raise_missing("trials", pairs, "a row per arm")
    if layout.get_outcome_role():
        if pairs and "successes" in layout.columns:
            as_reward = {"successes": None, "reward": layout.get_name("successes")}
            layout.raise_missing("trials", [*pairs, as_reward], "counts")
        return
    rewards, losses = layout.find_named("reward"), layout.find_named("loss")
    candidates = [profile for profile in numeric if not profile.has_attribute_name]
    candidates.sort(key=lambda profile: (not profile.has_outcome_name, profile.type != "binary"))
    likely = [p for p in candidates if p.has_outcome_name or p.type == "binary"]
    if losses and losses[0].key == "cost" and layout.shape != "log":  # it may be advertising spend
        rewards = rewards or [profile for profile in likely if profile is not losses[0]]
    if rewards and losses:
        raise AmbiguityError(
            f"{layout.source.name} has both {rewards[0].name!r} and {losses[0].name!r}; choose "
            f"with {format_option('reward')} or {format_option('loss')}",
            [{"reward": rewards[0].name}, {"loss": losses[0].name}],
        )
    if layout.assign_role("loss", losses):
        return
    choices = [{"reward": profile.name} for profile in candidates]
    if pairs and not any(p.type == "binary" or p.key == "reward" for p in rewards):
        layout.raise_missing("trials", [*pairs[:2], *choices], "counts")
    named = [profile for profile in _select_only(likely) if profile.has_outcome_name]
    rewards = rewards or named or _select_only(candidates)
    if not layout.assign_role("reward", rewards):
        layout.raise_missing("reward", choices, "one row per visitor")
    _report_other_outcomes(layout, "reward", candidates)


def _select_only(profiles: list[ColumnProfile]) -> list[ColumnProfile]:
    """Return the list if it has exactly one column, or else an empty one."""
    return profiles if len(profiles) == 1 else []


def _find_moment(layout: Layout, role: str) -> list[ColumnProfile]:
    """Return the columns named like "mean", or else like "mean_revenue"."""
    if role in layout.options:
        return []
    numeric = layout.get_unassigned("number")
    return layout.find_named(role) or [profile for profile in numeric if profile.has_word(role)]


def _has_typical_trials(profile: ColumnProfile) -> bool:
    return profile.is_integer and bool(np.nanmedian(profile.numbers) >= MIN_TYPICAL_TRIALS)


def _has_row_per_arm(layout: Layout) -> bool:
    arms = layout.profiles[layout.columns["arm"]]
    has_rows = layout.shape == "log" or "unit" in layout.columns
    has_rows |= any(profile.type == "binary" for profile in layout.profiles)
    return not has_rows and len(arms.value_counts) == len(arms.cells) > 1


def _can_count(successes: ColumnProfile, trials: ColumnProfile | None) -> bool:
    """Return whether one column can count the successes among the trials of another."""
    is_count = successes.is_integer and not _AMOUNT_NAME.search(successes.name)
    is_larger = trials is not None and (successes.numbers > trials.numbers).any()
    return is_count and not successes.has_attribute_name and not is_larger


def _find_count_pairs(layout: Layout, numeric: list[ColumnProfile]) -> list[Options]:
    """Return the pairs of columns that could be trials and successes, most likely first."""
    if layout.shape == "log" or "unit" in layout.columns:
        return []
    given = [layout.profiles[layout.columns["successes"]]] if "successes" in layout.columns else []
    numeric = sorted(numeric[:_MAX_PAIRED_COLUMNS], key=lambda p: -np.nansum(p.numbers))
    return [
        {"trials": trials.name, "successes": successes.name}
        for trials in numeric
        if _can_count(trials, None)
        if _has_typical_trials(trials) or len(trials.cells) < MIN_VISITOR_ROWS
        for successes in sorted(given or numeric, key=lambda p: not p.has_outcome_name)
        if successes is not trials and successes.type == "number" and _can_count(successes, trials)
    ]


def _report_other_outcomes(layout: Layout, role: str, candidates: list[ColumnProfile]) -> None:
    others = [p.name for p in candidates if p.has_outcome_name and p.index != layout.columns[role]]
    if others:
        layout.notes.append(
            f"Other outcome columns: {format_names(others, 5)}; choose with {format_option(role)}."
        )
