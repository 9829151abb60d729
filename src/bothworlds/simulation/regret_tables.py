"""Confidence intervals over runs, and their formatting as LaTeX and Markdown tables."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bothworlds.core.text import escape_control_characters
from bothworlds.core.validation import number_in

LATEX_ESCAPES = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, these two would be arguments of the line break
    "*": "{*}",
}


class MeanEstimate(NamedTuple):
    mean: np.ndarray
    stderr: np.ndarray
    margin: np.ndarray  # half the width of Student's t interval
    p_value: np.ndarray  # two-sided, for a mean of 0


def compute_stderr(values: np.ndarray) -> np.ndarray:
    """Return the standard error of the mean over axis 1, or NaN for one run."""
    if values.shape[1] == 1:
        return np.full_like(values[:, 0], np.nan)
    # Scaling by a power of two is exact, and prevents overflow and underflow of the squares.
    unit = np.ldexp(1.0, np.frexp(max(values.max(initial=0), -values.min(initial=0)))[1] - 1)
    return (values / unit).std(axis=1, ddof=1) * unit / np.sqrt(values.shape[1])


def estimate_means(values: np.ndarray, level: float) -> MeanEstimate:
    """Estimate the mean of each row of (row, run) `values`, at the confidence `level`."""
    from scipy.special import stdtr, stdtrit

    level, freedom = number_in("level", level, 0, 1, ends="()"), values.shape[1] - 1
    mean, stderr = values.mean(axis=1), compute_stderr(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        score = np.where(mean == 0, 0, abs(mean) / stderr)
    margin = stdtrit(freedom, (1 + level) / 2) * stderr
    return MeanEstimate(mean, stderr, margin, 2 * stdtr(freedom, -score))


def format_means(values: np.ndarray, level: float, sign: str = "") -> list[str]:
    """Format "mean ± margin", with the decimals for two digits of the smallest margin."""
    estimate = estimate_means(values, level)
    margins = estimate.margin[estimate.margin > 1e-9 * abs(estimate.mean)]
    resolution = margins.min() if len(margins) else abs(estimate.mean).max() / 100 or 1
    decimals = max(0, 1 - math.floor(math.log10(resolution)))
    return [
        f"{mean:{sign}z,.{decimals}f}"
        + ("" if math.isnan(margin) else f" ± {margin:,.{decimals}f}")
        for mean, margin in zip(estimate.mean, estimate.margin, strict=True)
    ]


def format_markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Format a table whose header and first column are literal text."""

    def escape_text(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|~$&]", r"\\\g<0>", escape_control_characters(text))

    lines = _escape_cells(header, rows, escape_text, str)
    lines.insert(1, ["---", *["--:"] * (len(header) - 1)])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def format_latex(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Format a booktabs tabular whose header and first column are literal text."""

    def escape_text(text: str) -> str:
        return escape_control_characters(text).translate(str.maketrans(LATEX_ESCAPES))

    def format_math(cell: str) -> str:
        return "$" + cell.replace("±", r"\pm").replace(",", "{,}") + "$" if cell else ""

    head, *body = (
        " & ".join(cells) + r" \\"
        for cells in _escape_cells(header, rows, escape_text, format_math)
    )
    begin = r"\begin{tabular}{l" + "r" * (len(header) - 1) + "}"
    lines = begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"
    return "\n".join(lines) + "\n"


def _escape_cells(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    escape_text: Callable[[str], str],
    format_value: Callable[[str], str],
) -> list[list[str]]:
    body = [[escape_text(label), *map(format_value, values)] for label, *values in rows]
    return [list(map(escape_text, header)), *body]
