"""Line styles that remain distinct in greyscale."""

from typing import Any

from matplotlib.axes import Axes

# The cycle lengths are coprime, so the first 70 curves all differ in marker or dashes.
MARKERS = "os^vDPX<>*"
DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (8, 2), (3, 1, 1, 1, 1, 1), (2.2, 2.2))
BOUND_DASHES = ((5, 3), (1, 2), (7, 2, 1, 2), (6, 2, 1, 2, 1, 2))
MARKER_COUNT = 5  # on a curve with many points


def draw_curve(ax: Axes, x: Any, y: Any, band: Any, index: int, label: str) -> None:
    """Draw a curve in the style numbered `index`, and shade `band` (low, high) unless None."""
    colour, style = f"C{index}", (0, DASHES[index % len(DASHES)])
    step = len(x) // MARKER_COUNT if len(x) > 2 * MARKER_COUNT else 1
    offset = (step - 1 - 3 * index * step // len(MARKERS)) % step  # staggered between curves
    (line,) = ax.plot(x, y, color=colour, linestyle=style, linewidth=1.2, label=label)
    line.set(marker=MARKERS[index % len(MARKERS)], markevery=(offset, step), markersize=3.5)
    if band is not None:
        ax.fill_between(x, *band, color=colour, alpha=0.18, linewidth=0)


def draw_bound(ax: Axes, x: Any, y: Any, index: int, label: str) -> None:
    """Draw a reference curve: thin, grey and without markers."""
    style = (0, BOUND_DASHES[index % len(BOUND_DASHES)])
    ax.plot(x, y, color="0.25", linestyle=style, linewidth=0.8, label=label)
