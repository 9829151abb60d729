import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bothworlds.tables.shapes.numerals import detect_decimal_mark, parse_numbers


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,", "\N{NO-BREAK SPACE},", "'."]),
)
def test_grouped_numbers_round_trip(cents, marks):
    values = [amount / 100 for amount in cents]
    cells = pl.Series([f"{v:,.2f}".translate(str.maketrans(",.", marks)) for v in values])
    assert parse_numbers(cells, detect_decimal_mark(cells, ";", False)).to_list() == values


def test_signs_and_words():
    cells = ["$1,200.50", "3 €", "2.5 %", "\N{MINUS SIGN}1", "1E-3", "No", ".5", "1,00,000"]
    expected = [1200.5, 3, 0.025, -1, 0.001, 0, 0.5, 100_000]
    assert parse_numbers(pl.Series(cells), ".").to_list() == expected


@pytest.mark.parametrize("cell", ["", ".", "-", "1,2", "0,500", "1 2", "1.2.3", "n/a", "12 kg"])
def test_invalid_number_is_null(cell):
    assert parse_numbers(pl.Series([cell]), ".").to_list() == [None]


@pytest.mark.parametrize(
    ("cells", "separator", "is_count", "mark"),
    [
        (["1.234", "7"], ";", False, None),
        (["1,234", "7"], "\t", False, None),
        (["1.234", "0,5"], ";", False, ","),
        (["1.234", "0.5"], ";", False, "."),
        (["1,234", "7"], ",", False, "."),
        (["4.480", "49"], ",", True, ","),
        (["4,480", "49"], ";", True, "."),
        (["120.000", "5.000"], ",", True, None),
    ],
)
def test_ambiguous_decimal_mark(cells, separator, is_count, mark):
    assert detect_decimal_mark(pl.Series(cells), separator, is_count) == mark
