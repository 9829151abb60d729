"""Context features, and labelled tables for classification."""

from typing import Any, NamedTuple, Unpack

import polars as pl

from bothworlds.core.text import format_count, format_names, format_option
from bothworlds.tables.formats.opening import open_table
from bothworlds.tables.shapes.cells import Cells
from bothworlds.tables.shapes.layout import Layout
from bothworlds.tables.shapes.options import ReadOptions, validate_options
from bothworlds.tables.shapes.profile import ColumnProfile, profile_columns

_LABELLED_TABLE_OPTIONS = {"context", "encoding", "decimal", "worksheet"}


class LabelledTable(NamedTuple):
    frame: pl.DataFrame  # the features, and then the label
    description: str
    notes: list[str]


def split_feature_columns(layout: Layout) -> tuple[list[int], list[int]]:
    """Return the context columns to read as names, and those to read as numbers."""
    columns = layout.context.values()
    numeric = [column for column in columns if layout.profiles[column].is_numeric]
    return [column for column in columns if column not in numeric], numeric


def read_features(cells: Cells, layout: Layout) -> pl.DataFrame:
    """Return the context columns as floats or strings, with null for missing values."""
    features = {}
    for name, column in layout.context.items():
        is_text_in_frame = cells.source.is_frame and cells.frame[str(column)].dtype == pl.String
        if layout.profiles[column].is_numeric and not is_text_in_frame:
            numbers = cells.get_raw_numbers(column).fill_nan(None)
            if not numbers.has_nulls() or cells.find_missing(column)[numbers.is_null()].all():
                features[name] = numbers
                continue
        names, codes = cells.get_names(column)
        features[name] = pl.Series([text or None for text in names], dtype=pl.String).gather(codes)
    return pl.DataFrame(features)


def read_labelled_table(source: Any, label: str, **options: Unpack[ReadOptions]) -> LabelledTable:
    """Read a label column, and as features the `context` columns or all but ids and dates."""
    settings = validate_options(options)
    if unsupported := settings.keys() - _LABELLED_TABLE_OPTIONS:
        raise ValueError(
            f"{format_option(min(unsupported))} does not apply with {format_option('label')}"
        )
    table = open_table(source, **settings)
    layout = Layout(table, profile_columns(table), settings)
    label_column = layout.columns["label"] = layout.find_column("label", label)
    layout.assign_context()
    if label_column in layout.context.values():
        raise ValueError(f"the label {label!r} cannot also be a feature")
    if "context" not in settings:
        features = list(filter(_is_feature, layout.get_unassigned()))
        layout.context = {profile.name: profile.index for profile in features}
    names, numbers = split_feature_columns(layout)
    cells = Cells(
        table,
        layout.profiles,
        names=[label_column, *names],
        numbers=numbers,
        required=[label_column],
    )
    cells.check_rows(~cells.match_names(label_column, [""]), label_column, "is not a label")
    if "context" not in settings and (skipped := [p.name for p in layout.get_unassigned()]):
        cells.notes.append(f"Not read as features: {format_names(skipped)}.")
    classes, codes = cells.get_names(label_column)
    labels = pl.Series(label, classes)
    if (labels.cast(pl.Int64, strict=False).cast(pl.String) == labels).all(ignore_nulls=False):
        labels = labels.cast(pl.Int64)
    frame = pl.DataFrame([*read_features(cells, layout), labels.gather(codes)])
    features_text = format_count(len(layout.context), "feature")
    description = f"Read as a row per example: label {layout.get_name('label')!r}, {features_text}."
    return LabelledTable(frame, description, cells.notes)


def _is_feature(profile: ColumnProfile) -> bool:
    is_unique_id = profile.type == "id" and not profile.has_few_values
    return bool(profile.name) and not is_unique_id and not profile.has_dates
