from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from bothworlds.experiments.operations.time_series import MAX_PERIODS, TimeSeries


@given(st.lists(st.tuples(st.integers(0, 10**13), st.integers(0, 2), st.integers(-5, 5))))
def test_each_value_is_summed_in_period_of_its_time(entries):
    series, expected = TimeSeries(start=0), Counter()
    for time, arm, value in sorted(entries):
        series.widen_to_include(time)
        series.add_sums(series.get_period_index(time), {arm: value})
    for time, arm, value in entries:
        expected[time // series.width, arm] += value
    cells = {
        (i, arm): total for i, sums in enumerate(series.periods) for arm, total in sums.items()
    }
    assert cells == dict(expected)
    assert len(series.periods) <= MAX_PERIODS
