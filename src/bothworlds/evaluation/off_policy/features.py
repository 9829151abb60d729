"""Regression terms for raw context columns."""

import itertools

import numpy as np
import polars as pl

MAX_FEATURES = 200
MAX_TERMS = 600
MAX_LEVELS = 40
MAX_INTERACTIONS = 120
MIN_LEVEL_ROWS = 30
QUANTILES = (0.5, 0.25, 0.75, 0.125, 0.875, 0.375, 0.625)


def build_terms(context: pl.DataFrame) -> dict[str, pl.Expr]:
    """Return standardised terms by description: thresholds, levels, and products of two terms."""
    if context.width > MAX_FEATURES:
        raise ValueError(f"context has {context.width:,} columns; the limit is {MAX_FEATURES}")
    terms: dict[str, pl.Expr] = {}
    main_terms = []
    for index, column in enumerate(context):
        names = []
        candidates = _list_terms(column, pl.nth(index)).items()
        for name, term in itertools.islice(candidates, MAX_TERMS // context.width):
            term = term.cast(pl.Float64)
            mean, deviation = context.select(mean=term.mean(), deviation=term.std()).row(0)
            if deviation:
                terms[name] = (term - mean) / deviation
                names.append(name)
        main_terms.append(names[: 1 if column.dtype.is_numeric() else 3])
    pairs = (
        pair
        for features in itertools.combinations(main_terms, 2)
        for pair in itertools.product(*features)
    )
    for first, second in itertools.islice(pairs, MAX_INTERACTIONS):
        terms[f"({first}) x ({second})"] = terms[first] * terms[second]
    return terms


def _list_terms(column: pl.Series, value: pl.Expr) -> dict[str, pl.Expr]:
    """Return the column's terms, most informative first. `value` selects the column."""
    name, terms = column.name, {}
    if column.dtype.is_numeric() and column.count():
        numbers = column.drop_nulls().to_numpy()
        low, high, *cuts = np.quantile(numbers, (0.01, 0.99, *QUANTILES), method="lower").tolist()
        max_cut = numbers.max(where=numbers < numbers.max(), initial=numbers.min())
        for cut in np.minimum(cuts, max_cut).tolist():
            terms[f"{name} > {cut:g}"] = (value > cut).fill_null(False)
        terms[name] = value.clip(low, high).fill_null(cuts[0])
    else:
        levels = column.drop_nulls().alias("level").value_counts().sort("count", "level")
        for level, count in levels.tail(MAX_LEVELS).reverse().iter_rows():
            if count >= MIN_LEVEL_ROWS:
                terms[f"{name} = {level}"] = value.eq_missing(level)
    if column.null_count() >= MIN_LEVEL_ROWS:
        terms[f"{name} is missing"] = value.is_null()
    return terms
