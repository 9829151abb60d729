"""The input layer: `formats` opens a file or a frame, and `shapes` reads what it holds."""

from bothworlds.tables.formats.opening import open_table
from bothworlds.tables.formats.source import TableSource
from bothworlds.tables.shapes.datasets import Aggregates, Dataset, Log, OutcomeTable
from bothworlds.tables.shapes.features import read_labelled_table
from bothworlds.tables.shapes.options import ReadOptions
from bothworlds.tables.shapes.reader import read_dataset

__all__ = [
    "Aggregates",
    "Dataset",
    "Log",
    "OutcomeTable",
    "ReadOptions",
    "TableSource",
    "open_table",
    "read_dataset",
    "read_labelled_table",
]
