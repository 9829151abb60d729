"""Sums by arm over time, in a size that grows with neither time nor traffic."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from bothworlds.experiments.configuration import SECOND
from bothworlds.experiments.storage.records import dump_json
from bothworlds.experiments.storage.transaction import Transaction

MAX_PERIODS = 64

Sums = dict[int, int | float]  # by arm index


@dataclass
class TimeSeries:
    """Periods of equal `width` from `start`. The width doubles as time passes."""

    start: int
    width: int = SECOND
    periods: list[Sums] = field(default_factory=list)

    def widen_to_include(self, time: int) -> None:
        while time - self.start >= MAX_PERIODS * self.width:
            periods, self.periods = self.periods, []
            self.width *= 2
            for index, sums in enumerate(periods):
                self.add_sums(index // 2, sums)

    def add_sums(self, period_index: int, sums: Mapping[int, float]) -> None:
        self.periods.extend({} for _ in range(len(self.periods), period_index + 1))
        period = self.periods[period_index]
        for arm, value in sums.items():
            period[arm] = period.get(arm, 0) + value

    def get_period_index(self, time: int) -> int:
        return (time - self.start) // self.width

    def name_arms(self, arm_names: list[str]) -> list[dict[str, float]]:
        return [{arm_names[arm]: value for arm, value in sums.items()} for sums in self.periods]


_SERIES_ADAPTER = TypeAdapter(TimeSeries)
_PERIOD_ADAPTER = TypeAdapter(tuple[int, int, Counter[int]])


def read_traffic(transaction: Transaction) -> TimeSeries:
    """Return the decision counts: the stored periods, and the open one in the experiment's row."""
    if transaction.row.open_period is None:
        return TimeSeries(transaction.now)
    traffic = _SERIES_ADAPTER.validate_json(transaction.read_document("traffic"))
    start, _, counts = _PERIOD_ADAPTER.validate_json(transaction.row.open_period)
    traffic.add_sums(traffic.get_period_index(start), counts)
    return traffic


def count_traffic(transaction: Transaction, arm_counts: Counter[int]) -> None:
    """Add to the open period. The other periods are rewritten only when it ends."""
    now, row = transaction.now, transaction.row
    start, end, counts = _PERIOD_ADAPTER.validate_json(row.open_period or "[0,0,{}]")
    if now >= end:
        traffic = read_traffic(transaction)
        traffic.widen_to_include(now)
        transaction.write_document("traffic", dump_json(traffic))
        start = traffic.start + traffic.get_period_index(now) * traffic.width
        end, counts = start + traffic.width, Counter()
    counts.update(arm_counts)
    row.open_period = dump_json((start, end, counts))
