"""The input protocol, labels and tick formats that the plots share."""

import textwrap
from typing import Any, Protocol

import numpy as np
from matplotlib.ticker import StrMethodFormatter

from bothworlds.core.text import escape_control_characters, escape_plot_label, truncate_name


class Simulation(Protocol):
    """The part of a simulation's `Result` that is plotted."""

    @property
    def policies(self) -> tuple[str, ...]: ...
    @property
    def arms(self) -> tuple[Any, ...]: ...
    @property
    def rounds(self) -> np.ndarray: ...
    @property
    def plays(self) -> np.ndarray: ...
    @property
    def shares(self) -> np.ndarray: ...
    def of(self, kind: str) -> np.ndarray: ...
    def stderr(self, kind: str) -> np.ndarray: ...


def format_label(name: object) -> str:
    """Return a name as literal text that is short enough for a legend."""
    return escape_plot_label(truncate_name(str(name)))


def wrap_label(name: object) -> str:
    """Return a name as literal text of up to three lines that fit a column-width legend."""
    lines = textwrap.wrap(truncate_name(escape_control_characters(str(name)), 120), 44)
    return "\n".join(map(escape_plot_label, lines)) or " "


def make_thousands_formatter() -> StrMethodFormatter:
    return StrMethodFormatter("{x:,.12g}")
