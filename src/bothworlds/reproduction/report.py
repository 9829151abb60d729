"""Running studies, and writing their figures and tables."""

import csv
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from bothworlds.core import text
from bothworlds.reproduction.panels import draw_panels
from bothworlds.reproduction.presets import POLICIES
from bothworlds.reproduction.study import Panel, Size, Study

COLUMNS = ("panel", "curve", "x_label", "x", "y_label", "y", "stderr")
DOTS_PER_INCH = 90


def run_studies(studies: Sequence[Study], size: Size, output_directory: Path) -> Iterator[str]:
    """Write each study's figure and data, and yield its tables as text."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for study in studies:
        runs = min(size.runs, study.max_runs or size.runs)
        panels = study.make_panels(size._replace(runs=runs))
        note = f"{runs:,} runs; bands are 95% intervals"
        figure = draw_panels(panels, POLICIES, note)
        path = output_directory / study.name
        figure.savefig(path.with_suffix(".png"), dpi=DOTS_PER_INCH)
        with path.with_suffix(".csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([COLUMNS, *chain(*map(_list_points, panels))])
        yield "\n\n".join([f"== {study.name} ==\n{study.claim}", *map(_format_panel, panels)])


def _list_points(panel: Panel) -> Iterator[tuple[object, ...]]:
    guides = {name: np.array([y, [None] * len(y)]) for name, y in panel.guides.items()}
    for name, (values, errors) in (panel.curves | guides).items():
        for x, y, stderr in zip(panel.x, values, errors, strict=True):
            yield panel.title, name, panel.x_label, x, panel.y_label, y, stderr


def _format_panel(panel: Panel) -> str:
    printed = slice(-1 if panel.dense else 0, None)
    rows = [
        [name, *map(_format_estimate, value[printed], stderr[printed], strict=True)]
        for name, (value, stderr) in panel.curves.items()
    ]
    rows += [
        [name, *map(text.format_number, values[printed])] for name, values in panel.guides.items()
    ]
    header = [panel.x_label, *(f"{float(f'{x:.4g}'):,.12g}" for x in panel.x[printed])]
    return f"{panel.title}: {panel.y_label} (standard error)\n{text.format_table(header, rows)}"


def _format_estimate(value: float, stderr: float) -> str:
    printed = text.format_number(value)
    return f"{printed} ({stderr:,.{len(printed.partition('.')[2]) or 1}f})"
