"""Regret against rounds."""

from collections.abc import Callable, Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from scipy.special import stdtrit

from bothworlds.core.text import escape_plot_label
from bothworlds.core.validation import number_in
from bothworlds.plotting import lines
from bothworlds.plotting.axes import Simulation, make_thousands_formatter, wrap_label

BANDS = {"mean": "mean and its 95% interval", "runs": "mean and middle 80% of runs", None: "mean"}
WIDTHS = {"column": 3.25, "page": 6.75}  # inches, in a two-column paper
MAX_NARROW_WIDTH = 4.0  # inches; narrower axes get the paper's font size and a short y label
PAPER_FONT_SIZE = 8
LEGEND_STYLE: dict[str, Any] = {"handlelength": 3, "columnspacing": 1, "labelspacing": 0.3}


def plot_regret(
    result: Simulation,
    ax: Axes | None = None,
    *,
    kind: str = "regret",
    band: str | None = "mean",
    bounds: Mapping[str, Callable[[np.ndarray], Any]] | None = None,
    log_x: bool = False,
    log_y: bool = False,
    title: str | None = None,
    width: str | float | None = None,
) -> Axes:
    """Plot each policy's mean regret against rounds, in lines that also differ in greyscale.

    Args:
        result: The result of `simulate`.
        ax: The axes to draw on. None creates a figure.
        kind: "regret", "dynamic_regret" or "realised_regret".
        band: "mean" shades the 95% confidence interval of the mean, "runs" the middle 80% of the
            runs, and None nothing.
        bounds: Functions of an array of rounds, in the regret's units, by label.
        log_x: Whether the x axis is logarithmic.
        log_y: Whether the y axis is logarithmic.
        title: The title.
        width: The printed width of a new figure for a paper: "column" (3.25 inches), "page" (6.75)
            or a number of inches. The text is then 8 points and the legend is below the axes.

    Returns:
        The axes.

    Raises:
        ValueError: If an option is invalid, or both `ax` and `width` are given.

    Examples:
        >>> import bothworlds as bw
        >>> result = bw.simulate("exp3", bw.Bernoulli(rewards=[0.5, 0.4]), 100, runs=8)
        >>> float(plot_regret(result, width="column").figure.get_figwidth())
        3.25
    """
    if band not in BANDS:
        raise ValueError(f"band must be 'mean', 'runs' or None, not {band!r}")
    rounds, regrets = result.rounds, result.of(kind)
    limits = {name: _evaluate_bound(name, bound, rounds) for name, bound in (bounds or {}).items()}
    ax, run_count = _resolve_axes(ax, width), regrets.shape[1]
    edges = _compute_band(result, kind, band) if band and run_count > 1 else [None] * len(regrets)
    for index, name in enumerate(result.policies):
        mean = regrets[index].mean(axis=0)
        lines.draw_curve(ax, rounds, mean, edges[index], index, wrap_label(name))
    for index, (name, values) in enumerate(limits.items()):
        lines.draw_bound(ax, rounds, values, index, wrap_label(name))
    figure: Any = ax.get_figure(root=True)
    is_narrow = ax.bbox.width / figure.dpi < MAX_NARROW_WIDTH
    font_size = PAPER_FONT_SIZE if is_narrow or width is not None else None
    summary = f"{BANDS[band]}, {run_count:,} runs" if run_count > 1 else "one run"
    y_label = kind.replace("_", " ") + ("" if font_size else f"\n({summary})")
    ax.set(xlabel="round", ylabel=y_label)
    _set_scales(ax, log_x, log_y, max_tick_count=4 if is_narrow else 6)
    heading = ax.set_title(escape_plot_label(title), loc="left", wrap=True) if title else ax.title
    ax.grid(alpha=0.3)
    if font_size:
        plt.setp([ax.xaxis.label, ax.yaxis.label, heading], fontsize=font_size)
        ax.tick_params(which="both", labelsize=font_size)
    if width is None:
        legend_size = PAPER_FONT_SIZE - 2 if is_narrow else "small"
        ax.legend(fontsize=legend_size, ncols=1 + len(ax.lines) // 13, **LEGEND_STYLE)
    else:
        _add_legend_below(figure)
    return ax


def _resolve_axes(ax: Axes | None, width: Any) -> Axes:
    if ax is None:
        size = (8.0, 4.8)
        if width is not None:
            width = number_in("width", WIDTHS.get(width, width), 2.5, 50)
            size = width, 1.3 + 0.25 * width
        return plt.subplots(figsize=size, layout="constrained")[1]
    if width is not None:
        raise ValueError("width sets the size of a new figure; give only one of ax and width")
    figure: Any = ax.get_figure(root=True)
    if figure.axes == [ax] and ax.get_subplotspec() and figure.get_layout_engine() is None:
        figure.set_layout_engine("constrained")  # the default margins clip a small figure's labels
    return ax


def _add_legend_below(figure: Any) -> None:
    """Use as many columns as fit, and add the legend's height to the figure's."""
    options = LEGEND_STYLE | {"fontsize": PAPER_FONT_SIZE - 1, "frameon": False}
    for column_count in range(int(figure.get_figwidth()), 0, -1):
        legend = figure.legend(loc="outside lower center", ncols=column_count, **options)
        extent = legend.get_window_extent()
        if column_count == 1 or extent.width <= 0.97 * figure.bbox.width:
            break
        legend.remove()
    figure.set_figheight(figure.get_figheight() + extent.height / figure.dpi)


def _evaluate_bound(name: str, bound: Any, rounds: np.ndarray) -> np.ndarray:
    if not callable(bound):
        raise ValueError(f"the bound {name!r} must be a function of an array of rounds")
    return np.broadcast_to(bound(rounds.astype(np.float64)), rounds.shape)


def _compute_band(result: Simulation, kind: str, band: str) -> Any:
    """Return an array of shape (policy, low and high, checkpoint)."""
    regrets = result.of(kind)
    if band == "runs":
        return np.quantile(regrets, [0.1, 0.9], axis=1).swapaxes(0, 1)
    mean, margin = regrets.mean(axis=1), stdtrit(regrets.shape[1] - 1, 0.975) * result.stderr(kind)
    return np.stack([mean - margin, mean + margin], axis=1)


def _set_scales(ax: Axes, log_x: bool, log_y: bool, max_tick_count: int) -> None:
    if log_x:
        ax.set_xscale("log")
    else:
        ax.set_xlim(left=0)
        ax.locator_params(axis="x", nbins=max_tick_count)
        ax.xaxis.set_major_formatter(make_thousands_formatter())
    if log_y:
        ax.set_yscale("log", nonpositive="mask")
    else:
        ax.yaxis.set_major_formatter(make_thousands_formatter())
