"""The logging policy's columns: propensities, `p:<arm>` distributions and eligible arms."""

import ast
from typing import Any

import numpy as np

from bothworlds.core.text import format_names
from bothworlds.tables.column_names import is_distribution_header
from bothworlds.tables.formats.source import TableSource
from bothworlds.tables.shapes.cells import Cells
from bothworlds.tables.shapes.layout import Layout

MIN_PROBABILITY = 1e-30
ROUNDING = 0.011  # the tolerance for a sum of probabilities that were saved with few decimals


def find_distribution_columns(source: TableSource) -> list[int]:
    return [column for column, name in enumerate(source.header) if is_distribution_header(name)]


def read_logging_policy(cells: Cells, layout: Layout, floor: float) -> dict[str, Any]:
    """Return the `Log` fields for the arms and the logging policy, with arms never played."""
    column_of, is_exact = _map_distribution_columns(cells)
    played_arms, played = cells.get_names(layout.columns["arm"], exact=is_exact)
    column = layout.columns["probability"]
    problem = f"is not the probability of a choice: above 0 (at least {MIN_PROBABILITY}), at most 1"
    probabilities = cells.get_numbers(column, MIN_PROBABILITY, 1, problem)
    if floor:
        is_valid = probabilities >= floor * (1 - 1e-9)
        cells.check_rows(is_valid, column, f"is below the floor {floor:g}")
    if column_of and (missing := [arm for arm in played_arms if arm not in column_of]):
        raise ValueError(
            f"{cells.source.name} has 'p:' columns, but none for {format_names(missing)}"
        )
    index_of = {arm: index for index, arm in enumerate(dict.fromkeys([*played_arms, *column_of]))}
    fields: dict[str, Any] = {"played": played, "probabilities": probabilities}
    if column_of:
        columns = [column_of[arm] for arm in index_of]
        fields["distribution"] = _read_distribution(cells, columns, column, played, probabilities)
    if "eligible" in layout.columns:
        column = layout.columns["eligible"]
        sets, set_of_row = _read_eligible_sets(cells, column, index_of, played)
        if column_of:
            _mask_distribution(cells, column, fields["distribution"], sets, set_of_row)
        else:
            fields |= {"eligible_sets": sets, "eligible_set_of_row": set_of_row}
    return fields | {"arms": list(index_of)}


def _map_distribution_columns(cells: Cells) -> tuple[dict[str, int], bool]:
    """Return each arm's `p:` column, and whether only exact names distinguish the arms."""
    source = cells.source
    columns = find_distribution_columns(source)
    for is_exact in (False, True):
        headers = (cells.normalize_name(source.header[c].lstrip(), exact=is_exact) for c in columns)
        names = [h[2:] if is_exact or source.is_frame else h[2:].strip() for h in headers]
        if len(set(names)) == len(columns) and all(names):
            return dict(zip(names, columns, strict=True)), is_exact
    raise ValueError(f"{source.name} has two 'p:' columns for one arm")


def _read_distribution(
    cells: Cells,
    columns: list[int],
    probability_column: int,
    played: np.ndarray,
    probabilities: np.ndarray,
) -> list[np.ndarray]:
    distribution = [cells.get_numbers(column, 0, 1, "is not a probability") for column in columns]
    totals, played_probabilities = np.zeros(len(played)), np.zeros(len(played))
    for arm, values in enumerate(distribution):
        totals += values
        np.copyto(played_probabilities, values, where=played == arm)
    is_equal = np.abs(played_probabilities - probabilities) <= ROUNDING * probabilities
    cells.check_rows(is_equal, probability_column, "differs from the 'p:' column of the row's arm")
    problem = "is in a row whose 'p:' columns do not add up to 1"
    cells.check_rows(np.abs(totals - 1) <= ROUNDING, columns[0], problem)
    return distribution


def _read_eligible_sets(
    cells: Cells, column: int, index_of: dict[str, int], played: np.ndarray
) -> tuple[list[list[int]], np.ndarray]:
    """Return the distinct sets of eligible arms and each row's set, and add arms to `index_of`."""
    texts, set_of_row = cells.get_names(column)
    sets = []
    for text in texts:
        names = map(cells.normalize_name, _split_names(text, index_of))
        sets.append(sorted({index_of.setdefault(name, len(index_of)) for name in names}))
    pairs = [index * len(index_of) + arm for index, members in enumerate(sets) for arm in members]
    cells.check_rows(
        np.isin(set_of_row.astype(np.int64) * len(index_of) + played, pairs),
        column,
        "does not list the row's own arm; separate the arms with | ; or ,",
    )
    return sets, set_of_row


def _mask_distribution(
    cells: Cells,
    column: int,
    distribution: list[np.ndarray],
    sets: list[list[int]],
    set_of_row: np.ndarray,
) -> None:
    """Mutate the distribution so that exactly the ineligible arms have probability 0."""
    has_columns = np.array([members[-1] < len(distribution) for members in sets])
    cells.check_rows(has_columns[set_of_row], column, "lists an arm that has no 'p:' column")
    membership = np.zeros((len(distribution), len(sets)), bool)
    for index, members in enumerate(sets):
        membership[members, index] = True
    for values, is_member in zip(distribution, membership, strict=True):
        is_eligible = is_member[set_of_row]
        cells.check_rows(is_eligible | (values == 0), column, "omits an arm whose 'p:' is above 0")
        np.maximum(values, is_eligible * MIN_PROBABILITY, out=values)


def _split_names(text: str, known_arms: dict[str, int]) -> list[str]:
    """Split "a|b", "a;b", "a, b", "a b" or "['a', 'b']"."""
    if text in known_arms:
        return [text]
    if text.startswith("[") and text.endswith("]"):
        try:
            return list(map(str, ast.literal_eval(text)))
        except ValueError, SyntaxError, TypeError, MemoryError, RecursionError:
            text = text[1:-1]
    separator = next((mark for mark in "|;," if mark in text), None)
    return [name.strip() for name in text.split(separator) if name.strip()]
