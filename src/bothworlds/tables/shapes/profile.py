"""A description of each column from its name and its first rows, for detection."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from bothworlds.tables.column_names import (
    CONTROL_PATTERN,
    NAME_RANKS,
    get_header_key,
    is_distribution_header,
    parse_words,
    split_header,
)
from bothworlds.tables.formats.source import UNCALCULATED_FORMULA, TableSource
from bothworlds.tables.shapes.numerals import BOOLEAN_WORDS

MAX_SAMPLE_ROWS = 1000
MAX_SAMPLE_CELLS = 200_000
MAX_CATEGORIES = 50

type ColumnType = Literal["empty", "id", "time", "binary", "number", "text"]

_NUMBER = re.compile(
    rf"[-+\u2212$€£¥₹\s]*[.,]?\d[\d.,'\u2019\s]*(?:[eE][-+]?\d+)?[%$€£¥₹\s]*|{UNCALCULATED_FORMULA}"
)
_DATE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d))(?:$|[T ,])|\d\d?:\d\d"
    r"|(?:\d\d?[- ][A-Za-z]{3,9}|[A-Za-z]{3,9} \d\d?),?[- ]\d{4}"
)
_BLANKS = {"", "-", "--", "\u2013", "\u2014"}
_ID_WORDS = {"id", "uuid", "guid", "idx", "index", "ip"}
_ID_NAME = re.compile(
    r"(?:user|player|visitor|customer|client|session|record|row|order|event|auction|ad|request)"
    r"(?:id|no|number|key)|unnamed\d+|row|rownum(?:ber)?|"
)
_TIME_WORDS = parse_words(
    "date datetime timestamp ts dt at year quarter month week weekday day hour datum period"
)
_TIME_NAMES = parse_words(
    "time round timesincestart reportingstarts reportingends eventtime starttime endtime dow"
)
_OUTCOME_WORD = re.compile(
    r"conver(?!sat)|click|purchas|sign(?:ed)?$|signup|subscribed|retention|retained|revenue|sales$"
    r"|success|outcome|respon(?:se|ded)|bought|ordered|orders$|enroll|register|reward|opened"
)
_COVARIATE_WORDS = {"pre", "prior", "previous", "past", "before", "baseline", "history"}
_ATTRIBUTE_WORDS = parse_words(
    "device country region city state location zip geo browser os platform gender sex age language "
    "locale source medium channel status delivery currency network placement indicator setting "
    "mobile weekend"
)
_TREATMENT = re.compile(r"(?i)(?:treat\w*|test|exposed|exp\w*|var\w*|new|old|[ab])(?:[\W_].*)?")


@dataclass(frozen=True)
class ColumnProfile:
    """A column's name and a sample of its cells."""

    index: int
    name: str
    cells: list[str]  # stripped; "" if empty

    @cached_property
    def key(self) -> str:
        return get_header_key(self.name)

    @cached_property
    def words(self) -> list[str]:
        return split_header(self.name)

    @cached_property
    def value_counts(self) -> Counter[str]:
        """The number of rows of each value, without empty cells."""
        return Counter(cell for cell in self.cells if cell not in _BLANKS)

    @cached_property
    def numbers(self) -> np.ndarray:
        """Approximate values, with NaN for other cells. `Cells` parses them exactly."""
        values = {cell: _estimate_number(cell) for cell in self.value_counts}
        return np.array([values.get(cell, np.nan) for cell in self.cells])

    @cached_property
    def is_numeric(self) -> bool:
        number_count = int(np.count_nonzero(~np.isnan(self.numbers)))
        return number_count > 0 and 2 * number_count >= self.value_counts.total()

    @cached_property
    def type(self) -> ColumnType:
        last_word = self.words[-1] if self.words else ""
        if is_distribution_header(self.name):
            return "number"
        if last_word in _ID_WORDS or _ID_NAME.fullmatch(self.key) or self.get_rank("unit") == 0:
            return "id"
        has_time_name = last_word in _TIME_WORDS or self.key in _TIME_NAMES
        has_time_name |= self.words[:1] in (["date"], ["timestamp"], ["hour"])
        if has_time_name and not (self.has_outcome_name and self._is_binary):
            return "time"
        if not self.value_counts:
            return "empty"
        if self.has_dates:
            return "time"
        if not self.is_numeric:
            return "text"
        if len(self.cells) >= 20 and (np.diff(self.numbers) == 1).all():
            return "id"
        return "binary" if self._is_binary else "number"

    @property
    def has_dates(self) -> bool:
        frequent = self.value_counts.most_common(3)
        return bool(frequent) and all(_DATE.match(cell) for cell, _ in frequent)

    @property
    def has_outcome_name(self) -> bool:
        is_covariate = not _COVARIATE_WORDS.isdisjoint(self.words)
        return not is_covariate and any(map(_OUTCOME_WORD.match, self.words))

    @property
    def has_attribute_name(self) -> bool:
        """Whether the name is that of a visitor's attribute, such as a device, or a covariate."""
        is_attribute = not (_ATTRIBUTE_WORDS | _COVARIATE_WORDS).isdisjoint(self.words)
        return is_attribute and not self.has_outcome_name

    @property
    def has_control_value(self) -> bool:
        return self.has_arm_values and any(re.search(CONTROL_PATTERN, v) for v in self.value_counts)

    @property
    def has_few_values(self) -> bool:
        """Whether values repeat as those of arms or categories do."""
        return len(self.value_counts) <= min(MAX_CATEGORIES, len(self.cells) / 2)

    @cached_property
    def has_arm_values(self) -> bool:
        """Whether the values are typical of arms, such as "control" or "A" and "B"."""
        values = [value for value, _ in self.value_counts.most_common(21)]
        if not 0 < len(values) <= 20 or self.has_attribute_name:
            return False
        return any(re.search(CONTROL_PATTERN, value) for value in values) or (
            len(values) > 1 and all(map(_TREATMENT.fullmatch, values[:2]))
        )

    @property
    def is_integer(self) -> bool:
        """Whether the column holds non-negative integers."""
        numbers = self.numbers[~np.isnan(self.numbers)]
        return self.is_numeric and bool(((numbers >= 0) & (numbers == np.floor(numbers))).all())

    @property
    def _is_binary(self) -> bool:
        return (
            self.is_numeric
            and not ((self.numbers < 0) | (self.numbers % 1 > 0) | (self.numbers > 1)).any()
        )

    def has_word(self, role: str) -> bool:
        """Return whether the first or last word of the name is one of a role's names."""
        return any(word in NAME_RANKS[role] for word in self.words[:1] + self.words[-1:])

    def get_rank(self, role: str) -> int | None:
        """Return the rank of the column's name among a role's conventional names."""
        return NAME_RANKS[role].get(self.key)


def profile_columns(source: TableSource) -> list[ColumnProfile]:
    """Profile every column from the first rows that are not empty."""
    row_count = min(MAX_SAMPLE_ROWS, max(20, MAX_SAMPLE_CELLS // max(len(source.header), 1)))
    rows = [[(cell or "").strip() for cell in row] for row in source.read_text(0, row_count).rows()]
    if not (columns := list(zip(*filter(any, rows), strict=True))):
        raise ValueError(f"{source.name} has a header but no rows")
    return [ColumnProfile(i, source.get_column_name(i), list(c)) for i, c in enumerate(columns)]


def _estimate_number(cell: str) -> float:
    cell = BOOLEAN_WORDS.get(cell.lower(), cell)
    if not _NUMBER.fullmatch(cell) or _DATE.match(cell):
        return np.nan
    digits = re.sub(r"[^-\d.,eE]|(?<=[1-9\d])(?<!^0)[.,](?=\d{3}(?!\d))", "", cell)
    try:
        return min(float(digits.replace(",", ".")), 1e300)
    except ValueError:
        return 2.0 if cell == UNCALCULATED_FORMULA else np.nan
