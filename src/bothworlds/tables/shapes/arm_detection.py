"""Detection of the arm column, and of the columns that separate experiments."""

from bothworlds.tables.formats.source import create_categorical_type
from bothworlds.tables.shapes.layout import Layout
from bothworlds.tables.shapes.profile import MAX_SAMPLE_ROWS, ColumnProfile

# Ranks of evidence, on the scale of NAME_RANKS["arm"]. Lower is stronger.
_CONTROL_VALUE_RANK = 2.3
_ARM_VALUES_RANK = 2.6
_ARM_WORD_RANK = 3.5
_TEXT_RANK = 10  # any column of names, or 11 if it is named like a column of experiments
_CONSTANT_PENALTY = 20
_SUGGESTION_RANK = 40  # from here on, a column is suggested but never taken
_ARM_WORDS = {"arm", "variant", "variation", "treatment"}


def has_arm_column(layout: Layout) -> bool:
    """Return whether the name or the values of a text column mark it as the arm."""
    ranks = (_rank_column(layout, profile) for profile in layout.get_unassigned("text"))
    return any(rank is not None and rank < _TEXT_RANK for rank in ranks)


def assign_arm(layout: Layout) -> None:
    """Assign the column with the strongest evidence, unless there is a tie or no evidence."""
    if "arm" in layout.columns:
        return
    ranked = [
        (_get_sort_key(layout, profile, rank), profile)
        for profile in layout.get_unassigned()
        if (rank := _rank_column(layout, profile)) is not None
    ]
    ranked.sort(key=lambda item: item[0])
    if not ranked or ranked[0][0][0] >= _SUGGESTION_RANK:
        reading = "one row per visitor" if layout.shape == "visitors" else ""
        layout.raise_missing("arm", [{"arm": profile.name} for _, profile in ranked], reading)
    layout.assign_role("arm", [profile for key, profile in ranked if key == ranked[0][0]])


def assign_group(layout: Layout) -> None:
    """Assign the columns of experiments and metrics, whose rows must not be pooled."""
    candidates = [p for p in layout.find_named("group") if not _is_arm_alias(layout, p)]
    candidates.sort(key=lambda profile: (-len(profile.value_counts), profile.type == "id"))
    layout.assign_role("group", candidates[:1])
    if layout.shape != "events":
        # A numeric column named "metric" holds the outcomes, not the names of metrics.
        metrics = [p for p in layout.find_named("metric") if p.type in ("text", "id")]
        if layout.shape in ("counts", "means"):
            metrics += [p for p in layout.find_named("event") if p.get_rank("event") == 0]
        layout.assign_role("metric", metrics[:1])


def _rank_column(layout: Layout, profile: ColumnProfile) -> float | None:
    """Return the strength of the evidence that a column holds arms, or None if it cannot."""
    is_measurement = profile.type == "number" and not (profile.is_integer or profile.has_few_values)
    if profile.type == "time" or profile.get_rank("metric") is not None or is_measurement:
        return None
    is_text, is_aggregated = profile.type == "text", layout.shape in ("counts", "means")
    is_experiment = profile.get_rank("group") is not None
    has_arm_word = not _ARM_WORDS.isdisjoint(profile.words) and not profile.has_outcome_name
    is_label = is_text or (not profile.key and not profile.is_numeric and profile.type != "empty")
    is_label &= profile.has_few_values or is_aggregated or len(profile.cells) < 4
    evidence = {
        profile.get_rank("arm"): True,
        _CONTROL_VALUE_RANK: is_text and profile.has_control_value,
        _ARM_VALUES_RANK: is_text and profile.has_arm_values,
        _ARM_WORD_RANK: (has_arm_word and profile.has_few_values)
        or (is_experiment and profile.type == "binary"),
        _TEXT_RANK + is_experiment: is_label and not profile.has_attribute_name,
    }
    if ranks := [rank for rank, applies in evidence.items() if applies and rank is not None]:
        return min(ranks)
    if is_aggregated and len(layout.profiles) == len(layout.columns) + 2 and profile.index == 0:
        return _TEXT_RANK  # the only column beside the trials and the successes
    is_possible = is_label or profile.has_few_values or (is_aggregated and profile.type == "id")
    if not is_possible or profile.has_outcome_name or not profile.value_counts:
        return None
    is_unlikely = profile.has_attribute_name or profile.type == "binary"
    return _SUGGESTION_RANK + is_unlikely * MAX_SAMPLE_ROWS + len(profile.value_counts)


def _get_sort_key(layout: Layout, profile: ColumnProfile, rank: float) -> tuple[float, ...]:
    """Order by evidence, after which a conventional name and then a non-id column is preferred."""
    name_rank = profile.get_rank("arm")
    if _ARM_VALUES_RANK < rank < _SUGGESTION_RANK and _is_constant(layout, profile):
        rank += _CONSTANT_PENALTY
    return rank, _TEXT_RANK if name_rank is None else name_rank, profile.type == "id"


def _is_constant(layout: Layout, profile: ColumnProfile) -> bool:
    """Return whether a column has one value. In a sorted file, the sample does not show that."""
    if len(profile.value_counts) > 1 or len(profile.cells) < MAX_SAMPLE_ROWS // 2:
        return len(profile.value_counts) == 1
    cells = layout.source.read_columns({profile.index: create_categorical_type()}).to_series()
    return cells.drop_nulls().n_unique() == 1


def _is_arm_alias(layout: Layout, profile: ColumnProfile) -> bool:
    """Return whether a column named like an experiment's is another encoding of the arm."""
    if profile.has_arm_values and profile.key in ("group", "experiment", "test", "abtest"):
        return True
    if "arm" not in layout.columns:
        return False
    arms = layout.profiles[layout.columns["arm"]].cells
    pairs = {pair for pair in zip(profile.cells, arms, strict=True) if all(pair)}
    return len(pairs) == len(profile.value_counts) > 1
