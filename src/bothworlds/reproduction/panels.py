"""The figures of `bothworlds reproduce`."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from bothworlds.plotting.axes import make_thousands_formatter
from bothworlds.plotting.lines import draw_bound, draw_curve
from bothworlds.reproduction.study import Panel

MAX_COLUMNS = 3
STANDARD_ERRORS = 1.96  # to each side of a curve


def draw_panels(panels: Sequence[Panel], order: Sequence[str], note: str) -> Figure:
    """Draw a grid of panels. A curve's index in `order` fixes its style across figures."""
    rows = math.ceil(len(panels) / MAX_COLUMNS)
    columns = math.ceil(len(panels) / rows)
    figure = Figure(figsize=(max(4 * columns + 1.5, 7), 3.2 * rows + 1), layout="constrained")
    labels = list(dict.fromkeys([*order, *(label for panel in panels for label in panel.curves)]))
    guides = list(dict.fromkeys(label for panel in panels for label in panel.guides))
    for index, panel in enumerate(panels, 1):
        ax = figure.add_subplot(rows, columns, index)
        for label, (values, stderr) in panel.curves.items():
            band = values - STANDARD_ERRORS * stderr, values + STANDARD_ERRORS * stderr
            draw_curve(ax, panel.x, values, band, labels.index(label), label)
        for label, values in panel.guides.items():
            draw_bound(ax, panel.x, values, guides.index(label), label)
        _format_axes(ax, panel)
    handles = {line.get_label(): line for ax in figure.axes for line in ax.lines}.values()
    options: dict[str, Any] = {"ncols": 2 + columns, "frameon": False, "handlelength": 3}
    figure.legend(handles=handles, loc="outside lower center", **options)
    figure.suptitle(note, x=0.995, ha="right", fontsize="small", color="0.4")
    return figure


def _format_axes(ax: Axes, panel: Panel) -> None:
    ax.set_title(panel.title, loc="left", fontsize="medium")
    ax.set(xlabel=panel.x_label, ylabel=panel.y_label)
    ax.locator_params(nbins=5)
    if panel.log_x:
        ax.set_xscale("log")
    if panel.log_y:
        ax.set_yscale("log", nonpositive="mask")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(make_thousands_formatter())
        if axis.get_scale() == "log":
            axis.set_minor_formatter(LogFormatter())
    ax.grid(alpha=0.3)
