"""Parsing of formatted numbers: either decimal mark, digit groups, percentages and booleans."""

import polars as pl

BOOLEAN_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "wahr", "ja", "vrai", "oui"), "1"),
    **dict.fromkeys(("false", "f", "no", "n", "falsch", "nein", "faux", "non"), "0"),
    **dict.fromkeys(("converted", "clicked", "success"), "1"),
    **dict.fromkeys(("not converted", "not_converted", "not clicked", "failure"), "0"),
}
AMBIGUOUS_PATTERN = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}%?$"  # 1.234 or 1,234


def parse_numbers(cells: pl.Series, decimal_mark: str) -> pl.Series:
    """Parse text as numbers, with null for other cells. Plain numbers skip the slower patterns."""
    plain = cells.str.replace_many([".", ","], ["?", "."]) if decimal_mark == "," else cells
    values = plain.cast(pl.Float64, strict=False)
    if values.null_count() > cells.null_count():
        formatted = cells.filter(values.is_null())
        distinct = formatted.unique()
        parsed = _parse_stripped(strip_formatting(distinct), decimal_mark)
        replacements = formatted.replace_strict(distinct, parsed, return_dtype=pl.Float64)
        values = values.scatter(values.is_null().arg_true(), replacements)
    return values


def strip_formatting(cells: pl.Series) -> pl.Series:
    """Remove currency signs, outer whitespace, and spaces or apostrophes between digit groups."""
    return (
        cells.str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all("\N{MINUS SIGN}", "-", literal=True)
        .str.replace_all(r"\s*\p{Sc}\s*|^\s+|\s+$", "")
        .str.replace_all(r"[ '\x{2019}](\d{3})\b", "$1")
        .str.replace(r"\s+%$", "%")
        .replace(BOOLEAN_WORDS)
    )


def detect_decimal_mark(cells: pl.Series, separator: str | None, is_count: bool) -> str | None:
    """Return the decimal mark of a table's cells, or None if it is ambiguous.

    In counts (`is_count`), a mark before three digits is a thousands separator.
    """
    marked = cells.filter(cells.str.contains("[.,]"))
    for part in (marked.head(1000), marked):
        marked = strip_formatting(part.unique())
        with_point, with_comma = (_parse_stripped(marked, mark).is_not_null() for mark in ".,")
        point_count, comma_count = (
            (with_point & ~with_comma).sum(),
            (with_comma & ~with_point).sum(),
        )
        if point_count or comma_count:
            return "." if point_count >= comma_count else ","
    ambiguous = marked.filter(marked.str.contains(AMBIGUOUS_PATTERN))
    has_comma, has_point = (ambiguous.str.contains(mark, literal=True).any() for mark in ",.")
    if has_comma == has_point:
        return None if has_comma else "."
    if is_count:
        is_zero_padded = cells.str.contains(r"[.,]000\s*$").all()
        return None if is_zero_padded else "." if has_comma else ","
    return "." if separator == "," or (has_point and separator != ";") else None


def _parse_stripped(cells: pl.Series, decimal_mark: str) -> pl.Series:
    group_mark = "," if decimal_mark == "." else "."
    integer_part = rf"(\d*|[1-9]\d{{0,2}}([{group_mark}]\d{{2,3}})*[{group_mark}]\d{{3}})"
    is_valid = cells.str.contains(rf"^[+-]?{integer_part}([{decimal_mark}]\d*)?(e[+-]?\d+)?%?$")
    plain = cells.str.replace_all(group_mark, "", literal=True).str.replace(",", ".", literal=True)
    values = plain.str.replace("%", "e-2", literal=True).cast(pl.Float64, strict=False)
    return values.set(~is_valid.fill_null(False), None)
