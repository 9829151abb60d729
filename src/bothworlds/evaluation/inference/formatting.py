"""The printed form of a report: the answer, the table of arms, and the data checks."""

import math
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from bothworlds.core.text import escape_control_characters, format_table, truncate_name
from bothworlds.evaluation.inference.lifts import Interval, Lift

MAX_PRINTED_ARMS = 20
MAX_DECIMALS = 12
MAX_RELATIVE_LIFT = 100  # a higher limit is uninformative
LINE_WIDTH = 100


@dataclass(frozen=True)
class NumberFormat:
    """A fixed number of decimals, for percentages or for the outcome's own units."""

    decimals: int
    is_percentage: bool

    def format_value(self, value: float | None, sign: str = "") -> str:
        if value is None:
            return "-"
        return f"{value:{sign}z,.{self.decimals}{'%' if self.is_percentage else 'f'}}"

    def format_interval(self, interval: Interval | None, sign: str = "") -> str:
        if interval is None or not all(map(math.isfinite, interval)):
            return "-" if interval is None else "unbounded"
        return " to ".join(self.format_value(limit, sign) for limit in interval)

    def format_difference(self, value: float | None, interval: Interval) -> str:
        """Format a difference and its interval, in percentage points for percentages."""
        text = f"{self.format_value(value, '+')} ({self.format_interval(interval, '+')})"
        return text.replace("%", " points", 1).replace("%", "")


def choose_number_format(values: list[float], widths: list[float], binary: bool) -> NumberFormat:
    """Return a format with two significant digits of the narrowest interval width.

    Up to two more digits are added where they tell different `values` apart.
    """
    scale = 100 if binary else 1
    width = min((width for width in widths if 0 < width < math.inf), default=0)
    width = width or max(map(abs, values), default=0) / 10 or 1
    decimals = min(max(1 - math.floor(math.log10(width * scale)), int(binary)), MAX_DECIMALS)
    distinct = np.unique(np.round(np.array(values) * scale, decimals + 2))
    while len(np.unique(distinct.round(decimals))) < len(distinct):
        decimals += 1
    return NumberFormat(decimals, binary)


def wrap_paragraph(text: str) -> str:
    """Wrap prose that may hold users' text."""
    return textwrap.fill(escape_control_characters(text), LINE_WIDTH, break_on_hyphens=False)


def select_main_arms(report: Any, count: int) -> list[Any]:
    """Return the summaries of an `ArmReport`'s control, leader and most played arms."""
    ranked = sorted(
        report.arms,
        key=lambda arm: (arm.arm not in (report.control, report.verdict.leader), -arm.plays),
    )
    selected = {arm.arm for arm in ranked[:count]}
    arms = [arm for arm in report.arms if arm.arm in selected]
    return sorted(arms, key=lambda arm: (arm.arm != report.control, -(arm.mean or 0)))


def format_report(report: Any) -> str:
    """Format an `ArmReport`."""
    arms, verdict = select_main_arms(report, MAX_PRINTED_ARMS), report.verdict
    means = [arm.mean for arm in arms if arm.mean is not None]
    widths = [arm.interval[1] - arm.interval[0] for arm in arms]
    numbers = choose_number_format(means, widths, report.binary)
    answer = [verdict.text]
    # The control has no lift of its own, so the lift of its closest rival is used.
    lifts = [lift for lift in report.lifts.values() if lift.difference is not None]
    if verdict.leader is not None and lifts:
        closest = min(lifts, key=lambda lift: abs(lift.difference))
        answer.append(_describe_lift(report.lifts.get(verdict.leader, closest), numbers))
    answer.append(verdict.advice)

    header = ["arm", "n", "mean", "interval", "difference", "relative lift"]
    header += ["p-value"] * report.fixed_horizon
    rows = []
    for arm in arms:
        row = [truncate_name(arm.arm), f"{arm.plays:,}", numbers.format_value(arm.mean)]
        row.append(numbers.format_interval(arm.interval))
        if lift := report.lifts.get(arm.arm):
            row += [_format_absolute(lift, numbers), _format_relative(lift), f"{lift.p_value:.2g}"]
        else:
            row += ["control", "", ""]
        rows.append(row[: len(header)])
    lines = [wrap_paragraph(" ".join(filter(None, answer))), "", format_table(header, rows)]
    if len(report.arms) > len(arms):
        lines.append(f"... and {len(report.arms) - len(arms):,} arms with fewer rows")
    checks = [check.text for check in report.checks if check.text not in verdict.text]
    return "\n".join([*lines, "", *map(wrap_paragraph, [report.interval_label, *checks])])


def _format_absolute(lift: Lift, numbers: NumberFormat) -> str:
    if lift.difference is None:
        return "-"
    return numbers.format_difference(lift.difference, lift.interval)


def _format_relative(lift: Lift) -> str:
    if lift.relative is None or lift.relative_interval is None:
        return "-"
    low, high = lift.relative_interval
    numbers = choose_number_format([lift.relative], [high - low], binary=True)
    if high - low > 1:
        numbers = NumberFormat(0, is_percentage=True)
    interval = numbers.format_interval(lift.relative_interval, "+")
    if low > -MAX_RELATIVE_LIFT and high > MAX_RELATIVE_LIFT:
        interval = f"at least {numbers.format_value(low, '+')}"
    return f"{numbers.format_value(lift.relative, '+')} ({interval})"


def _describe_lift(lift: Lift, numbers: NumberFormat) -> str:
    if lift.difference is None:
        return ""
    size = _format_absolute(lift, numbers) if lift.relative is None else _format_relative(lift)
    return (
        f"{lift.arm!r} has {numbers.format_value(lift.mean)} against "
        f"{numbers.format_value(lift.control_mean)} for {lift.control!r}, a lift of {size}."
    )
