import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bothworlds.core.text import escape_spreadsheet_cell, unescape_spreadsheet_cell

CELL_TEXTS = st.text("a1'\" ;,\t\r\n=+-@", max_size=8)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("=1+1", "'=1+1"),
        (" =1+1", "' =1+1"),
        ("visit;=2+2;", "visit;'=2+2;"),
        ("a\n@b", "a\n'@b"),
        ("a-b; c", "a-b; c"),
    ],
)
def test_escape_spreadsheet_cell(text, expected):
    assert escape_spreadsheet_cell(text) == expected


@given(CELL_TEXTS)
def test_escaping_is_reversible(text):
    assert unescape_spreadsheet_cell(escape_spreadsheet_cell(text)) == text


@given(CELL_TEXTS)
def test_no_separator_exposes_a_formula(text):
    for cell in re.split(r"[;\t\r\n]", escape_spreadsheet_cell(text)):
        assert not cell.lstrip(' "').startswith(tuple("=+-@"))
