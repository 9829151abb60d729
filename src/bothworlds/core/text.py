"""Escaping and formatting of text and numbers for terminals, plots and spreadsheets."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

# A spreadsheet may start a cell after a semicolon, tab or line break too, depending on its locale.
_CELL_START = r"(^|[;\t\r\n])"
_FORMULA_LOOKAHEAD = r"""(?=['"\s]*[-=+@\uff0d\uff1d\uff0b\uff20])"""
_FORMULA = re.compile(rf"{_CELL_START}{_FORMULA_LOOKAHEAD}|^(?='*\s)")
_ESCAPED_FORMULA = re.compile(rf"{_CELL_START}'{_FORMULA_LOOKAHEAD}|^'(?='*\s)")


def escape_control_characters(text: str) -> str:
    """Escape control characters, so that a terminal does not interpret them."""
    return "".join(
        repr(char)[1:-1] if unicodedata.category(char) == "Cc" else char for char in text
    )


def escape_plot_label(text: str) -> str:
    """Escape text so that Matplotlib neither parses it as math nor omits it from a legend."""
    text = escape_control_characters(text).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def escape_spreadsheet_cell(text: str) -> str:
    """Insert an apostrophe before leading whitespace and wherever a formula could start."""
    return _FORMULA.sub(r"\1'", text)


def unescape_spreadsheet_cell(text: str) -> str:
    """Invert `escape_spreadsheet_cell`."""
    return _ESCAPED_FORMULA.sub(r"\1", text) if "'" in text else text


def format_option(name: str) -> str:
    """Format an option as both its Python keyword and its command-line flag."""
    return f"{name}= (--{name.replace('_', '-')})"


def format_names(names: Sequence[str], max_count: int = 12) -> str:
    """Format quoted names for a message, truncated after `max_count` of them."""
    text = ", ".join(repr(name[:80]) for name in names[:max_count])
    return text if len(names) <= max_count else f"{text} and {len(names) - max_count:,} more"


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 row" or "1,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_number(value: float, digits: int = 3) -> str:
    """Format with at least `digits` significant digits and thousands separators."""
    if value == 0 or not math.isfinite(value) or abs(value) < 1e-6:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Format a text table with the first column left-aligned and the others right-aligned."""
    lines = [[escape_control_characters(cell) for cell in row] for row in (header, *rows)]
    first_width, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first_width), *map(str.rjust, cells, widths, strict=True)]).rstrip()
        for name, *cells in lines
    )


def truncate_name(name: str, width: int = 40) -> str:
    """Elide the middle of a long name, since similar names often differ only at one end."""
    suffix_length = width // 3
    if len(name) <= width:
        return name
    return f"{name[: width - suffix_length - 3]}...{name[-suffix_length:]}"
