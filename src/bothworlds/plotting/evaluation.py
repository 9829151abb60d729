"""Plots of lifts and their intervals."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from bothworlds.plotting.axes import format_label, make_thousands_formatter

STATUS_COLOURS = {"better": "#1a7f37", "worse": "#cf222e", "inconclusive": "0.4"}


class LiftLike(Protocol):
    """The attributes of a lift that are plotted."""

    @property
    def control(self) -> str: ...
    @property
    def difference(self) -> float | None: ...
    @property
    def interval(self) -> tuple[float, float]: ...
    @property
    def relative(self) -> float | None: ...
    @property
    def status(self) -> str: ...


def plot_lifts(
    lifts: Mapping[str, LiftLike],
    row_counts: np.ndarray,
    lift_history: Mapping[str, Sequence[LiftLike | None]],
    play_history: Mapping[str, np.ndarray],
    *,
    outcome_name: str,
    level: float,
    is_percentage: bool,
) -> Figure:
    """Plot `lifts` by label and, if there are `row_counts`, each arm's history at those counts."""
    heights = [0.9 + 0.35 * len(lifts), *([3.2, 1.8] if len(row_counts) else [])]
    figure, axes = plt.subplots(
        len(heights),
        figsize=(9.5, sum(heights) + 0.6),
        height_ratios=heights,
        layout="constrained",
        squeeze=False,
    )
    scale, unit = (100, ", percentage points") if is_percentage else (1, "")
    axis_label = f"difference in {format_label(outcome_name)}{unit}"
    formatter = FuncFormatter(lambda value, _: f"{round(value * scale, 12):z,.10g}")
    controls = {lift.control for lift in lifts.values()}
    control = format_label(controls.pop()) if len(controls) == 1 else "the control"
    forest, *over_time = axes[:, 0]
    _draw_intervals(forest, lifts)
    forest.set_title(f"Lift over {control}, with {level * 100:g}% intervals", loc="left")
    forest.set_xlabel(axis_label)
    forest.xaxis.set_major_formatter(formatter)
    if not over_time:
        return figure

    history, traffic = over_time
    _draw_history(history, row_counts, lift_history)
    history.set_title("Lift as the data accumulated", loc="left")
    history.set_ylabel(axis_label.replace(", ", ",\n"))
    history.yaxis.set_major_formatter(formatter)
    for arm, plays in play_history.items():
        fractions = np.diff(plays, prepend=0) / np.diff(row_counts, prepend=0)
        traffic.plot(row_counts, fractions, label=format_label(arm))
    traffic.set_title("Allocation", loc="left")
    traffic.set(xlabel="rows", ylim=(0, 1.05 * traffic.dataLim.y1 + 0.1))
    traffic.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    for panel in over_time:
        panel.set_xlim(0, row_counts[-1])
        panel.xaxis.set_major_formatter(make_thousands_formatter())
        panel.grid(alpha=0.3)
    figure.legend(handles=traffic.lines, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _get_values(lift: LiftLike | None) -> np.ndarray:
    """Return the difference and its limits, with NaN for those that are not finite."""
    values = np.array([None] * 3 if lift is None else [lift.difference, *lift.interval], float)
    return np.where(np.isfinite(values), values, np.nan)


def _draw_intervals(axes: Axes, lifts: Mapping[str, LiftLike]) -> None:
    for index, lift in enumerate(lifts.values()):
        difference, *limits = _get_values(lift)
        colour = STATUS_COLOURS[lift.status]
        axes.plot(limits, [index, index], color=colour, linewidth=2.5)
        axes.plot(difference, index, "o", color=colour)
        text = lift.status if lift.relative is None else f"{lift.relative:+.1%}, {lift.status}"
        transform = axes.get_yaxis_transform()
        axes.text(1.02, index, text, transform=transform, va="center", color=colour)
    axes.axvline(0, color="0.2", linewidth=0.8)
    axes.set_yticks(range(len(lifts)), list(map(format_label, lifts)))
    axes.set_ylim(len(lifts) - 0.4, -0.6)
    axes.grid(axis="x", alpha=0.3)


def _draw_history(
    axes: Axes, row_counts: np.ndarray, history: Mapping[str, Sequence[LiftLike | None]]
) -> None:
    visible = [0.0]
    for index, lifts in enumerate(history.values()):
        values, colour = np.array([_get_values(lift) for lift in lifts]), f"C{index}"
        axes.plot(row_counts, values[:, 0], color=colour)
        axes.fill_between(row_counts, *values.T[1:], color=colour, alpha=0.12, linewidth=0)
        # The first intervals are so wide that they would flatten the rest.
        visible += [*values[len(values) // 4 :, 0], *values[len(values) // 2 :].ravel()]
    axes.axhline(0, color="0.2", linewidth=0.8)
    low, high = np.nanmin(visible), np.nanmax(visible)
    if low < high:
        axes.set_ylim(low - (high - low) / 5, high + (high - low) / 5)
